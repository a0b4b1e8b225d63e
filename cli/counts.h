// The counts of perfev stat, from the read to the line.
#ifndef PERFEV_CLI_COUNTS_H
#define PERFEV_CLI_COUNTS_H

#include "cli.h"

// ---- tallies.c ----

// Which CPUs share a row.
typedef enum { PER_NOTHING, PER_CPU, PER_CORE, PER_DIE, PER_SOCKET, PER_NODE } cpu_grouping;

// The mean of some values, and its spread.
typedef struct {
    double mean, squares;
    unsigned count;
} average;

void add_to_average(average *self, double value);
// The standard error of the mean, as perf gives it.
double spread_of(const average *self);

// One row, over all runs.
typedef struct {
    // With several runs its numbers are means. Its cpu is the first of those that share the row.
    perfev_count count;
    average value, raw, enabled, running;
    int n_cpus;
    // With PERFEV_BY_THREAD, as NAME-TID. It is read early, as the thread may exit.
    char thread[32];
} tally;

// The rows of one monitor, by event, CPU and thread.
typedef struct {
    perfev_monitor *monitor;
    // NULL for none.
    const char *cgroup;
    tally *rows;
    size_t n_rows;
} tallies;

// Reads the counts, and adds them as one more run; with restart, as the first. Returns an exit status, or 0.
int read_tallies(tallies *self, uint32_t by, cpu_grouping grouping, const perfev_times *times, bool restart);
void read_thread_names(tallies *self);
// An event's row for the same CPUs and thread as another row; NULL if it has none.
const tally *find_tally(const tallies *self, uint32_t event, const perfev_count *beside);
// Writes a name such as "S0-D0-C3".
void name_cpus(char *name, size_t room, cpu_grouping grouping, int cpu);
// Puts a dummy event of the same name in the place of duration_time, user_time and system_time. Frees spec.
char *with_time_events(char *spec);
bool is_time_event(const perfev_event *event);

// ---- ratios.c ----

// The figure beside a count. It has no unit if there is none.
typedef struct {
    double value;
    const char *unit;
} ratio;

// The events that others are divided by.
typedef struct divisors divisors;

// Whether there is no real count: it did not open, or something else stands in for it.
bool is_unsupported(const perfev_event *event);
bool is_clock(const perfev_event *event);
// The caller frees it.
divisors *find_divisors(const perfev_events *events);
ratio ratio_for(const tallies *all, const divisors *known, const perfev_count *row, double seconds);

// ---- counts.c ----

// How counts are printed.
typedef struct {
    FILE *out;
    const char *separator; // not NULL: CSV
    bool json, has_intervals, has_cgroups, has_repeats, metrics_only, plain_numbers;
    uint32_t by;
    cpu_grouping grouping;
} count_format;

// The rows and their metrics. They cover times, which ended `elapsed` seconds after the start.
void put_counts(const count_format *format, const tallies *all, double elapsed, const perfev_times *times);
// What the open gave up, as far as the rows do not show it.
void put_notes(const count_format *format, const tallies *all);

#endif
