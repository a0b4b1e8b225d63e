// Runs a command, and prints a group's counts and its hottest addresses.
#include <errno.h>
#include <inttypes.h>
#include <perfev.h>
#include <stdio.h>
#include <stdlib.h>

enum { MAX_ADDRESSES = 1 << 16, SHOWN = 8 };

static struct spot { uint64_t address, samples; } spots[MAX_ADDRESSES];

static int on_record(void *context, const perfev_record *record) {
    (void)context;
    if (record->type != PERFEV_RECORD_SAMPLE) return 0;
    for (size_t tries = 0, at = record->ip % MAX_ADDRESSES; tries < MAX_ADDRESSES;
         tries++, at = (at + 1) % MAX_ADDRESSES) {
        if (spots[at].samples && spots[at].address != record->ip) continue;
        spots[at] = (struct spot){record->ip, spots[at].samples + 1};
        break;
    }
    return 0;
}

static int hotter_first(const void *left, const void *right) {
    uint64_t a = ((const struct spot *)left)->samples, b = ((const struct spot *)right)->samples;
    return (a < b) - (a > b);
}

static int failure(void) {
    fprintf(stderr, "%s\nhint: %s\n", perfev_last_error()->message, perfev_last_error()->hint);
    return 1;
}

int main(int argc, const char **argv) {
    if (argc < 2) return fprintf(stderr, "usage: %s COMMAND...\n", argv[0]), 2;
    perfev_command *command;
    if (perfev_command_spawn(argv + 1, NULL, &command) < 0) return failure();

    // Only the event with a rate samples; the others count.
    int32_t pid = perfev_command_pid(command);
    perfev_opts opts = {
        .size = sizeof opts, .flags = PERFEV_ON_EXEC | PERFEV_INHERIT, .n_pids = 1, .pids = &pid};
    perfev_monitor *monitor;
    if (perfev_open("{cycles/freq=2000/,instructions,task-clock,page-faults}:u", &opts, &monitor) < 0) {
        uint32_t reason = perfev_last_error()->reason;
        if (reason != PERFEV_REASON_NO_PMU && reason != PERFEV_REASON_ABSENT_EVENT) return failure();
        printf("%s.\nUsing software events instead.\n\n", perfev_last_error()->message);
        if (perfev_open("{task-clock/freq=2000/,page-faults}:u", &opts, &monitor) < 0) return failure();
    }
    if (perfev_command_start(command) < 0) return failure();
    int drained;
    while ((drained = perfev_drain(monitor, -1, on_record, NULL)) >= 0) {
    }
    if (drained != -ENODATA) return failure();

    perfev_count counts[4];
    perfev_stats stats = {.size = sizeof stats};
    int rows = perfev_read(monitor, PERFEV_TOTAL, counts, 4);
    if (rows < 0 || perfev_get_stats(monitor, &stats) < 0) return failure();
    for (int i = 0; i < rows; i++) {
        const perfev_event *event = perfev_events_get(perfev_get_events(monitor), counts[i].event);
        printf("%15" PRIu64 " %-3s %s%s\n", counts[i].value, event->unit, event->name,
               counts[i].status == PERFEV_COUNT_NEVER_RAN ? " (never ran)" : "");
    }
    printf("\n%" PRIu64 " samples, %" PRIu64 " lost. The hottest addresses:\n", stats.samples,
           stats.lost_kernel);
    qsort(spots, MAX_ADDRESSES, sizeof *spots, hotter_first);
    for (int i = 0; i < SHOWN && spots[i].samples; i++)
        printf("%14.1f%%     0x%" PRIx64 "\n", 100.0 * spots[i].samples / stats.samples, spots[i].address);

    int status = 0;
    perfev_command_wait(command, -1, &status);
    perfev_close(monitor);
    perfev_command_close(command);
    return status != 0;
}
