// An in-process signal profiler. Each thread gets SIGPROF at every millisecond of its CPU time, and the
// handler takes the sample, on the thread itself, where it can see thread-local state such as the current
// request.
#include <errno.h>
#include <perfev.h>
#include <pthread.h>
#include <signal.h>
#include <stdatomic.h>
#include <stdio.h>

static perfev_monitor *monitor;
static _Thread_local int request;
static atomic_int samples_by_request[3];

// One shot at a time, so that the handler's own time is never sampled. Two kernels cannot do that with a
// clock.
static void arm(void) {
    if (perfev_control(monitor, 0, 0, PERFEV_CONTROL_SHOTS, 1) == -EOPNOTSUPP)
        perfev_control(monitor, 0, 0, PERFEV_CONTROL_ENABLE, 0);
}

static void on_sigprof(int signal) {
    (void)signal;
    uint64_t buffer[256];
    perfev_record record = {.size = sizeof record};
    while (perfev_take(monitor, &record, buffer, sizeof buffer) == 1)
        if (record.type == PERFEV_RECORD_SAMPLE) samples_by_request[request]++;
    arm();
}

static void *serve(void *number) {
    request = *(int *)number;
    if (perfev_add_target(monitor, 0) < 0) return NULL;
    arm();
    for (volatile long i = 0; i < 100000000L * request; i++) {
    }
    perfev_remove_target(monitor, 0);
    return NULL;
}

int main(void) {
    sigaction(SIGPROF, &(struct sigaction){.sa_handler = on_sigprof, .sa_flags = SA_RESTART}, NULL);
    perfev_opts opts = {.size = sizeof opts, .flags = PERFEV_RING_PER_THREAD, .signal = SIGPROF};
    if (perfev_open("task-clock/period=1000000/u", &opts, &monitor) < 0) {
        fprintf(stderr, "%s\nhint: %s\n", perfev_last_error()->message, perfev_last_error()->hint);
        return 1;
    }

    pthread_t threads[2];
    int numbers[2] = {1, 2};
    for (int i = 0; i < 2; i++) pthread_create(&threads[i], NULL, serve, &numbers[i]);
    for (int i = 0; i < 2; i++) pthread_join(threads[i], NULL);

    perfev_count total;
    perfev_read(monitor, PERFEV_TOTAL, &total, 1);
    printf("%d samples in request 1, %d in request 2, of %.0f ms\n", samples_by_request[1],
           samples_by_request[2], total.value / 1e6);
    return perfev_close(monitor);
}
