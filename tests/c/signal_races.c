// Signal handlers that take samples and re-arm, racing against everything else. ThreadSanitizer runs these
// too.
#include "check.h"

enum { THREADS = 3 };

static _Atomic(perfev_monitor *) current;
static atomic_bool is_over;
static atomic_int taken, unexpected;

// Whether a handler can get this result from a monitor that is closing, or that has removed its thread.
static bool is_expected(int result) {
    return result >= 0 || result == -EBADF || result == -ESRCH || result == -EBUSY || result == -ECHILD;
}

static void on_overflow(int number) {
    (void)number;
    perfev_monitor *m = current;
    uint64_t buffer[256];
    perfev_record record = {.size = sizeof record};
    int result;
    while ((result = perfev_take(m, &record, buffer, sizeof buffer)) == 1) {
        taken++;
        if (record.type == PERFEV_RECORD_SAMPLE && record.tid != own_tid()) unexpected = -1;
    }
    if (!is_expected(result)) unexpected = result;
    result = perfev_control(m, 0, 0, PERFEV_CONTROL_SHOTS, 1);
    if (!is_expected(result)) unexpected = result;
}

static perfev_monitor *open_signalled(void) {
    CHECK(!sigaction(SIGPROF, &(struct sigaction){.sa_handler = on_overflow, .sa_flags = SA_RESTART}, NULL));
    return OPEN("faults/period=3/u", .flags = PERFEV_RING_PER_THREAD, .signal = SIGPROF, .ring_bytes = 4096,
                .sample = PERFEV_SAMPLE_CALLCHAIN);
}

// Joins the current monitor, if it has not yet, and causes some signals.
static void join_and_fault(void) {
    perfev_monitor *m = current;
    if (!perfev_add_target(m, 0)) perfev_control(m, 0, 0, PERFEV_CONTROL_SHOTS, 1);
    fault(30);
}

static void *fault_until_over(void *tid) {
    *(atomic_int *)tid = own_tid();
    while (!is_over) join_and_fault();
    return NULL;
}

static pthread_t threads[THREADS];
static atomic_int tids[THREADS];

static void start_faulting(void) {
    for (int i = 0; i < THREADS; i++) CHECK(!pthread_create(&threads[i], NULL, fault_until_over, &tids[i]));
}

static void stop_faulting(void) {
    is_over = true;
    for (int i = 0; i < THREADS; i++) CHECK(!pthread_join(threads[i], NULL));
}

// Returns once handlers are at work, so that what follows races against them.
static void await_samples(void) {
    for (int before = taken; taken < before + 3 && !unexpected;) sched_yield();
}

static void check_end(int fds) {
    EQUAL(unexpected, 0);
    CHECK(taken > 0 && !perfev_close(current));
    CHECK(count_fds() == fds && count_ring_mappings() == 0);
}

TEST(handlers_race_against_a_close) {
    int fds = count_fds();
    current = open_signalled();
    start_faulting();
    for (int round = 0; round < 60; round++) {
        await_samples();
        perfev_monitor *next = open_signalled();
        OK(perfev_close(current));
        current = next;
    }
    stop_faulting();
    check_end(fds);
}

TEST(handlers_race_against_removal_drains_and_rates) {
    int fds = count_fds();
    tally seen = {0};
    current = open_signalled();
    start_faulting();
    for (int round = 0; round < 100; round++) {
        await_samples();
        int removed = perfev_remove_target(current, tids[round % THREADS]);
        CHECK(removed == 0 || removed == -ESRCH);
        OK(perfev_control(current, 0, -1, PERFEV_CONTROL_RATE, 2 + round % 3));
        OK(perfev_flush(current));
        OK(perfev_drain(current, 0, tally_record, &seen));
        OK(perfev_read(current, PERFEV_BY_THREAD, (perfev_count[8]){0}, 8));
    }
    stop_faulting();
    check_end(fds);
}

static void *fault_and_exit(void *tid) {
    *(int *)tid = own_tid();
    join_and_fault();
    return NULL;
}

TEST(handlers_race_against_the_exit_of_their_thread) {
    int fds = count_fds();
    tally seen = {0};
    current = open_signalled();
    OK(perfev_subscribe(current, tally_record, &seen));
    for (int round = 0; round < 40; round++) {
        int exited[THREADS];
        for (int i = 0; i < THREADS; i++)
            CHECK(!pthread_create(&threads[i], NULL, fault_and_exit, &exited[i]));
        for (int i = 0; i < THREADS; i++)
            CHECK(!pthread_join(threads[i], NULL) && !perfev_remove_target(current, exited[i]));
    }
    OK(perfev_unsubscribe(current));
    check_end(fds);
}

TEST(handlers_race_against_a_fork) {
    int fds = count_fds();
    current = open_signalled();
    start_faulting();
    for (int round = 0; round < 30; round++) {
        await_samples();
        join_and_fault();
        pid_t pid = fork();
        if (!pid) {
            on_overflow(SIGPROF);
            _exit(unexpected || perfev_control(current, 0, -1, PERFEV_CONTROL_DISABLE, 0) != -ECHILD ||
                  perfev_close(current));
        }
        reap((child){pid, -1});
    }
    stop_faulting();
    check_end(fds);
}
