// Off-CPU time from context-switch records, which an ordinary user may have.
#include <perfev.h>
#include <stdio.h>
#include <unistd.h>

typedef struct {
    uint64_t left_at, blocked_ns, preempted_ns;
    int was_preempted;
} totals;

static int on_record(void *context, const perfev_record *record) {
    if (record->type != PERFEV_RECORD_SWITCH) return 0;
    totals *self = context;
    const perfev_switch *change = record->body;
    if (change->out) {
        self->left_at = record->time;
        self->was_preempted = change->preempted;
    } else if (self->left_at) {
        *(self->was_preempted ? &self->preempted_ns : &self->blocked_ns) += record->time - self->left_at;
    }
    return 0;
}

int main(void) {
    perfev_opts opts = {.size = sizeof opts, .flags = PERFEV_SWITCHES};
    perfev_monitor *monitor;
    if (perfev_open("dummy:u", &opts, &monitor) < 0)
        return fprintf(stderr, "%s\n", perfev_last_error()->message), 1;

    perfev_enable(monitor);
    for (int i = 0; i < 10; i++) usleep(10000);
    perfev_disable(monitor);

    totals self = {0};
    while (perfev_drain(monitor, 0, on_record, &self) > 0) {
    }
    printf("blocked for %.0f ms, preempted for %.0f ms\n", self.blocked_ns / 1e6, self.preempted_ns / 1e6);
    return perfev_close(monitor);
}
