// Work whose count is exact on any thread: writes to a variable that a breakpoint watches.
#include "check.h"
#include <linux/hw_breakpoint.h>

// Arm watches aligned words of 8 bytes, so each has its own.
__attribute__((aligned(8))) volatile uint32_t watched[2][2];

__attribute__((noinline, no_sanitize("address", "thread"))) void write_watched(int which, int count) {
    for (int i = 0; i < count; i++) watched[which][0] = 1;
}

int bare_open(const struct perf_event_attr *attr, int tid, int cpu, int leader) {
    return (int)syscall(SYS_perf_event_open, attr, tid, cpu, leader, PERF_FLAG_FD_CLOEXEC);
}

struct perf_event_attr watch_attr(int which, uint64_t period) {
    if (sizeof(void *) == 4 && getenv("PERFEV_GUEST"))
        skip("32-bit", "the kernel cannot step a 32-bit program past a watchpoint");
    struct perf_event_attr attr = {
        .type = PERF_TYPE_BREAKPOINT,
        .size = sizeof attr,
        .bp_type = HW_BREAKPOINT_W,
        .bp_addr = (uintptr_t)&watched[which],
        .bp_len = HW_BREAKPOINT_LEN_4,
        .sample_period = period,
        .sample_type = period ? PERF_SAMPLE_TID | PERF_SAMPLE_ADDR : 0,
        .disabled = 1,
        .exclude_kernel = 1,
        .exclude_hv = 1,
    };
    int fd = bare_open(&attr, 0, -1, -1);
    if (fd < 0) skip("breakpoints", strerror(errno));
    close(fd);
    return attr;
}

const char *watch_spec(int which, const char *terms) {
    static char specs[2][128];
    watch_attr(which, 0);
    snprintf(specs[which], sizeof specs[which], "mem:%p/4:w%su", (void *)&watched[which],
             *terms ? terms : ":");
    return specs[which];
}

perfev_events *list_of(const struct perf_event_attr *attrs, size_t count) {
    perfev_events *events;
    OK(perfev_events_new(NULL, &events));
    for (size_t i = 0; i < count; i++) OK(perfev_events_add_attr(events, NULL, &attrs[i], -1));
    return events;
}

static void wait_for(sem_t *semaphore) {
    while (sem_wait(semaphore)) CHECK(errno == EINTR);
}

static void *work(void *argument) {
    worker *self = argument;
    self->tid = own_tid();
    for (;;) {
        sem_post(&self->done);
        wait_for(&self->go);
        if (self->writes < 0) return NULL;
        write_watched(0, self->writes);
    }
}

void start_worker(worker *w) {
    CHECK(!sem_init(&w->go, 0, 0) && !sem_init(&w->done, 0, 0) && !pthread_create(&w->thread, NULL, work, w));
    wait_for(&w->done);
}

void run_worker(worker *w, int writes) {
    w->writes = writes;
    sem_post(&w->go);
    wait_for(&w->done);
}

void end_worker(worker *w) {
    w->writes = -1;
    sem_post(&w->go);
    CHECK(!pthread_join(w->thread, NULL));
}
