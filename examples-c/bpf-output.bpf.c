// The kernel's half of bpf-output.c. Build it with: clang -target bpf -O2 -g -c
#include <linux/types.h>

#include <bpf/bpf_helpers.h>
#include <linux/bpf.h>

// libbpf gives it an entry for each CPU.
struct {
    __uint(type, BPF_MAP_TYPE_PERF_EVENT_ARRAY);
    __uint(key_size, sizeof(__u32));
    __uint(value_size, sizeof(__u32));
} output SEC(".maps");

__u64 sent;

// It sends 1, 2, 3 and so on. The 0 that it returns drops the sample of the event that ran it.
SEC("perf_event") int on_fault(void *context) {
    __u64 number = ++sent;
    bpf_perf_event_output(context, &output, BPF_F_CURRENT_CPU, &number, sizeof number);
    return 0;
}

char LICENSE[] SEC("license") = "Dual MIT/GPL";
