// libperfev as a contender.
#include "bench.h"
#include <errno.h>
#include <perfev.h>

static void *open_group(int members, const int *tids, int n_tids) {
    perfev_monitor *monitor;
    perfev_opts opts = {.size = sizeof opts, .n_pids = n_tids, .pids = tids};
    CHECK(!perfev_open(members == 1 ? "faults:u" : GROUP_SPEC, &opts, &monitor));
    return monitor;
}

static uint64_t read_group(void *monitor) {
    perfev_count rows[GROUP];
    int count = perfev_read(monitor, PERFEV_TOTAL, rows, GROUP);
    CHECK(count > 0);
    return count == 1 ? rows[0].value : rows[0].value + rows[1].value + rows[2].value + rows[3].value;
}

static void enable_group(void *monitor, int on) {
    CHECK(!(on ? perfev_enable : perfev_disable)(monitor));
}

static void close_monitor(void *monitor) {
    CHECK(!perfev_close(monitor));
}

static long resolve(const char *spec, int is_checked) {
    perfev_events *events;
    CHECK(!perfev_events_new(NULL, &events));
    long config = perfev_events_add(events, spec) < 0 ? -1 : 0;
    // Looking at a tracepoint also reads its fields, which opening it does not need.
    if (is_checked && !config) config = (long)perfev_events_get(events, 0)->parts[0]->attr->config;
    CHECK(!perfev_events_close(events));
    return config;
}

static void *open_rings(const sampling *what) {
    static const uint64_t FIELDS[] = {[CALL_CHAIN] = PERFEV_SAMPLE_CALLCHAIN,
                                      [STACK] = PERFEV_SAMPLE_STACK_USER,
                                      [PAYLOAD] = PERFEV_SAMPLE_RAW};
    perfev_monitor *monitor;
    perfev_opts opts = {.size = sizeof opts,
                        .flags = what->is_ordered ? 0 : PERFEV_UNORDERED,
                        .sample = FIELDS[what->format],
                        .period = 1,
                        .regs_user = what->format == STACK ? REGS_MASK : 0,
                        .ring_bytes = what->ring_bytes,
                        .n_pids = 1,
                        .pids = &what->tid,
                        .cpus = "0-1"};
    CHECK(!perfev_open(what->format == PAYLOAD ? "syscalls:sys_enter_getppid:u" : "faults:u", &opts,
                       &monitor) &&
          !perfev_enable(monitor));
    return monitor;
}

typedef struct {
    raw_fn *each;
    sink *to;
} raw_walk;

static int on_span(void *context, const void *bytes, size_t len) {
    enum { IP_WORD = 2 };
    raw_walk walk = *(raw_walk *)context;
    for (const char *at = bytes, *end = at + len; at < end;) {
        const struct perf_event_header *header = (const void *)at;
        at += header->size;
        if (header->type == PERF_RECORD_SAMPLE) walk.each(walk.to, (const uint64_t *)header + IP_WORD);
    }
    return 0;
}

static void drain_raw(void *monitor, raw_fn *each, sink *to) {
    CHECK(perfev_drain_raw(monitor, 0, on_span, &(raw_walk){each, to}) >= 0);
}

static int on_record(void *context, const perfev_record *record) {
    sink *to = context;
    if (__builtin_expect(record->type == PERFEV_RECORD_SAMPLE, 1))
        ADD_SAMPLE(to, record);
    else if (record->type == PERFEV_RECORD_LOST)
        to->lost += ((const perfev_lost *)record->body)->lost;
    return 0;
}

static void drain_decoded(void *monitor, sample_fn *unused, sink *to) {
    (void)unused;
    CHECK(perfev_drain(monitor, 0, on_record, to) >= 0);
}

static void consume(void *monitor, sample_fn *unused, sink *to) {
    int drained;
    while ((drained = perfev_drain(monitor, -1, on_record, to)) >= 0) (void)unused;
    CHECK(drained == -ENODATA);
}

const contender ours = {"libperfev", open_group, read_group,    enable_group, close_monitor, resolve,
                        open_rings,  drain_raw,  drain_decoded, consume,      close_monitor};
