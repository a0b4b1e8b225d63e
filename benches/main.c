// usage: bench [PART...]
#include "bench.h"
#include <dlfcn.h>
#include <perfev.h>

const contender *contenders[MAX_CONTENDERS] = {&limit, &ours};
int n_contenders = 2;
size_t page_bytes;

void give_up(const char *what, const char *file, int line) {
    fprintf(stderr, "%s:%d: %s\n%s\n", file, line, what, perfev_last_error()->message);
    exit(1);
}

double now_ns(void) {
    struct timespec now;
    clock_gettime(CLOCK_MONOTONIC, &now);
    return now.tv_sec * 1e9 + now.tv_nsec;
}

void keep_least(double *best, double value) {
    if (!*best || value < *best) *best = value;
}

static int by_value(const void *left, const void *right) {
    double a = *(const double *)left, b = *(const double *)right;
    return (a > b) - (a < b);
}

double median(double *values, int count) {
    qsort(values, count, sizeof *values, by_value);
    return values[count / 2];
}

void put_row(const char *work, const char *unit, const double *values) {
    double best_peer = 0, scale = !strcmp(unit, "us") ? 1e3 : !strcmp(unit, "ms") ? 1e6 : 1;
    for (int who = OURS + 1; who < n_contenders; who++)
        if (values[who]) keep_least(&best_peer, values[who]);
    printf("%-52s %9.1f %-3s", work, values[OURS] / scale, unit);
    values[LIMIT] ? printf(" %6.2f", values[OURS] / values[LIMIT]) : printf("%7s", "");
    best_peer ? printf(" %6.*f ", values[OURS] < best_peer / 100 ? 3 : 2, values[OURS] / best_peer)
              : printf("%8s", "");
    for (int who = 0; who < n_contenders; who++)
        if (who != OURS && values[who]) printf(" %s %.1f", contenders[who]->name, values[who] / scale);
    putchar('\n');
}

void put_skipped(const char *work, const char *why) {
    printf("%-52s skipped: %s\n", work, why);
}

// The program's own folder is on the search path.
static void add_peer(const char *file, const char *symbol, const char *remedy) {
    void *library = dlopen(file, RTLD_NOW);
    library ? (void)(contenders[n_contenders++] = dlsym(library, symbol)) : put_skipped(symbol, remedy);
}

int main(int argc, char **argv) {
    // Resolving comes first, while this process has not touched the libraries' pages.
    static const struct {
        const char *name;
        void (*run)(void);
    } PARTS[] = {{"resolve", bench_resolve}, {"count", bench_count},   {"user-read", bench_user_read},
                 {"open", bench_open},       {"scale", bench_scale},   {"drain", bench_drain},
                 {"order", bench_order},     {"stream", bench_stream}, {"commands", bench_commands}};
    static const contender PERF = {.name = "perf"};
    unsigned wanted = argc == 1 ? ~0u : 0;
    for (int i = 1, part; i < argc; i++) {
        for (part = 0; part < LENGTH(PARTS) && strcmp(argv[i], PARTS[part].name);) part++;
        if (part == LENGTH(PARTS)) return fprintf(stderr, "bench: there is no part named %s\n", argv[i]), 2;
        wanted |= 1u << part;
    }
    struct rlimit files;
    CHECK(!getrlimit(RLIMIT_NOFILE, &files) &&
          !setrlimit(RLIMIT_NOFILE, &(struct rlimit){files.rlim_max, files.rlim_max}));
    page_bytes = (size_t)getpagesize();
    setvbuf(stdout, NULL, _IOLBF, 0);
    pin_to(0);
    add_peer("libperf-peer.so", "libperf", "pkg-config does not know it");
    add_peer("papi-peer.so", "papi", "pkg-config does not know it");
    add_peer("crates-peer.so", "perf_event2", "the crates are not built");
    add_peer("crates-peer.so", "perf_event_open_crate", "the crates are not built");
    contenders[n_contenders++] = &PERF;
    printf("%-52s %13s %6s %6s\n", "", "libperfev", "/limit", "/peer");
    for (int part = 0; part < LENGTH(PARTS); part++)
        if (wanted >> part & 1) PARTS[part].run();
    return 0;
}
