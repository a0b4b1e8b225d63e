// Reading and switching.
#include "bench.h"
#include <perfev.h>

void bench_count(void) {
    for (int members = 1; members <= GROUP; members += GROUP - 1) {
        double reads[MAX_CONTENDERS] = {0}, switches[MAX_CONTENDERS] = {0};
        // One is open at a time, as other events slow the kernel's switching.
        for (int round = 0; round < 500; round++) EACH(who, open) {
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
void bench_user_read(void) {
    const char *work = "read without a system call, instructions";
    perfev_monitor *monitor;
    perfev_count counts[2];
    if (perfev_open("instructions:u", &(perfev_opts){.size = sizeof(perfev_opts), .flags = PERFEV_USER_READ},
                    &monitor) ||
        !(perfev_events_get(perfev_get_events(monitor), 0)->flags & PERFEV_EVENT_USER_READ)) {
        perfev_close(monitor);
        return put_skipped(work, "this machine cannot; `make bench-arm` can");
    }
    double least[MAX_CONTENDERS] = {0};
    CHECK(!perfev_enable(monitor));
    for (int round = 0; round < 100; round++) {
        int rows = perfev_read(monitor, PERFEV_TOTAL, &counts[0], 1) +
                   perfev_read(monitor, PERFEV_TOTAL, &counts[1], 1);
        CHECK(rows == 2);
        keep_least(&least[OURS], llabs((long long)(counts[1].value - counts[0].value)));
    }
    put_row(work, "", least);
    perfev_close(monitor);
}
