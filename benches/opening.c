// Resolving, opening and closing, at the usual size and at ten times that.
#include "bench.h"
#include <perfev.h>
#include <pthread.h>

enum { THREADS = 1000 };

static void open_and_close(int who, const int *tids, int n_tids, series *times) {
    const contender *self = contenders[who];
    void *group = self->open(GROUP, tids, n_tids);
    if (!group) return;
    self->close(group);
    TIME(times[who], 1, self->close(self->open(GROUP, tids, n_tids)));
}

static void *rest(void *unused) {
    return pause(), unused;
}

// In a process with threads, each growth of the descriptor table waits for RCU. So each round is a new
// process.
static void open_in_threaded_host(const int *tids) {
    series *times = shared_memory(MAX_CONTENDERS * sizeof *times);
    for (int round = 0; round < 5; round++) EACH(who, open) {
            if (!fork()) {
                void *group;
                CHECK(!pthread_create(&(pthread_t){0}, NULL, rest, NULL));
                TIME(
                    times[who], 1,
                    if ((group = contenders[who]->open(GROUP, tids, THREADS))) contenders[who]->close(group));
                if (!group) times[who].count = 0;
                _exit(0);
            }
            wait(NULL);
        }
    put_row("  the same, first in a threaded process", "ms", times);
}

// The limit and the peers start from finished attrs, so here the names are resolved beforehand.
static void open_a_group(void) {
    series times[MAX_CONTENDERS] = {0}, resolved = {0};
    perfev_events *events;
    perfev_monitor *monitor;
    CHECK(!perfev_events_new(NULL, &events) && perfev_events_add(events, GROUP_SPEC) >= 0);
    for (int round = 0; round < 500; round++) {
        EACH(who, open) open_and_close(who, &(int){0}, 1, times);
        CHECK(!perfev_open_events(events, NULL, &monitor) && !perfev_close(monitor));
        TIME(resolved, 1, CHECK(!perfev_open_events(events, NULL, &monitor) && !perfev_close(monitor)));
    }
    put_row("open + close a group of 4, by name", "us", times);
    times[OURS] = resolved;
    put_row("  from resolved events", "us", times);
    perfev_events_close(events);
}

static void close_tracepoints(void) {
    for (int defers = 0; defers < 2; defers++) {
        const char *work = defers ? "  the same, with PERFEV_DEFER_CLOSE" : "close 3 tracepoints";
        perfev_opts opts = {.size = sizeof opts, .flags = defers ? PERFEV_DEFER_CLOSE : 0};
        perfev_monitor *monitor;
        series took[MAX_CONTENDERS] = {0};
        if (perfev_open("sched:sched_switch,sched:sched_wakeup,sched:sched_process_fork", &opts, &monitor))
            return put_skipped(work, perfev_last_error()->message);
        TIME(took[OURS], 1, perfev_close(monitor));
        put_row(work, "us", took);
        usleep(500000);
    }
}

void bench_open(void) {
    int *tids = start_sleepers(THREADS);
    void *keeper = limit.open(GROUP, tids, 1); // or each round would pay for switching these events' hooks on
    series many[MAX_CONTENDERS] = {0};
    open_a_group();
    for (int round = 0; round < 9; round++) EACH(who, open) open_and_close(who, tids, THREADS, many);
    put_row("open + close 4 events on 1,000 threads", "ms", many);
    open_in_threaded_host(tids);
    close_tracepoints();
    limit.close(keeper);
    end_child(*tids);
}

void bench_resolve(void) {
    static const char *const SPECS[] = {"msr/tsc/", "sched:sched_switch"};
    for (int i = 0; i < LENGTH(SPECS); i++) {
        char work[64];
        snprintf(work, sizeof work, "resolve %s, a process's first call", SPECS[i]);
        series *first = shared_memory(2 * MAX_CONTENDERS * sizeof *first), *later = first + MAX_CONTENDERS;
        for (int round = 0; round < 40; round++) EACH(who, resolve) {
                if (!fork()) {
                    long config;
                    series took = {0};
                    now_ns();
                    TIME(took, 1, config = contenders[who]->resolve(SPECS[i], 0));
                    if (config < 0) _exit(0);
                    CHECK(contenders[who]->resolve(SPECS[i], 1) == limit.resolve(SPECS[i], 1));
                    note(&first[who], took.values[0]);
                    for (int call = 0; call < 10; call++)
                        TIME(later[who], 1, contenders[who]->resolve(SPECS[i], 0));
                    _exit(0);
                }
                int status;
                CHECK(wait(&status) > 0 && !status);
            }
        first[OURS].count ? put_row(work, "us", first)
                          : put_skipped(work, "this machine or this user lacks it");
        if (first[OURS].count) put_row("  a later call", "us", later);
    }
}

// In a new process, whose descriptor table has not grown yet.
static void open_at_size(const char *unit, int count, const char *spec, const perfev_opts *opts) {
    char work[64];
    snprintf(work, sizeof work, "open, read + close %d %ss, for each", count, unit);
    if (fork()) return (void)wait(NULL);
    series took[MAX_CONTENDERS] = {0}, memory[MAX_CONTENDERS] = {0};
    perfev_count *rows = calloc(count, sizeof *rows);
    perfev_monitor *monitor;
    for (int round = 0; round < 3; round++) {
        long before = heap_bytes();
        TIME(took[OURS], count,
             if (perfev_open(spec, opts, &monitor)) put_skipped(work, perfev_last_error()->message), _exit(0);
             CHECK(!perfev_enable(monitor) && perfev_read(monitor, PERFEV_TOTAL, rows, count) > 0);
             note(&memory[OURS], (double)(heap_bytes() - before) / count); perfev_close(monitor));
    }
    void **groups = calloc(count, sizeof *groups);
    for (int round = 0; round < 3; round++)
        TIME(took[LIMIT], count,
             for (int i = 0; i < count; i++) groups[i] = limit.open(1, opts ? &opts->pids[i] : &(int){0}, 1);
             for (int i = 0; i < count; i++) limit.enable(groups[i], 1);
             for (int i = 0; i < count; i++) limit.read(groups[i]);
             for (int i = count; i--;) limit.close(groups[i]));
    put_row(work, "us", took);
    put_row("  its heap", "B", memory);
    _exit(0);
}

void bench_scale(void) {
    int *tids = start_sleepers(10 * THREADS);
    void *keeper = limit.open(GROUP, tids, 1);
    for (int count = THREADS; count <= 10 * THREADS; count *= 10)
        open_at_size("thread", count, "faults:u",
                     &(perfev_opts){.size = sizeof(perfev_opts), .n_pids = count, .pids = tids});
    for (int count = 20; count <= 200; count *= 10) {
        char spec[2048] = "faults:u";
        for (int i = 1; i < count; i++) strcat(spec, ",faults:u");
        open_at_size("event", count, spec, NULL);
    }
    limit.close(keeper);
    end_child(*tids);
}
