// Each check opens events, runs a workload, and holds what it gets against the truth.
#include "verify.h"
#include <stdarg.h>

enum {
    TURNS = 10000000,
    PAGES = 2000,
    // More events than any core has counters.
    RIVALS = 40,
};

// An exact count also has the calls that start and stop it, and on x86 one more for each interrupt.
static const double EXACT_TOLERANCE = 0.001;
// An estimate is off when the CPU's frequency changes during the run.
static const double SCALED_TOLERANCE = 0.15;
// The share of samples that must fall in the workload. The others may skid, or hit the code around it.
static const double LEAST_SHARE = 0.8;

__attribute__((format(printf, 2, 3))) static finding found(outcome outcome, const char *format, ...) {
    finding result = {.outcome = outcome};
    va_list arguments;
    va_start(arguments, format);
    vsnprintf(result.detail, sizeof result.detail, format, arguments);
    va_end(arguments);
    return result;
}

static finding lacking(void) {
    return found(LACKING, "%s", perfev_last_error()->message);
}

static bool is_near(uint64_t measured, uint64_t truth, double tolerance) {
    return (double)(measured > truth ? measured - truth : truth - measured) <= tolerance * (double)truth;
}

static finding compared(uint64_t measured, uint64_t truth, double tolerance, const char *unit) {
    return found(is_near(measured, truth, tolerance) ? HELD : FAILED, "%" PRIu64 " %s for a true %" PRIu64,
                 measured, unit, truth);
}

// As compared, for a row that must not be an estimate. The value counts as wrong if it claims to be what it
// is not.
static finding compared_exactly(const perfev_count *row, uint64_t truth, double tolerance, const char *unit) {
    if (row->status == PERFEV_COUNT_EXACT) return compared(row->value, truth, tolerance, unit);
    if (row->status == PERFEV_COUNT_SCALED) return compared(row->value, truth, SCALED_TOLERANCE, unit);
    if (row->value > truth * (1 + tolerance)) return compared(row->value, truth, tolerance, unit);
    return found(LACKING,
                 "the event opens, but gets no counter: another profiler or the hypervisor may hold them");
}

// NULL on failure.
static perfev_monitor *open_events(const char *spec, perfev_opts opts) {
    perfev_monitor *monitor;
    opts.size = sizeof opts;
    perfev_open(spec, &opts, &monitor);
    return monitor;
}

static void measure_loop(perfev_monitor *monitor, unsigned long turns) {
    perfev_enable(monitor);
    known_loop(turns);
    perfev_disable(monitor);
}

// A row that cannot be read says that it was not opened.
static void read_and_close(perfev_monitor *monitor, perfev_count *rows, size_t n_rows) {
    memset(rows, 0, n_rows * sizeof *rows);
    perfev_read(monitor, PERFEV_TOTAL, rows, n_rows);
    perfev_close(monitor);
}

// What the samples have shown.
typedef struct {
    fresh_memory memory;
    uint64_t samples, in_loop, addressed, in_memory, branches, loop_branches;
} tally;

static int add_sample(void *context, const perfev_record *record) {
    tally *self = context;
    if (record->type != PERFEV_RECORD_SAMPLE) return 0;
    self->samples++;
    self->in_loop += is_in_known_loop(record->ip);
    self->addressed += record->addr != 0;
    self->in_memory += record->addr - (uintptr_t)self->memory.start < self->memory.bytes;
    self->branches += record->n_branches;
    for (uint32_t i = 0; i < record->n_branches; i++)
        self->loop_branches +=
            is_in_known_loop(record->branches[i].from) && is_in_known_loop(record->branches[i].to);
    return 0;
}

static tally drain_and_close(perfev_monitor *monitor, fresh_memory memory) {
    tally seen = {.memory = memory};
    while (perfev_drain(monitor, 0, add_sample, &seen) > 0) {
    }
    perfev_close(monitor);
    return seen;
}

static finding check_share(uint64_t part, uint64_t whole, const char *what) {
    bool holds = whole && (double)part >= LEAST_SHARE * (double)whole;
    return found(holds ? HELD : FAILED, "%" PRIu64 " of %" PRIu64 " %s", part, whole, what);
}

// Returns the memory, which is unmapped again.
static fresh_memory measure_faults(perfev_monitor *monitor) {
    fresh_memory memory = map_fresh_pages(PAGES);
    perfev_enable(monitor);
    touch_pages(memory);
    perfev_disable(monitor);
    unmap_pages(memory);
    return memory;
}

static finding check_fault_count(void) {
    perfev_count row;
    perfev_monitor *monitor = open_events("page-faults:u", (perfev_opts){0});
    if (!monitor) return lacking();
    measure_faults(monitor);
    read_and_close(monitor, &row, 1);
    return compared_exactly(&row, PAGES, 0.01, "faults");
}

static finding check_fault_samples(void) {
    perfev_monitor *monitor =
        open_events("page-faults:u", (perfev_opts){.period = 1, .sample = PERFEV_SAMPLE_ADDR});
    if (!monitor) return lacking();
    return compared(drain_and_close(monitor, measure_faults(monitor)).in_memory, PAGES, 0, "addresses");
}

static finding check_count(const char *spec, uint64_t truth, const char *unit) {
    perfev_count row;
    perfev_monitor *monitor = open_events(spec, (perfev_opts){0});
    if (!monitor) return lacking();
    measure_loop(monitor, TURNS);
    read_and_close(monitor, &row, 1);
    return compared_exactly(&row, truth, EXACT_TOLERANCE, unit);
}

static finding check_instructions(void) {
    return check_count("instructions:u", 2 * TURNS, "instructions");
}

static finding check_branches(void) {
    return check_count("branches:u", TURNS, "branches");
}

static finding check_group(void) {
    perfev_count rows[2];
    perfev_monitor *monitor = open_events("{cycles,instructions}:u", (perfev_opts){0});
    if (!monitor) return lacking();
    measure_loop(monitor, TURNS);
    read_and_close(monitor, rows, 2);
    finding result = compared_exactly(&rows[1], 2 * TURNS, EXACT_TOLERANCE, "instructions");
    if (result.outcome == HELD && (!rows[0].value || rows[0].running_ns != rows[1].running_ns))
        return found(FAILED, "the leader counted %" PRIu64 " cycles, or not for its member's time",
                     rows[0].value);
    return result;
}

static finding check_multiplexing(void) {
    // Enough for each event to have several turns, at the kernel's usual 4 ms for each.
    const uint64_t RUN_NS = 800000000;
    char *spec = NULL;
    for (int i = 0; i < RIVALS; i++) spec = appended(spec, "instructions:u");
    perfev_monitor *monitor = open_events(spec, (perfev_opts){0});
    free(spec);
    if (!monitor) return lacking();
    uint64_t truth = 0;
    perfev_enable(monitor);
    for (uint64_t end = thread_cpu_ns() + RUN_NS; thread_cpu_ns() < end; truth += 2 * TURNS)
        known_loop(TURNS);
    perfev_disable(monitor);
    perfev_count rows[RIVALS];
    read_and_close(monitor, rows, RIVALS);
    finding result = {0};
    for (int i = 0; i < RIVALS && result.outcome == HELD; i++)
        result = compared_exactly(&rows[i], truth, EXACT_TOLERANCE, "estimated instructions");
    return result;
}

static finding check_user_read(void) {
    perfev_count before = {0}, after = {0};
    perfev_monitor *monitor = open_events("instructions:u", (perfev_opts){.flags = PERFEV_USER_READ});
    if (!monitor) return lacking();
    bool is_mapped = event_at(perfev_get_events(monitor), 0)->flags & PERFEV_EVENT_USER_READ;
    perfev_enable(monitor);
    perfev_read(monitor, PERFEV_TOTAL, &before, 1);
    known_loop(TURNS);
    read_and_close(monitor, &after, 1);
    if (!is_mapped)
        return found(
            LACKING,
            "counters are read by system call: the kernel forbids anything else, or the cores differ");
    after.value -= before.value;
    return compared_exactly(&after, 2 * TURNS, EXACT_TOLERANCE, "instructions");
}

static finding check_sampling(void) {
    // The period is long, so that the kernel throttles nothing. Cycles are what profilers sample.
    enum { PERIOD = 2000000, MANY_TURNS = 200000000 };
    perfev_monitor *monitor = open_events("cycles:u", (perfev_opts){.period = PERIOD});
    if (!monitor) return lacking();
    perfev_count cycles = {0};
    measure_loop(monitor, MANY_TURNS);
    perfev_read(monitor, PERFEV_TOTAL, &cycles, 1);
    tally seen = drain_and_close(monitor, (fresh_memory){0});
    if (cycles.raw < PERIOD) return compared(cycles.raw, MANY_TURNS, 0, "cycles");
    finding result = compared(seen.samples, cycles.raw / PERIOD, 0.04, "samples");
    return result.outcome == HELD ? check_share(seen.in_loop, seen.samples, "samples in the loop") : result;
}

static finding check_branch_records(void) {
    enum { ANY_BRANCH_IN_USER_MODE = 1 << 3 | 1 << 0 };
    perfev_monitor *monitor =
        open_events("cycles:u", (perfev_opts){.period = 2000000, .branch = ANY_BRANCH_IN_USER_MODE});
    if (!monitor) return lacking();
    measure_loop(monitor, 10 * TURNS);
    tally seen = drain_and_close(monitor, (fresh_memory){0});
    return check_share(seen.loop_branches, seen.branches, "recorded branches are the loop's");
}

static finding check_memory_samples(void) {
    // Larger than most last-level caches.
    enum { MEMORY_PAGES = 32768, LOADS = 2000000 };
    perfev_monitor *monitor = open_events("memory-loads:u", (perfev_opts){0});
    if (!monitor) return lacking();
    fresh_memory memory = map_fresh_pages(MEMORY_PAGES);
    touch_pages(memory);
    perfev_enable(monitor);
    load_scattered(memory, LOADS);
    perfev_disable(monitor);
    tally seen = drain_and_close(monitor, memory);
    unmap_pages(memory);
    return check_share(seen.in_memory, seen.addressed, "sampled loads are from the array");
}

finding check_moving(const int *cpus, size_t n_cpus) {
    perfev_count row;
    perfev_monitor *monitor = open_events("instructions:u", (perfev_opts){0});
    if (!monitor) return lacking();
    uint64_t truth = 0;
    // Each CPU gets another amount, so that scaling one of them up cannot pass for the sum.
    for (size_t i = 0; i < n_cpus; i++) {
        pin_to_cpu(cpus[i]);
        measure_loop(monitor, TURNS * (i % 3 + 1));
        truth += 2ull * TURNS * (i % 3 + 1);
    }
    read_and_close(monitor, &row, 1);
    return compared_exactly(&row, truth, EXACT_TOLERANCE, "instructions");
}

const check SOFTWARE_CHECKS[] = {{"counting", check_fault_count}, {"sampling", check_fault_samples}, {0}};

const check CORE_CHECKS[] = {
    {"counting", check_instructions},
    {"branches", check_branches},
    {"groups", check_group},
    {"multiplexing", check_multiplexing},
    {"user-space reads", check_user_read},
    {"sampling", check_sampling},
    {"branch records", check_branch_records},
    {"memory samples", check_memory_samples},
    {0},
};
