// The kernel's half of bpf-timer.c. Build it with: clang -target bpf -O2 -g -c
#include <linux/types.h>

#include <bpf/bpf_helpers.h>
#include <linux/bpf.h>

struct {
    __uint(type, BPF_MAP_TYPE_ARRAY);
    __uint(max_entries, 1);
    __type(key, __u32);
    __type(value, __u64);
} hits SEC(".maps");

SEC("perf_event") int on_timer(void *context) {
    (void)context;
    __u32 key = 0;
    __u64 *count = bpf_map_lookup_elem(&hits, &key);
    if (count) __sync_fetch_and_add(count, 1);
    return 0;
}

char LICENSE[] SEC("license") = "Dual MIT/GPL";
