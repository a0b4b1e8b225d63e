// Reading a recording, for report, diff, script and mem report.
#ifndef PERFEV_CLI_REPLAY_H
#define PERFEV_CLI_REPLAY_H

#include "cli.h"

// ---- replay.c ----

// -i, and apart from it the options that choose samples and find names.
extern const option_spec INPUT_OPTIONS[], REPLAY_OPTIONS[];

typedef struct replay {
    const char *path, *cpus;
    // Its lists are the replay's own.
    perfev_report_opts opts;
    perfev_host host;
    bool force, shows_header, shows_only_header;
    // Whether a sample should be counted; NULL counts all.
    bool (*wants)(struct replay *self, const perfev_record *sample);
    // Gets each record once the report has, but no sample that a filter has left out. It may be NULL.
    void (*show)(struct replay *self, const perfev_record *record);
    void *context;

    perfev_monitor *monitor;
    perfev_report *report;
    bool shows_progress, has_shown_progress;
    uint64_t n_samples;
    double progress_time;
} replay;

// Whether the option was one of INPUT_OPTIONS or REPLAY_OPTIONS.
bool replay_option(replay *self, int option);
// Both return an exit status, or 0. After a failed run, the report holds what came before the fault.
int replay_open(replay *self);
int replay_run(replay *self, const char *keys);
// Says what was lost and which names are missing, and closes the recording.
void replay_close(replay *self);
void replay_free(replay *self);

// ---- header.c ----

// The recording's machine and events, as comment lines.
void put_header(perfev_monitor *monitor);

// ---- table.c ----

// Which tree stands below each row.
typedef enum { TREE_NONE, TREE_CALLER, TREE_CALLEE } tree_order;

// How a report's rows are printed.
typedef struct {
    bool json, has_children, has_baseline;
    tree_order tree;
    // Rows and branches below these shares are left out.
    double least_share, least_branch;
} table_format;

// The keys of a table, which start with the event. The caller frees them.
char *table_keys(const char *keys);
void put_table(perfev_report *report, const char *all_keys, const table_format *format);
// Runs the replay, and prints its rows.
int report_table(replay *self, const char *keys, const table_format *format);

// ---- tree.c ----

void put_tree(perfev_report *report, size_t rank, const perfev_row *row, const table_format *format);

#endif
