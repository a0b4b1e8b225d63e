// The figure that perf prints beside a count: a ratio to another event, or a rate.
#include "counts.h"

enum { HARDWARE = 0, SOFTWARE = 1, CACHE = 3 };
enum { CYCLES, INSTRUCTIONS, REFERENCES, MISSES, BRANCHES, BRANCH_MISSES, FRONTEND = 7, BACKEND };
enum { L1D, L1I, LAST_LEVEL, DTLB, ITLB, MISSED = 1 << 16 };
// User mode and kernel mode may each be left out.
enum { N_MODES = 4, NO_EVENT = -1 };

// An event divided by another, both by their generic numbers.
static const struct {
    uint32_t type, event, divisor;
    double factor;
    const char *unit;
} RATIOS[] = {
    {HARDWARE, INSTRUCTIONS, CYCLES, 1, "insn per cycle"},
    {HARDWARE, BRANCH_MISSES, BRANCHES, 100, "% of all branches"},
    {HARDWARE, MISSES, REFERENCES, 100, "% of all cache refs"},
    {HARDWARE, FRONTEND, CYCLES, 100, "% frontend cycles idle"},
    {HARDWARE, BACKEND, CYCLES, 100, "% backend cycles idle"},
    {CACHE, L1D | MISSED, L1D, 100, "% of all L1-dcache accesses"},
    {CACHE, L1I | MISSED, L1I, 100, "% of all L1-icache accesses"},
    {CACHE, LAST_LEVEL | MISSED, LAST_LEVEL, 100, "% of all LL-cache accesses"},
    {CACHE, DTLB | MISSED, DTLB, 100, "% of all dTLB cache accesses"},
    {CACHE, ITLB | MISSED, ITLB, 100, "% of all iTLB cache accesses"},
};

// The indices of events, or NO_EVENT.
struct divisors {
    int clock, of_ratio[LENGTH(RATIOS)][N_MODES];
};

// What an event counts, and in which modes.
typedef struct {
    uint32_t type, config, modes;
} identity;

bool is_unsupported(const perfev_event *event) {
    return event->flags & (PERFEV_EVENT_NOT_OPENED | PERFEV_EVENT_SUBSTITUTED);
}

static identity identify(const perfev_event *event) {
    enum { CONFIG_WORD = 2, FLAGS_WORD = 10, EXCLUDE_USER_BIT = 4 };
    if (is_unsupported(event)) return (identity){.type = UINT32_MAX};
    uint32_t words[FLAGS_WORD + 1];
    memcpy(words, event->parts[0]->attr, sizeof words);
    return (identity){words[0], words[CONFIG_WORD], (words[FLAGS_WORD] >> EXCLUDE_USER_BIT) % N_MODES};
}

bool is_clock(const perfev_event *event) {
    identity id = identify(event);
    return id.type == SOFTWARE && id.config <= 1;
}

divisors *find_divisors(const perfev_events *events) {
    divisors *self = memset(allocated(1, sizeof *self), NO_EVENT, sizeof *self);
    for (int index = perfev_events_count(events) - 1; index >= 0; index--) {
        identity id = identify(event_at(events, index));
        if (is_clock(event_at(events, index))) self->clock = index;
        for (size_t i = 0; i < LENGTH(RATIOS); i++)
            if (RATIOS[i].type == id.type && RATIOS[i].divisor == id.config)
                self->of_ratio[i][id.modes] = index;
    }
    return self;
}

// A count on some core types says nothing against one on others.
static bool is_on_same_cores(const perfev_event *a, const perfev_event *b) {
    bool is_same = !((a->flags | b->flags) & PERFEV_EVENT_SOME_CORES);
    return is_same &&
           (!((a->flags | b->flags) & PERFEV_EVENT_SOME_CPUS) ||
            !strcmp(a->parts[0]->cpus, b->parts[0]->cpus)) &&
           !((a->flags ^ b->flags) & PERFEV_EVENT_SOME_CPUS);
}

// The count of an event on the same CPUs and thread; 0 if there is none.
static double beside(const tallies *all, int event, const perfev_count *row) {
    const tally *found = event == NO_EVENT ? NULL : find_tally(all, (uint32_t)event, row);
    return found ? (double)found->count.value : 0;
}

static ratio divided(double value, double divisor, const char *unit) {
    return divisor > 0 ? (ratio){value / divisor, unit} : (ratio){0};
}

ratio ratio_for(const tallies *all, const divisors *known, const perfev_count *row, double seconds) {
    static const char *const RATES[] = {"/sec", "K/sec", "M/sec", "G/sec"};
    const perfev_events *events = perfev_get_events(all->monitor);
    const perfev_event *event = event_at(events, row->event);
    identity id = identify(event);
    double value = (double)row->value;
    if (is_clock(event)) return divided(value, seconds * 1e9, "CPUs utilized");
    for (size_t i = 0; i < LENGTH(RATIOS); i++) {
        int divisor = RATIOS[i].type == id.type && RATIOS[i].event == id.config ? known->of_ratio[i][id.modes]
                                                                                : NO_EVENT;
        if (beside(all, divisor, row) > 0 && is_on_same_cores(event, event_at(events, divisor)))
            return divided(value * RATIOS[i].factor, beside(all, divisor, row), RATIOS[i].unit);
    }
    if (*event->unit || is_time_event(event)) return (ratio){0};
    if (id.type == HARDWARE && id.config == CYCLES)
        return divided(value, beside(all, known->clock, row), "GHz");
    ratio rate = divided(value * 1e9, beside(all, known->clock, row), RATES[0]);
    for (size_t step = 1; step < LENGTH(RATES) && rate.value >= 1000; step++)
        rate = (ratio){rate.value / 1000, RATES[step]};
    return rate;
}
