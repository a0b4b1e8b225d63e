// Counts a timer's hits on every CPU in a BPF map. Link with -lbpf, and run as root.
#include <bpf/bpf.h>
#include <bpf/libbpf.h>
#include <inttypes.h>
#include <perfev.h>
#include <stdio.h>
#include <unistd.h>

static uint64_t hits_in(struct bpf_object *object) {
    uint32_t key = 0;
    uint64_t hits = 0;
    bpf_map_lookup_elem(bpf_object__find_map_fd_by_name(object, "hits"), &key, &hits);
    return hits;
}

int main(int argc, char **argv) {
    if (argc != 2) return fprintf(stderr, "usage: %s bpf-timer.bpf.o\n", argv[0]), 2;
    struct bpf_object *object = bpf_object__open_file(argv[1], NULL);
    if (!object || bpf_object__load(object)) return perror("libbpf"), 1;
    int program = bpf_program__fd(bpf_object__find_program_by_name(object, "on_timer"));

    perfev_opts opts = {.size = sizeof opts, .scope = PERFEV_SCOPE_SYSTEM, .flags = PERFEV_NO_RING};
    perfev_monitor *monitor;
    if (perfev_open("profile-997", &opts, &monitor) < 0 || perfev_attach_bpf(monitor, 0, program) < 0 ||
        perfev_enable(monitor) < 0)
        return fprintf(stderr, "%s\nhint: %s\n", perfev_last_error()->message, perfev_last_error()->hint), 1;
    for (volatile long i = 0; i < 100000000; i++) {
    }
    perfev_close(monitor); // which detaches the program

    uint64_t hits = hits_in(object);
    usleep(20000);
    printf("%" PRIu64 " hits, and %" PRIu64 " more after the close\n", hits, hits_in(object) - hits);
    bpf_object__close(object);
    return 0;
}
