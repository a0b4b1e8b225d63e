// Draining full rings. What a drain costs is mostly where its records are: in which cache, and on which CPU.
// So the contenders take turns, and each gets the same page faults into new rings, and drains them at once.
#include "bench.h"
#include <perfev.h>

// Time order is one more contender.
enum { ORDERED = MAX_CONTENDERS, ENTRIES };
// Turns whose checksum cannot be compared. More than these would be a contender that doubles samples.
enum { MAX_DISTURBED_TURNS = 7 };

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

// Returns what the callbacks added up. It has more samples than were made if the kernel took a page away
// meanwhile, as memory reclaim does.
static sink take_turn(int who, int format, size_t faults, unsigned seed, series times[2][ENTRIES]) {
    const contender *self = entry(who);
    void *rings = self->open_rings(
        &(sampling){.format = format, .is_ordered = who == ORDERED, .ring_bytes = RING_BYTES});
    CHECK(rings && !prctl(PR_TASK_PERF_EVENTS_DISABLE));
    sink total = {0};
    srand(seed);
    // The first two rounds map the rings' pages, and are not timed.
    for (int round = 0; round < 6; round++) {
        int decodes = round % 2 && self->drain_decoded;
        sink to = {0};
        fill_rings(faults);
        TIME(*(round < 2 || decodes != round % 2 ? &(series){0} : &times[decodes][who]), to.samples,
             if (who == ORDERED) CHECK(!perfev_flush(rings));
             decodes ? self->drain_decoded(rings, on_sample, &to) : self->drain_raw(rings, on_raw, &to));
        if (round >= 2 && round % 2 == 0) total.samples += to.samples, total.sum += to.sum;
        if (round >= 2) CHECK(to.samples >= CPUS * faults && !to.lost);
    }
    self->close_rings(rings);
    return total;
}

static int count_in_span(void *count, const void *bytes, size_t len) {
    for (const char *at = bytes; at < (const char *)bytes + len; at += ((struct perf_event_header *)at)->size)
        *(uint64_t *)count += ((struct perf_event_header *)at)->type == PERF_RECORD_SAMPLE;
    return 0;
}

static int count_record(void *count, const perfev_record *record) {
    return *(uint64_t *)count += record->type == PERFEV_RECORD_SAMPLE, 0;
}

static void count_sample(sink *to, const sample *decoded) {
    (void)decoded, to->samples++;
}

// With a callback that does next to nothing, all that is left is the library's own cost.
static void drain_into_a_counter(void) {
    enum { SAMPLES = 24000 };
    static series times[2][MAX_CONTENDERS];
    for (int turn = 0; turn < 120; turn++) {
        int who = turn % 2, decodes = turn / 2 % 2;
        void *rings =
            contenders[who]->open_rings(&(sampling){.is_ordered = decodes, .ring_bytes = 4 * RING_BYTES});
        CHECK(!prctl(PR_TASK_PERF_EVENTS_DISABLE));
        for (int round = 0; round < 3; round++) {
            sink to = {0};
            fill_rings(SAMPLES / CPUS);
            TIME(*(round ? &times[decodes][who] : &(series){0}), SAMPLES,
                 if (who == LIMIT) decodes ? limit.drain_decoded(rings, count_sample, &to)
                                           : drain_spans(rings, count_in_span, &to.samples);
                 else perfev_flush(rings), decodes ? perfev_drain(rings, 0, count_record, &to.samples)
                                                   : perfev_drain_raw(rings, 0, count_in_span, &to.samples));
            CHECK(!round || to.samples >= SAMPLES);
        }
        contenders[who]->close_rings(rings);
    }
    put_row("drain 24,000 into a counter, raw", "ns", times[0]);
    put_row("  decoded, in time order", "ns", times[1]);
}

void bench_drain(void) {
    static const struct {
        const char *name;
        size_t bytes;
    } FORMATS[] = {[PLAIN] = {"drain 48 bytes, raw", 48},
                   [CALL_CHAIN] = {"drain call chains, raw", 320},
                   [STACK] = {"drain 8 KiB stacks, raw", 8600}};
    for (int format = 0; format < LENGTH(FORMATS); format++) {
        static series times[2][ENTRIES];
        memset(times, 0, sizeof times);
        size_t faults = RING_BYTES / FORMATS[format].bytes * 9 / 10, disturbed = 0;
        for (unsigned seed = 1; seed <= (format == PLAIN ? 8u : 40u); seed++) {
            sink expected = {0};
            for (int who = 0; who < ENTRIES; who++) {
                if (!entry(who)) continue;
                sink total = take_turn(who, format, faults, seed, times);
                if (who == LIMIT) expected = total;
                if (total.samples == 2 * CPUS * faults && expected.samples == total.samples)
                    CHECK(total.sum == expected.sum);
                else
                    CHECK(++disturbed <= MAX_DISTURBED_TURNS);
            }
        }
        put_row(FORMATS[format].name, "ns", times[0]);
        put_row("  decoded, unordered", "ns", times[1]);
        times[1][OURS] = times[1][ORDERED];
        put_row("  decoded, in time order", "ns", times[1]);
    }
    drain_into_a_counter();
}
