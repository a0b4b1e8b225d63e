// The host process is left alone: nothing leaks, and a fork is safe.
#include "check.h"

TEST(no_descriptor_or_mapping_is_left_after_a_close_or_a_failed_open) {
    int fds = count_fds();
    for (int fd = 0; fd < 1024; fd++) fcntl(fd, F_SETFD, FD_CLOEXEC);
    perfev_monitor *m = OPEN("{faults,cs}:u,cpu-clock:u", .scope = PERFEV_SCOPE_PROCESS, .freq = 99,
                             .flags = PERFEV_SYNTHESIZE, .queue_bytes = 1 << 20);
    CHECK(!perfev_enable(m) && perfev_poll_fd(m) >= 0 && !perfev_wait(m, 1) &&
          !perfev_subscribe(m, tally_record, &(tally){0}));
    CHECK(count_ring_mappings() > 0 && count_fds() > fds);
    for (int fd = 0; fd < 1024; fd++) CHECK(fcntl(fd, F_GETFD) & FD_CLOEXEC);
    const perfev_events *events = perfev_get_events(m);
    EQUAL(perfev_events_close((perfev_events *)events), -EPERM);
    OK(perfev_close(m));
    EQUAL(perfev_events_count(events), -EBADF);
    OPEN_FAILS("faults:u,cs:u,software/config=999/u", OPTS(.period = 1), ABSENT_EVENT,
               "does not have this event");
    CHECK(count_fds() == fds && !count_ring_mappings());
}

TEST(every_limit_on_descriptors_gives_an_error_and_leaks_nothing) {
    struct rlimit original;
    getrlimit(RLIMIT_NOFILE, &original);
    int fds = count_fds(), opened = -1;
    for (rlim_t limit = fds; opened < 0; limit++) {
        perfev_monitor *m;
        CHECK(!setrlimit(RLIMIT_NOFILE, &(struct rlimit){limit, original.rlim_max}));
        opened = perfev_open("{faults,cs}:u", OPTS(.period = 1, .queue_bytes = 1 << 20), &m);
        CHECK(opened == 0 ||
              (opened == -EMFILE && perfev_last_error()->reason == PERFEV_REASON_FD_LIMIT && !m));
        CHECK(!perfev_close(m) && !setrlimit(RLIMIT_NOFILE, &original) && count_fds() == fds &&
              !count_ring_mappings());
    }
}

TEST(a_forked_child_cannot_disturb_its_parent) {
    int fds = count_fds();
    // A process, because a main thread is watched through procfs, and a fork can catch that file open.
    perfev_monitor *m = OPEN("faults:u", .scope = PERFEV_SCOPE_PROCESS, .flags = PERFEV_NO_INHERIT,
                             .period = 1, .queue_bytes = 1 << 20);
    tally seen = {0};
    CHECK(!perfev_wait(m, 1) && !perfev_enable(m) && !perfev_subscribe(m, tally_record, &seen));
    for (int round = 0; round < 20; round++) {
        pid_t pid = fork();
        if (!pid) {
            FAILS(perfev_disable(m), FORKED, "forked");
            CHECK(perfev_drain(m, 0, tally_record, NULL) == -ECHILD && perfev_interrupt(m) == -ECHILD);
            char *own = fresh_pages(129); // it may land where a ring was
            CHECK(!perfev_close(m) && perfev_close(m) == -EBADF && count_fds() == fds);
            touch(own, 129);
            perfev_monitor *fresh = OPEN("faults:u");
            CHECK(!perfev_enable(fresh) && (fault(10), total_of(fresh, 0).value >= 10));
            _exit(0);
        }
        reap((child){pid, -1});
    }
    uint64_t before = total_of(m, 0).value;
    fault(100);
    CHECK(total_of(m, 0).value >= before + 100);
    OK(perfev_close(m));
}

static void fault_for_ever(void) {
    for (;;) fault(100);
}

TEST(a_target_may_be_killed_at_any_moment) {
    for (int round = 0; round < 40; round++) {
        child target = fork_held(fault_for_ever);
        release(target);
        if (!fork()) usleep(round * 100), kill(target.pid, SIGKILL), _exit(0);
        perfev_monitor *m;
        int opened = perfev_open(
            "{faults,minor-faults}:u",
            OPTS(.scope = PERFEV_SCOPE_PROCESS, .period = 1, .flags = PERFEV_SYNTHESIZE, ON_PID(target.pid)),
            &m);
        CHECK(opened == 0 || opened == -ESRCH);
        if (opened == 0) OK(perfev_enable(m)), drain_to_end(m, tally_record, &(tally){0});
        OK(perfev_close(m));
        while (wait(NULL) > 0) {
        }
    }
}

static void *fail_elsewhere(void *unused) {
    EQUAL(perfev_last_error()->reason, PERFEV_REASON_NONE);
    FAILS(perfev_enable(NULL), HANDLE, "perfev_monitor");
    return unused;
}

TEST(an_error_belongs_to_its_thread_and_outlasts_successes) {
    OPEN_FAILS("nonesuch", NULL, UNKNOWN_EVENT, "nonesuch");
    pthread_t other;
    CHECK(!pthread_create(&other, NULL, fail_elsewhere, NULL) && !pthread_join(other, NULL) &&
          !perfev_close(OPEN("cs:u")));
    CHECK(perfev_last_error()->reason == PERFEV_REASON_UNKNOWN_EVENT && perfev_version() == PERFEV_VERSION);
}

TEST(a_closed_handle_stays_closed_through_65536_reuses_of_its_slot) {
    perfev_events *first, *later;
    CHECK(!perfev_events_new(NULL, &first) && !perfev_events_close(first));
    for (int i = 0; i < 65536; i++)
        CHECK(!perfev_events_new(NULL, &later) && later != first && !perfev_events_close(later));
    EQUAL(perfev_events_count(first), -EBADF);
}

static void *fault_and_churn(void *unused) {
    for (;;) perfev_close(OPEN("faults:u", .period = 1, .ring_bytes = 1, .queue_bytes = 1 << 20));
    return unused;
}

TEST(a_process_may_fork_and_exit_while_its_threads_use_monitors) {
    need_no_sanitizer(); // their allocators are not safe in the child of a threaded fork
    for (int round = 0; round < 20; round++) {
        pid_t host = fork();
        if (host) {
            reap((child){host, -1});
            continue;
        }
        static tally seen;
        perfev_monitor *m = OPEN("faults:u", .period = 1, .queue_bytes = 1 << 20, .latency_ms = 1);
        CHECK(!perfev_subscribe(m, tally_record, &seen) && !perfev_enable(m));
        CHECK(!pthread_create(&(pthread_t){0}, NULL, fault_and_churn, NULL));
        fault(50 * round);
        pid_t forked = fork();
        if (!forked) _exit(perfev_close(m) || perfev_close(OPEN("faults:u", .period = 1)));
        reap((child){forked, -1});
        exit(0);
    }
}
