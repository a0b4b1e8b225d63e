// A flight recorder: costs nothing to keep running, and shows the last moments on demand.
#include <perfev.h>
#include <stdio.h>

typedef struct {
    uint64_t samples, first, last;
} snapshot;

static int on_record(void *context, const perfev_record *record) {
    snapshot *self = context;
    if (record->type != PERFEV_RECORD_SAMPLE) return 0;
    if (!self->samples++) self->first = record->time;
    self->last = record->time;
    return 0;
}

int main(void) {
    perfev_opts opts = {.size = sizeof opts, .flags = PERFEV_OVERWRITE, .freq = 2000, .ring_bytes = 4096};
    perfev_monitor *monitor;
    if (perfev_open("cpu-clock:u", &opts, &monitor) < 0)
        return fprintf(stderr, "%s\n", perfev_last_error()->message), 1;

    perfev_enable(monitor);
    for (volatile long i = 0; i < 200000000; i++) {
    }

    // Something has gone wrong: what was this thread doing just now?
    snapshot self = {0};
    perfev_drain(monitor, 0, on_record, &self);
    printf("the last %d samples cover %.0f ms\n", (int)self.samples, (self.last - self.first) / 1e6);
    return perfev_close(monitor);
}
