// perfev script: what its options choose, and the lines that it prints.
#ifndef PERFEV_CLI_SCRIPT_H
#define PERFEV_CLI_SCRIPT_H

#include "replay.h"

// The fields of -F, in the order of their names in script.c.
enum {
    FIELD_COMM = 1 << 0,
    FIELD_PID = 1 << 1,
    FIELD_TID = 1 << 2,
    FIELD_CPU = 1 << 3,
    FIELD_TIME = 1 << 4,
    FIELD_PERIOD = 1 << 5,
    FIELD_EVENT = 1 << 6,
    FIELD_TRACE = 1 << 7,
    FIELD_ADDR = 1 << 8,
    FIELD_WEIGHT = 1 << 9,
    FIELD_PHYS_ADDR = 1 << 10,
    FIELD_IP = 1 << 11,
    FIELD_SYM = 1 << 12,
    FIELD_SYMOFF = 1 << 13,
    FIELD_DSO = 1 << 14,
    FIELD_SRCLINE = 1 << 15,
    FIELD_BRSTACK = 1 << 16,
    FIELD_STACK_END = 1 << 17,
};

// perf lets -F choose fields for each of these.
typedef enum { KIND_HARDWARE, KIND_SOFTWARE, KIND_TRACEPOINT, N_KINDS } event_kind;

typedef struct {
    // FIELD_*: those to show, and those of them that -F has named.
    uint32_t fields[N_KINDS], named[N_KINDS];
    // A bit for each PERFEV_RECORD_* that is shown beside the samples.
    uint64_t shown_records;
    bool in_ns, hides_chains;
    int max_frames;
    buffer line;
    // How many stacks ended for each PERFEV_STACK_*.
    uint64_t ends[PERFEV_STACK_DEEP + 1];
} script;

// For replay.show, with a script as the context.
void show_record(replay *source, const perfev_record *record);

#endif
