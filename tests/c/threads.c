// Consumers, stops and closes, from every side.
#include "check.h"
#include <sys/time.h>

static perfev_monitor *monitor;
static atomic_int inside, calls;

static void open_with_records(uint64_t queue, int records) {
    monitor = OPEN("faults:u", .period = 1, .queue_bytes = queue);
    OK(perfev_enable(monitor));
    fault(records);
    OK(perfev_disable(monitor));
}

static int stop_each_time(void *seen, const perfev_record *record) {
    return !tally_record(seen, record);
}

TEST(a_stop_from_the_callback_leaves_the_rest) {
    for (uint64_t queue = 0; queue <= 1 << 20; queue += 1 << 20) {
        open_with_records(queue, 300);
        tally seen = {0};
        for (uint64_t i = 1; i <= 100; i++)
            CHECK(perfev_drain(monitor, -1, stop_each_time, &seen) == -ECANCELED && seen.samples == i);
        OK(perfev_subscribe(monitor, stop_each_time, &seen));
        CHECK(perfev_wait(monitor, -1) == 1 && seen.samples == 101);
        EQUAL(perfev_drain(monitor, 0, tally_record, &seen), -EBUSY);
        OK(perfev_unsubscribe(monitor));
        drain_all(monitor, tally_record, &seen);
        CHECK(seen.samples == total_of(monitor, 0).value && !seen.steps_back);
    }
}

static void on_alarm(int signal) {
    (void)signal;
    perfev_interrupt(monitor);
}

static void *interrupt_later(void *unused) {
    usleep(20000);
    OK(perfev_interrupt(monitor));
    return unused;
}

TEST(an_interrupt_ends_one_blocking_call_from_a_thread_or_a_signal_handler) {
    monitor = OPEN("cs:u", .period = 1);
    OK(perfev_interrupt(monitor));
    EQUAL(perfev_drain(monitor, 0, tally_record, NULL), 0);
    FAILS(perfev_wait(monitor, -1), INTERRUPTED, "perfev_interrupt");
    EQUAL(perfev_drain(monitor, 10, tally_record, NULL), 0);
    signal(SIGUSR1, on_alarm);
    for (int i = 0; i < 4; i++) {
        pthread_t other;
        pid_t parent = getpid();
        if (i < 2) CHECK(!pthread_create(&other, NULL, interrupt_later, NULL) && !pthread_detach(other));
        if (i >= 2 && !fork()) usleep(20000), kill(parent, SIGUSR1), _exit(0);
        EQUAL(i % 2 ? perfev_wait(monitor, -1) : perfev_drain(monitor, -1, tally_record, NULL), -EINTR);
    }
}

static void ignore(int signal) {
    (void)signal;
}

static void fault_20000(void) {
    fault(20000);
}

TEST(a_storm_of_signals_loses_nothing) {
    child target = fork_held(fault_20000);
    sigaction(SIGALRM, &(struct sigaction){.sa_handler = ignore}, NULL);
    int every_us = getenv("PERFEV_GUEST") ? 2000 : 100;
    setitimer(ITIMER_REAL, &(struct itimerval){{0, every_us}, {0, every_us}}, NULL);
    monitor = OPEN("faults:u", .period = 1, .ring_bytes = 2 << 20, ON_PID(target.pid));
    OK(perfev_enable(monitor));
    uint64_t started = now_ms();
    CHECK(perfev_wait(monitor, 50) == 0 && now_ms() >= started + 50);
    release(target);
    tally seen = {0};
    drain_to_end(monitor, tally_record, &seen);
    EQUAL(seen.samples, total_of(monitor, 0).value);
}

static int call_everything(void *closes, const perfev_record *record) {
    (void)record;
    CHECK(!perfev_enable(monitor) && !perfev_disable(monitor) && !perfev_flush(monitor) &&
          !perfev_reset(monitor) && stats_of(monitor).n_fds);
    EQUAL(perfev_drain(monitor, 0, tally_record, NULL), -EDEADLK);
    EQUAL(perfev_subscribe(monitor, tally_record, NULL), -EDEADLK);
    EQUAL(perfev_unsubscribe(monitor), -EDEADLK);
    if (closes) OK(perfev_close(monitor));
    return ++calls && !closes;
}

TEST(a_callback_may_control_and_close_its_monitor) {
    int fds = count_fds(), threads = count_threads();
    for (uint64_t queue = 0; queue <= 1 << 20; queue += 1 << 20) {
        calls = 0;
        open_with_records(queue, 10);
        EQUAL(perfev_drain(monitor, 0, call_everything, NULL), -ECANCELED);
        EQUAL(perfev_drain(monitor, 0, call_everything, "closes"), -EBADF);
        CHECK(calls == 2 && count_fds() == fds);
        open_with_records(queue, 10);
        OK(perfev_subscribe(monitor, call_everything, "closes"));
        while (calls < 3 || count_threads() > threads) usleep(1000);
        CHECK(calls == 3 && count_fds() == fds && !count_ring_mappings());
    }
}

static int linger(void *context, const perfev_record *record) {
    (void)context, (void)record;
    inside = 1;
    usleep(30000);
    inside = 0;
    return !++calls;
}

static void *drain_until_closed(void *unused) {
    int drained;
    while ((drained = perfev_drain(monitor, -1, linger, NULL)) >= 0) {
    }
    EQUAL(drained, -EBADF);
    return unused;
}

static void *wait_until_closed(void *unused) {
    EQUAL(perfev_wait(monitor, -1), -EBADF);
    return unused;
}

TEST(a_close_waits_for_the_callback_and_wakes_the_blocked) {
    for (int round = 0; round < 3; round++) {
        open_with_records(0, round == 2 ? 0 : 100);
        pthread_t others[3];
        for (int i = 0; i < 2 && round != 1; i++)
            CHECK(!pthread_create(&others[i], NULL, wait_until_closed, NULL));
        CHECK(round == 1 ? !perfev_subscribe(monitor, linger, NULL)
                         : !pthread_create(&others[2], NULL, drain_until_closed, NULL));
        round == 2 ? (void)usleep(200000) : ({
            while (!inside) usleep(100);
        });
        OK(perfev_close(monitor));
        int so_far = calls;
        CHECK(!inside);
        for (int i = 0; i < 3 && round != 1; i++) pthread_join(others[i], NULL);
        EQUAL(calls, so_far);
    }
}

static int ignore_record(void *context, const perfev_record *record) {
    return (void)context, (void)record, 0;
}

static void *call_until_closed(void *seed) {
    for (int result = 0, turn = (int)(intptr_t)seed; result != -EBADF; turn++) {
        switch (turn % 12) {
        case 0: result = perfev_enable(monitor); break;
        case 1:
            result = perfev_read(monitor, PERFEV_BY_CPU | PERFEV_AND_RESET, (perfev_count[4]){0}, 4);
            break;
        case 2: result = perfev_drain(monitor, 1, ignore_record, NULL); break;
        case 3: result = perfev_interrupt(monitor); break;
        case 4: result = perfev_subscribe(monitor, ignore_record, NULL); break;
        case 5: result = perfev_flush(monitor); break;
        case 6: result = perfev_wait(monitor, 1); break;
        case 7: result = perfev_unsubscribe(monitor); break;
        case 8: result = perfev_poll_fd(monitor); break;
        case 9: result = perfev_events_count(perfev_get_events(monitor)); break;
        case 10: result = perfev_get_stats(monitor, &(perfev_stats){.size = sizeof(perfev_stats)}); break;
        default: result = perfev_disable(monitor);
        }
        CHECK(result >= 0 || result == -EBADF || result == -EBUSY || result == -EINTR);
    }
    return NULL;
}

TEST(a_close_may_race_with_every_call) {
    int fds = count_fds(), threads = count_threads();
    for (int round = 0; round < (getenv("PERFEV_GUEST") ? 30 : 500); round++) {
        monitor = OPEN("faults:u", .period = 1, .ring_bytes = 1, .queue_bytes = round % 2 << 20,
                       .flags = PERFEV_INHERIT);
        pthread_t callers[3];
        for (intptr_t i = 0; i < 3; i++)
            CHECK(!pthread_create(&callers[i], NULL, call_until_closed, (void *)(round + 5 * i)));
        usleep(round % 50 * 40);
        OK(perfev_close(monitor));
        for (int i = 0; i < 3; i++) pthread_join(callers[i], NULL);
    }
    for (int patience = 0; count_threads() > threads || count_fds() > fds; usleep(1000))
        CHECK(patience++ < 10000);
    EQUAL(count_ring_mappings(), 0);
}

TEST(subscribing_and_unsubscribing_never_hangs_or_loses) {
    monitor = OPEN("faults:u", .period = 1, .queue_bytes = 64 << 20, .latency_ms = 1);
    tally seen = {0};
    OK(perfev_enable(monitor));
    int rounds = getenv("PERFEV_GUEST") ? 300 : getenv("PERFEV_SANITIZER") ? 3000 : 100000;
    for (int round = 0; round < rounds; round++) {
        CHECK(!perfev_subscribe(monitor, tally_record, &seen));
        if (round % 10 == 0) fault(1);
        CHECK(!perfev_unsubscribe(monitor));
    }
    OK(perfev_disable(monitor));
    drain_all(monitor, tally_record, &seen);
    EQUAL(seen.samples + seen.lost, total_of(monitor, 0).value);
}

static int check_own_thread(void *context, const perfev_record *record) {
    sigset_t blocked;
    char name[16] = "";
    pthread_sigmask(SIG_BLOCK, NULL, &blocked);
    CHECK(sigismember(&blocked, SIGINT) && sigismember(&blocked, SIGCHLD) &&
          !sigismember(&blocked, SIGSEGV) && !sigismember(&blocked, SIGSYS));
    CHECK(read(open("/proc/thread-self/comm", O_RDONLY), name, sizeof name - 1) > 0 &&
          !strcmp(name, "perfev-drain\n"));
    EQUAL(perfev_wait(monitor, -1), -EDEADLK);
    return (void)context, (void)record, 1;
}

TEST(library_threads_are_named_block_signals_and_exist_only_on_request) {
    int threads = count_threads();
    open_with_records(0, 1);
    EQUAL(count_threads(), threads);
    CHECK(!perfev_subscribe(monitor, check_own_thread, NULL) && perfev_wait(monitor, -1) == 1);
}

TEST(an_idle_queue_takes_no_memory) {
    need_no_sanitizer();
    long before = resident_kib();
    monitor = OPEN("cpu-clock:u", .freq = 99, .queue_bytes = 256 << 20);
    CHECK(!perfev_enable(monitor) && !perfev_subscribe(monitor, ignore_record, NULL));
    usleep(200000);
    perfev_stats stats = stats_of(monitor);
    CHECK(resident_kib() - before <
          (long)(stats.n_rings * stats.ring_bytes / 1024) + 8192); // and it exits with this one open
}

// Counts samples up to the end of a flush.
typedef struct {
    atomic_int samples, at_mark;
    sem_t marked;
} flush_watch;

static int watch_flush(void *context, const perfev_record *record) {
    flush_watch *watch = context;
    watch->samples += record->type == PERFEV_RECORD_SAMPLE;
    if (record->type != PERFEV_RECORD_FINISHED_ROUND) return 0;
    watch->at_mark = watch->samples;
    return sem_post(&watch->marked);
}

TEST(a_subscriber_learns_when_a_flush_is_through) {
    for (int has_queue = 0; has_queue <= 1; has_queue++) {
        perfev_monitor *monitor =
            OPEN(watch_spec(0, "/period=1/"), .flags = PERFEV_MARK_FLUSH, .latency_ms = 60000,
                 .queue_bytes = has_queue << 20, .hold_ms = has_queue * 60000);
        flush_watch watch = {0};
        OK(sem_init(&watch.marked, 0, 0));
        OK(perfev_subscribe(monitor, watch_flush, &watch));
        OK(perfev_enable(monitor));
        // The last flush has nothing to release.
        for (int round = 1; round <= 3; round++) {
            write_watched(0, round < 3 ? 500 : 0);
            OK(perfev_flush(monitor));
            OK(sem_wait(&watch.marked));
            EQUAL(watch.at_mark, round < 3 ? 500 * round : 1000);
        }
        OK(perfev_unsubscribe(monitor));
        EQUAL(stats_of(monitor).records, 1000);
        OK(perfev_close(monitor));
    }
}
