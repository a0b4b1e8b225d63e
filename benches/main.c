// usage: bench [PART...]
// One run. It prints a line for each row, with tabs between: the work, the unit, our figure, the limit's, the
// best peer's, and that peer's name. benches/run sums up several.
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

void note(series *to, double value) {
    CHECK(to->count < LENGTH(to->values));
    to->values[to->count++] = value;
}

static int by_value(const void *left, const void *right) {
    double a = *(const double *)left, b = *(const double *)right;
    return (a > b) - (a < b);
}

static double median(series *of) {
    qsort(of->values, of->count, sizeof *of->values, by_value);
    return of->values[of->count / 2];
}

static void put_median(series *of, const char *unit) {
    double scale = !strcmp(unit, "us") ? 1e3 : !strcmp(unit, "ms") ? 1e6 : 1;
    of && of->count ? printf("\t%g", median(of) / scale) : printf("\t");
}

void put_figures(const char *work, const char *unit, series *own, series *bound, const char *peer,
                 series *theirs) {
    printf("%s\t%s", work, unit);
    put_median(own, unit), put_median(bound, unit), put_median(theirs, unit);
    printf("\t%s\n", peer);
}

void put_row(const char *work, const char *unit, series *each) {
    int best = 0;
    for (int who = OURS + 1; who < n_contenders; who++)
        if (each[who].count && (!best || median(&each[who]) < median(&each[best]))) best = who;
    put_figures(work, unit, &each[OURS], &each[LIMIT], best ? contenders[best]->name : "",
                best ? &each[best] : NULL);
}

void put_skipped(const char *work, const char *why) {
    printf("%s\tskipped: %s\n", work, why);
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
    } PARTS[] = {{"resolve", bench_resolve},   {"vendor", bench_vendor},
                 {"count", bench_count},       {"instructions", bench_instructions},
                 {"open", bench_open},         {"scale", bench_scale},
                 {"drain", bench_drain},       {"order", bench_order},
                 {"stream", bench_stream},     {"signal", bench_signal},
                 {"commands", bench_commands}, {"reports", bench_reports}};
    unsigned wanted = argc == 1 ? ~0u : 0;
    for (int i = 1, part; i < argc; i++) {
        const char *name = strcmp(argv[i], "user-read") ? argv[i] : "instructions";
        for (part = 0; part < LENGTH(PARTS) && strcmp(name, PARTS[part].name);) part++;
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
    for (int part = 0; part < LENGTH(PARTS); part++)
        if (wanted >> part & 1) PARTS[part].run();
    return 0;
}
