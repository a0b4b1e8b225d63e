// Reads a BPF program's output through libperfev's rings, in place of libbpf's perf_buffer: in time order
// across CPUs, and with every loss counted. libbpf still loads and attaches. Link with -lbpf, and run as
// root.
#include <bpf/bpf.h>
#include <bpf/libbpf.h>
#include <inttypes.h>
#include <perfev.h>
#include <stdio.h>
#include <string.h>
#include <sys/mman.h>
#include <unistd.h>

enum { MAX_CPUS = 4096, PAGES = 1000 };

typedef struct {
    uint64_t received, in_order, last;
} totals;

static int on_record(void *context, const perfev_record *record) {
    totals *self = context;
    uint64_t number;
    if (record->type != PERFEV_RECORD_SAMPLE) return 0;
    memcpy(&number, record->raw, sizeof number);
    self->received++;
    self->in_order += number == self->last + 1;
    self->last = number;
    return 0;
}

static int fail(const char *what, const char *why) {
    fprintf(stderr, "%s: %s\n", what, why);
    return 1;
}

int main(int argc, char **argv) {
    if (argc != 2) return fail("usage", "bpf-output bpf-output.bpf.o");
    struct bpf_object *object = bpf_object__open_file(argv[1], NULL);
    if (!object || bpf_object__load(object)) return fail("libbpf", "cannot load the program");

    // One output event on each CPU, whose descriptors go into the program's map.
    static perfev_descriptor fds[MAX_CPUS];
    perfev_opts opts = {
        .size = sizeof opts, .scope = PERFEV_SCOPE_SYSTEM, .period = 1, .sample = PERFEV_SAMPLE_RAW};
    perfev_monitor *output, *faults;
    if (perfev_open("bpf-output", &opts, &output) < 0) return fail("output", perfev_last_error()->message);
    int n_fds = perfev_get_descriptors(output, fds, MAX_CPUS);
    for (int i = 0; i < n_fds && i < MAX_CPUS; i++)
        bpf_map_update_elem(bpf_object__find_map_fd_by_name(object, "output"), &fds[i].cpu, &fds[i].fd,
                            BPF_ANY);
    perfev_enable(output);

    // A libbpf link on one of our descriptors. The link closes the descriptor that it is given, so it gets a
    // copy.
    opts = (perfev_opts){.size = sizeof opts, .flags = PERFEV_NO_RING, .period = 1};
    if (perfev_open("page-faults:u", &opts, &faults) < 0 || perfev_get_descriptors(faults, fds, 1) != 1)
        return fail("faults", perfev_last_error()->message);
    struct bpf_link *link =
        bpf_program__attach_perf_event(bpf_object__find_program_by_name(object, "on_fault"), dup(fds[0].fd));
    if (!link) return fail("libbpf", "cannot attach the program");

    size_t page = (size_t)sysconf(_SC_PAGESIZE);
    volatile char *area =
        mmap(NULL, PAGES * page, PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
    madvise((void *)area, PAGES * page, MADV_NOHUGEPAGE);
    for (size_t i = 0; i < PAGES; i++) area[i * page] = 1;
    bpf_link__destroy(link);

    totals seen = {0};
    perfev_count fired;
    perfev_disable(output);
    while (perfev_drain(output, 0, on_record, &seen) > 0) {
    }
    perfev_read(faults, PERFEV_TOTAL, &fired, 1);
    printf("%" PRIu64 " faults, %" PRIu64 " received, %" PRIu64 " in order\n", fired.value, seen.received,
           seen.in_order);
    bpf_object__close(object);
    return perfev_close(faults) || perfev_close(output);
}
