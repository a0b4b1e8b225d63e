// Printing rows of counts, for perfev stat.
#ifndef PERFEV_CLI_COUNTS_H
#define PERFEV_CLI_COUNTS_H

#include "cli.h"

typedef struct {
    FILE *out;
    const char *separator; // not NULL: CSV
    bool json, has_intervals;
    uint32_t by;
    const perfev_events *events;
    perfev_count *rows;
    size_t n_rows;
    // With PERFEV_BY_THREAD, each row's thread as NAME-TID. Read early, as it may exit.
    char (*threads)[32];
} count_table;

// Whether there is no real count: it did not open, or something else stands in for it.
bool is_unsupported(const perfev_event *event);
// The rows cover `seconds`, which ended `elapsed` after the start.
void put_counts(const count_table *table, double elapsed, double seconds);

#endif
