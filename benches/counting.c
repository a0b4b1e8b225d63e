// Reading and switching.
#include "bench.h"
#include <perfev.h>

void bench_count(void) {
    for (int members = 1; members <= GROUP; members += GROUP - 1) {
        series reads[MAX_CONTENDERS] = {0}, switches[MAX_CONTENDERS] = {0};
        // One is open at a time, as other events slow the kernel's switching.
        for (int round = 0; round < 200; round++) EACH(who, open) {
                const contender *self = contenders[who];
                void *group = self->open(members, &(int){0}, 1);
                self->enable(group, 1), fault(1);
                uint64_t before = self->read(group), expected = members == 1 ? 100 : 200;
                fault(100);
                CHECK(self->read(group) - before - expected < 10);
                TIME(reads[who], 300, for (int i = 0; i < 300; i++) self->read(group));
                TIME(switches[who], 100, for (int i = 0; i < 100; i++) self->enable(group, 0),
                     self->enable(group, 1));
                self->close(group);
            }
        put_row(members == 1 ? "read one counter" : "read a group of 4", "ns", reads);
        if (members == GROUP) put_row("enable + disable a group of 4", "ns", switches);
    }
}

// The counter itself tells how many instructions lie between two reads of it.
static void count_empty_region(const char *work, const char *spec, uint32_t flags, series *bound) {
    perfev_monitor *monitor;
    if (perfev_open(spec, &(perfev_opts){.size = sizeof(perfev_opts), .flags = flags}, &monitor))
        return put_skipped(work, "this machine has no PMU; `make bench-arm` has one");
    if (flags && !(perfev_events_get(perfev_get_events(monitor), 0)->flags & PERFEV_EVENT_USER_READ))
        return perfev_close(monitor), put_skipped(work, "this kernel allows no such read");
    series counted = {0};
    CHECK(!perfev_enable(monitor));
    for (int round = 0; round < 100; round++) {
        perfev_count before[GROUP], after[GROUP];
        int rows = perfev_read(monitor, PERFEV_TOTAL, before, GROUP);
        int later_rows = perfev_read(monitor, PERFEV_TOTAL, after, GROUP);
        CHECK(rows > 0 && later_rows == rows);
        note(&counted, (double)(after->value - before->value));
    }
    perfev_close(monitor);
    put_figures(work, "", &counted, bound, "", NULL);
}

void bench_instructions(void) {
    struct perf_event_attr attr = counting_attr(0);
    attr.type = PERF_TYPE_HARDWARE, attr.config = PERF_COUNT_HW_INSTRUCTIONS, attr.disabled = 0;
    int fd = (int)syscall(SYS_perf_event_open, &attr, 0, -1, -1, 0);
    series bound = {0};
    for (int round = 0; fd >= 0 && round < 100; round++) {
        uint64_t before[3], after[3];
        CHECK(read(fd, before, sizeof before) + read(fd, after, sizeof after) == 2 * sizeof after);
        note(&bound, (double)(*after - *before));
    }
    close(fd);
    count_empty_region("instructions in an empty region, one counter", "instructions:u", 0, &bound);
    count_empty_region("  a group of 2", "{instructions,cycles}:u", 0, &bound);
    count_empty_region("  one counter, without a system call", "instructions:u", PERFEV_USER_READ, NULL);
}
