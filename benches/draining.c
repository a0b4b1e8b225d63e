// Draining full rings. The same page faults fill every contender's, so all must reach the same checksum.
#include "bench.h"
#include <perfev.h>

// Time order is one more contender.
enum { ORDERED = MAX_CONTENDERS, ENTRIES };

// Under 12 to 35 frames, so that call chains vary in length.
__attribute__((noinline)) static void touch(int depth, volatile const char *address) {
    depth ? touch(depth - 1, address) : (void)*address;
    __asm__ volatile("");
}

static void fill_rings(size_t faults) {
    volatile char live_stack[STACK_BYTES] = {0};
    char *area = mmap(NULL, CPUS * faults * page_bytes, PROT_READ, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0),
         *next = area;
    madvise(area, CPUS * faults * page_bytes, MADV_NOHUGEPAGE);
    for (int cpu = CPUS; cpu--;) {
        pin_to(cpu);
        prctl(PR_TASK_PERF_EVENTS_ENABLE);
        for (size_t i = 0; i < faults; i++, next += page_bytes) touch(12 + rand() % 24, next);
        prctl(PR_TASK_PERF_EVENTS_DISABLE);
    }
    munmap(area + live_stack[0], CPUS * faults * page_bytes);
}

static const contender *entry(int who) {
    return who == ORDERED                                      ? &ours
           : who < n_contenders && contenders[who]->open_rings ? contenders[who]
                                                               : NULL;
}

static void shuffle(int *order) {
    for (int i = 0; i < ENTRIES; i++) {
        int other = rand() % (i + 1);
        order[i] = i, order[i] = order[other], order[other] = i;
    }
}

static void drain_each(void *const *rings, int decodes, double *best) {
    sink sinks[ENTRIES] = {0};
    int order[ENTRIES];
    shuffle(order);
    CHECK(!perfev_flush(rings[ORDERED]));
    for (int turn = 0; turn < ENTRIES; turn++) {
        int who = order[turn];
        if (!entry(who)) continue;
        if (decodes && entry(who)->drain_decoded)
            TIME(best[who], sinks[who].samples,
                 entry(who)->drain_decoded(rings[who], on_sample, &sinks[who]));
        else
            TIME(*(decodes ? &(double){0} : &best[who]), sinks[who].samples,
                 entry(who)->drain_raw(rings[who], on_raw, &sinks[who]));
    }
    for (int who = 0; who < ENTRIES; who++)
        if (entry(who) && (!decodes || entry(who)->drain_decoded))
            CHECK(sinks[who].samples && !memcmp(&sinks[who], &sinks[LIMIT], sizeof(sink)));
}

// New rings in a new order each time, as their place in memory matters as much as the code.
static void run_rounds(int format, size_t record_bytes, double best[2][ENTRIES]) {
    void *rings[ENTRIES];
    int order[ENTRIES];
    shuffle(order);
    for (int turn = 0; turn < ENTRIES; turn++)
        if (entry(order[turn]))
            CHECK((rings[order[turn]] = entry(order[turn])
                                            ->open_rings(&(sampling){.format = format,
                                                                     .is_ordered = order[turn] == ORDERED})));
    prctl(PR_TASK_PERF_EVENTS_DISABLE);
    for (int who = 0; who < ENTRIES; who++)
        if (entry(who)) entry(who)->drain_raw(rings[who], on_raw, &(sink){0});
    for (int round = 0; round < 6; round++) {
        fill_rings(RING_BYTES / record_bytes * 9 / 10);
        drain_each(rings, round % 2, best[round % 2]);
    }
    for (int who = 0; who < ENTRIES; who++)
        if (entry(who)) entry(who)->close_rings(rings[who]);
}

void bench_drain(void) {
    static const struct {
        const char *name;
        size_t bytes;
    } FORMATS[] = {[PLAIN] = {"drain 48 bytes, raw", 48},
                   [CALL_CHAIN] = {"drain call chains, raw", 320},
                   [STACK] = {"drain 8 KiB stacks, raw", 8600}};
    for (int format = 0; format < LENGTH(FORMATS); format++) {
        double best[2][ENTRIES] = {0};
        for (int set = 0; set < (format == PLAIN ? 20 : 100); set++)
            run_rounds(format, FORMATS[format].bytes, best);
        put_row(FORMATS[format].name, "ns", best[0]);
        put_row("  decoded, unordered", "ns", best[1]);
        best[1][OURS] = best[1][ORDERED];
        put_row("  decoded, in time order (the others do not sort)", "ns", best[1]);
    }
}
