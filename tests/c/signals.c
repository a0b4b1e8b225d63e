// A signal at each overflow, and what its handler may do.
#include "check.h"

// It queues, so no two merge.
#define SIGNAL (SIGRTMIN + 4)
#define SIGNALLED(more) .flags = PERFEV_RING_PER_THREAD | (more), .signal = SIGNAL

static perfev_monitor *monitor;
static volatile bool takes;
static volatile int rearms, taken, wrong;

// The signals of each thread that has had any.
static volatile struct { int tid, count, fd; } received[8];

static size_t row_of(int tid) {
    size_t row = 0;
    while (received[row].tid && received[row].tid != tid) row++;
    received[row].tid = tid;
    return row;
}

static int signals_of(int tid) {
    return received[row_of(tid)].count;
}

// At a period of 10. On arm64 a watchpoint fires before the write, so one that a handler interrupts counts
// again.
static int signals_for(int writes) {
#ifdef __aarch64__
    return (writes - 1) / 9;
#else
    return writes / 10;
#endif
}

static void on_overflow(int number, siginfo_t *info, void *context) {
    (void)number;
    (void)context;
    size_t row = row_of(own_tid());
    received[row].count++;
    received[row].fd = info->si_fd;
    uint64_t buffer[256];
    perfev_record record = {.size = sizeof record};
    while (takes && perfev_take(monitor, &record, buffer, sizeof buffer) == 1) {
        taken++;
        wrong += record.tid != own_tid() || record.period != 10;
    }
    if (rearms > 0) {
        rearms--;
        wrong += perfev_control(monitor, 0, 0, PERFEV_CONTROL_SHOTS, 1) != 0;
    }
}

static void handle_signals(void) {
    need_no_sanitizer(); // ThreadSanitizer puts signals off, and merges them
    CHECK(!sigaction(SIGNAL, &(struct sigaction){.sa_sigaction = on_overflow, .sa_flags = SA_SIGINFO}, NULL));
}

TEST(a_signal_goes_to_the_thread_that_overflowed_until_it_is_removed) {
    worker a, b, bystander;
    handle_signals();
    start_worker(&a);
    start_worker(&b);
    start_worker(&bystander);
    monitor = OPEN(watch_spec(0, "/period=10/"), SIGNALLED(0), ON_PID(a.tid));
    CHECK(!perfev_enable(monitor) && !perfev_add_target(monitor, b.tid));
    run_worker(&a, 300);
    run_worker(&b, 500);
    run_worker(&bystander, 100);
    CHECK(signals_of(a.tid) == signals_for(300) && signals_of(b.tid) == signals_for(500) &&
          !signals_of(bystander.tid) && !signals_of(own_tid()));
    perfev_descriptor fds[2];
    EQUAL(perfev_get_descriptors(monitor, fds, 2), 2);
    for (int i = 0; i < 2; i++) EQUAL(received[row_of(fds[i].tid)].fd, fds[i].fd);
    OK(perfev_remove_target(monitor, b.tid));
    run_worker(&b, 500);
    OK(perfev_disable(monitor));
    tally seen = {0};
    drain_all(monitor, tally_record, &seen);
    CHECK(signals_of(b.tid) == signals_for(500) && !seen.steps_back);
    EQUAL(seen.samples, signals_for(300) + signals_for(500));
    end_worker(&a), end_worker(&b), end_worker(&bystander);
}

TEST(a_signal_needs_no_ring_but_a_rate_and_no_inheritance) {
    handle_signals();
    monitor = OPEN(watch_spec(0, "/period=10/"), SIGNALLED(PERFEV_NO_RING));
    OK(perfev_enable(monitor));
    write_watched(0, 200);
    CHECK(signals_of(own_tid()) == signals_for(200) && count_ring_mappings() == 0);
    OPEN_FAILS("cs:u", OPTS(SIGNALLED(0)), RATE, "no event has a rate");
    OPEN_FAILS("cs/period=1/u", OPTS(SIGNALLED(PERFEV_INHERIT)), ARGUMENT, "perfev_add_target");
    OPEN_FAILS("cs/period=1/u", OPTS(.signal = SIGNAL), ARGUMENT, "PERFEV_RING_PER_THREAD");
}

TEST(shots_run_out_and_more_start_the_event_again) {
    const char *specs[] = {"faults/period=10/u", watch_spec(0, "/period=10/")};
    handle_signals();
    for (size_t i = 0; i < LENGTH(specs); i++) {
        monitor = OPEN(specs[i], SIGNALLED(0));
        int before = signals_of(own_tid());
        for (int shots = 5, expected = 5; shots > 0; shots -= 2, expected += shots) {
            OK(perfev_control(monitor, 0, 0, PERFEV_CONTROL_SHOTS, shots));
            fault(200);
            write_watched(0, 200);
            EQUAL(signals_of(own_tid()) - before, expected);
            EQUAL(total_of(monitor, 0).value, 10 * expected);
        }
        OK(perfev_enable(monitor));
        fault(200);
        write_watched(0, 200);
        BETWEEN(signals_of(own_tid()) - before, 9 + 20, 9 + 22);
        OK(perfev_close(monitor));
    }
}

TEST(a_handler_takes_each_sample_and_rearms) {
    handle_signals();
    takes = true;
    rearms = 99;
    monitor = OPEN("faults/period=10/u", SIGNALLED(0), .ring_bytes = 4096);
    OK(perfev_control(monitor, 0, 0, PERFEV_CONTROL_SHOTS, 1));
    fault(2000);
    OK(perfev_disable(monitor));
    tally seen = {0};
    drain_all(monitor, tally_record, &seen);
    CHECK(signals_of(own_tid()) == 100 && taken == 100 && !wrong && total_of(monitor, 0).value == 1000);
    CHECK(seen.samples == 0 && stats_of(monitor).samples == 100);
}

static bool is_within(const void *pointer, const void *buffer, size_t len) {
    return (uintptr_t)pointer >= (uintptr_t)buffer && (uintptr_t)pointer < (uintptr_t)buffer + len;
}

TEST(a_taken_record_lies_in_the_buffer_and_one_that_does_not_fit_stays) {
    uint64_t buffer[512];
    perfev_record record = {.size = sizeof record};
    monitor = OPEN(watch_spec(0, "/period=1/"), .flags = PERFEV_RING_PER_THREAD | PERFEV_TASKS,
                   .sample = PERFEV_SAMPLE_CALLCHAIN | PERFEV_SAMPLE_READ);
    OK(perfev_enable(monitor));
    write_watched(0, 1);
    CHECK(!pthread_setname_np(pthread_self(), "renamed"));
    errno = 77;
    CHECK(perfev_take(monitor, &record, buffer, 16) == -ENOBUFS && errno == 77);
    EQUAL(perfev_take(monitor, &record, buffer, sizeof buffer), 1);
    CHECK(record.type == PERFEV_RECORD_SAMPLE && record.n_callchain > 1 && record.counts[0].raw == 1);
    CHECK(is_within(record.callchain, buffer, sizeof buffer) &&
          is_within(record.counts, buffer, sizeof buffer));
    EQUAL(perfev_take(monitor, &record, buffer, sizeof buffer), 1);
    const perfev_comm *comm = record.body;
    CHECK(record.type == PERFEV_RECORD_COMM && is_within(comm, buffer, sizeof buffer) &&
          !strcmp(comm->name, "renamed"));
    EQUAL(perfev_take(monitor, &record, buffer, sizeof buffer), 0);
    EQUAL(perfev_take(OPEN("cs/period=1/u"), &record, buffer, sizeof buffer), -EINVAL);
}

TEST(what_is_taken_drained_and_lost_adds_up) {
    uint64_t buffer[64];
    perfev_record record = {.size = sizeof record};
    tally seen = {0};
    monitor = OPEN(watch_spec(0, "/period=1/"), .flags = PERFEV_RING_PER_THREAD, .ring_bytes = 4096);
    OK(perfev_enable(monitor));
    for (int round = 0; round < 6; round++) {
        write_watched(0, 1000);
        if (round == 2) OK(perfev_drain(monitor, 0, tally_record, &seen));
        for (int left = 50; left > 0 && perfev_take(monitor, &record, buffer, sizeof buffer) == 1; left--)
            tally_record(&seen, &record);
    }
    OK(perfev_disable(monitor));
    drain_all(monitor, tally_record, &seen);
    perfev_stats stats = stats_of(monitor);
    CHECK(seen.lost > 0 && stats.samples == seen.samples && stats.lost_kernel == seen.lost);
    if (!(stats.flags & PERFEV_STATS_FINAL_LOSS_UNKNOWN)) EQUAL(seen.samples + seen.lost, 6000);
}

static void do_nothing(void) {}

TEST(a_close_ends_the_signals_though_a_child_has_the_descriptor) {
    handle_signals();
    monitor = OPEN(watch_spec(0, "/period=10/"), SIGNALLED(0));
    OK(perfev_control(monitor, 0, 0, PERFEV_CONTROL_ENABLE, 0));
    write_watched(0, 100);
    child holder = fork_held(do_nothing);
    OK(perfev_close(monitor));
    write_watched(0, 100);
    CHECK(signals_of(own_tid()) == signals_for(100) &&
          perfev_control(monitor, 0, 0, PERFEV_CONTROL_SHOTS, 1) == -EBADF);
    release(holder);
    reap(holder);
}
