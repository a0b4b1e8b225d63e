#include "bench.h"

void give_up(const char *what, const char *file, int line) {
    fprintf(stderr, "%s:%d: %s\n%s\n", file, line, what, perfev_last_error()->message);
    exit(1);
}

double now_ns(void) {
    struct timespec now;
    clock_gettime(CLOCK_MONOTONIC, &now);
    return now.tv_sec * 1e9 + now.tv_nsec;
}

void pin_to(int cpu) {
    cpu_set_t only;
    CPU_ZERO(&only);
    CPU_SET(cpu, &only);
    CHECK(!sched_setaffinity(0, sizeof only, &only));
}

int open_event(struct perf_event_attr *attr, int tid, int cpu, int leader) {
    attr->size = sizeof *attr;
    int fd = (int)syscall(SYS_perf_event_open, attr, tid, cpu, leader, PERF_FLAG_FD_CLOEXEC);
    CHECK(fd >= 0);
    return fd;
}

void put_row(const char *work, double limit_ns, double ours_ns) {
    printf("%-48s %12.1f %12.1f %6.2f\n", work, limit_ns, ours_ns, ours_ns / limit_ns);
    fflush(stdout);
}

int main(int argc, char **argv) {
    // Resolving comes first, while this process has not touched the library's pages.
    static const struct {
        const char *name;
        void (*run)(void);
    } PARTS[] = {
        {"resolve", bench_resolve}, {"count", bench_count}, {"open", bench_open}, {"drain", bench_drain}};
    pin_to(0);
    printf("%-48s %12s %12s %6s\n", "", "limit, ns", "libperfev", "ratio");
    fflush(stdout);
    for (size_t part = 0; part < sizeof PARTS / sizeof *PARTS; part++) {
        int wanted = argc == 1;
        for (int i = 1; i < argc; i++) wanted |= !strcmp(argv[i], PARTS[part].name);
        if (wanted) PARTS[part].run();
    }
    return 0;
}
