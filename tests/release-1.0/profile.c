// Counts, samples, records, replays and reports 1000 page faults.
#include <errno.h>
#include <perfev.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/mman.h>
#include <unistd.h>

#define NEED(what)                                                                                           \
    ((what) ? (void)0 : (fprintf(stderr, "%s: %s\n", #what, perfev_last_error()->message), exit(1)))

enum { PAGES = 1000 };
static volatile char *area;
static size_t area_bytes;

static int write_span(void *writer, const void *bytes, size_t len) {
    return perfev_writer_add(writer, bytes, len);
}

static int add_to_report(void *report, const perfev_record *record) {
    if (record->type == PERFEV_RECORD_SAMPLE && record->addr - (uintptr_t)area >= area_bytes) return 0;
    return perfev_report_add(report, record);
}

int main(void) {
    perfev_monitor *live, *replay;
    perfev_events *events;
    perfev_writer *writer;
    perfev_report *report;
    perfev_count counts[2];
    perfev_stats stats = {.size = sizeof stats};
    perfev_opts opts = {.size = sizeof opts,
                        .flags = PERFEV_SYNTHESIZE,
                        .sample = PERFEV_SAMPLE_ADDR,
                        .clock = PERFEV_CLOCK_MONOTONIC};
    int file = fileno(tmpfile()), drained;

    NEED(perfev_version() >= PERFEV_VERSION && perfev_open("fautls", NULL, &live) == -ENOENT);
    NEED(perfev_last_error()->reason == PERFEV_REASON_UNKNOWN_EVENT && perfev_last_error()->length == 6);
    NEED(!perfev_events_new(NULL, &events) &&
         !perfev_events_add(events, "{faults/period=1,name=touches/,task-clock}:u"));
    NEED(!perfev_open_events(events, &opts, &live) && !perfev_writer_open(file, live, 0, &writer));

    area = mmap(NULL, area_bytes = PAGES * getpagesize(), PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_ANONYMOUS,
                -1, 0);
    madvise((void *)area, area_bytes, MADV_NOHUGEPAGE);
    NEED(!perfev_enable(live));
    for (size_t at = 0; at < area_bytes; at += getpagesize()) area[at] = 1;
    NEED(!perfev_disable(live) && perfev_read(live, PERFEV_TOTAL, counts, 2) == 2);
    while ((drained = perfev_drain_raw(live, 0, write_span, writer)) > 0) {
    }
    NEED(!drained && !perfev_get_stats(live, &stats) && stats.samples == counts[0].value);
    NEED(counts[1].event == 1 && counts[1].status == PERFEV_COUNT_EXACT && !perfev_writer_close(writer));

    NEED(!perfev_open_file(file, NULL, &replay) && !perfev_report_new(replay, "event,sym", NULL, &report));
    while ((drained = perfev_drain(replay, -1, add_to_report, report)) >= 0) {
    }
    const perfev_row *row = perfev_report_row(report, 0);
    NEED(drained == -ENODATA && row && !strcmp(row->values[0], "touches") && !strcmp(row->values[1], "main"));
    printf("%d faults, %d samples\n", (int)counts[0].value / PAGES * PAGES, (int)row->samples);
    return perfev_report_close(report) || perfev_close(replay) || perfev_close(live) ||
           perfev_events_close(events);
}
