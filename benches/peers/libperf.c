// The kernel's own library, which does not decode.
#include "../bench.h"
#include <perf/core.h>
#include <perf/cpumap.h>
#include <perf/evlist.h>
#include <perf/evsel.h>
#include <perf/mmap.h>
#include <perf/threadmap.h>

static struct perf_evlist *open_list(struct perf_event_attr *attrs, int count, const int *tids, int n_tids,
                                     struct perf_cpu_map *cpus) {
    static int is_ready;
    if (!is_ready++) libperf_init(NULL);
    struct perf_evlist *list = perf_evlist__new();
    struct perf_thread_map *threads = perf_thread_map__new_array(n_tids, (pid_t *)tids);
    for (int i = 0; i < count; i++) perf_evlist__add(list, perf_evsel__new(&attrs[i]));
    perf_evlist__set_leader(list);
    perf_evlist__set_maps(list, cpus, threads);
    perf_cpu_map__put(cpus), perf_thread_map__put(threads);
    CHECK(!perf_evlist__open(list));
    return list;
}

static void *open_group(int members, const int *tids, int n_tids) {
    struct perf_event_attr attrs[GROUP];
    for (int i = 0; i < members; i++) attrs[i] = counting_attr(i);
    return open_list(attrs, members, tids, n_tids, perf_cpu_map__new_any_cpu());
}

// Its read of a group gives only the leader's value.
static uint64_t read_group(void *list) {
    struct perf_evsel *event;
    struct perf_counts_values values;
    uint64_t sum = 0;
    perf_evlist__for_each_evsel(list, event) perf_evsel__read(event, 0, 0, &values), sum += values.val;
    return sum;
}

static void enable_group(void *list, int on) {
    (on ? perf_evsel__enable : perf_evsel__disable)(perf_evlist__next(list, NULL));
}

static void close_list(void *list) {
    perf_evlist__delete(list);
}

static void *open_rings(const sampling *what) {
    struct perf_event_attr attr = sampling_attr(what);
    struct perf_evlist *list = open_list(&attr, 1, &what->tid, 1, perf_cpu_map__new("0-1"));
    CHECK(!perf_evlist__mmap(list, RING_BYTES / page_bytes));
    return list;
}

static void drain_raw(void *list, raw_fn *each, sink *to) {
    struct perf_mmap *ring;
    perf_evlist__for_each_mmap(list, ring, false) {
        if (perf_mmap__read_init(ring) < 0) continue;
        for (struct perf_event_header *header; (header = (void *)perf_mmap__read_event(ring));
             perf_mmap__consume(ring))
            if (header->type == PERF_RECORD_SAMPLE) each(to, (const uint64_t *)(header + 1));
        perf_mmap__read_done(ring);
    }
}

const contender libperf = {"libperf",
                           open_group,
                           read_group,
                           enable_group,
                           close_list,
                           .open_rings = open_rings,
                           .drain_raw = drain_raw,
                           .close_rings = close_list};
