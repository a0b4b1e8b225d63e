// Each failure has its own reason, and a message that a newcomer can act on.
#include "check.h"
#include <linux/capability.h>
#include <sys/mount.h>
#include <sys/prctl.h>

static bool has_pmu(void) {
    perfev_limits limits = {.size = sizeof limits};
    OK(perfev_get_limits(NULL, &limits));
    return limits.flags & PERFEV_LIMITS_CORE_PMU;
}

TEST(a_misspelt_event_is_pointed_at) {
    OPEN_FAILS("cs:u, page-fautls:u", NULL, UNKNOWN_EVENT, "did you mean 'page-faults'?");
    CHECK(perfev_last_error()->offset == 6 && perfev_last_error()->length == 11 &&
          perfev_last_error()->event == 1);
    OPEN_FAILS("page-fautls", OPTS(.flags = PERFEV_PARTIAL | PERFEV_FALLBACK), UNKNOWN_EVENT, "page-faults");
    OPEN_FAILS("{cs,faults", NULL, SYNTAX, "'}'");
    OK(perfev_close(OPEN("  Page-Faults:u , TASK-CLOCK:u\r\n")));
}

TEST(a_missing_pmu_says_so_and_is_only_passed_over_on_request) {
    if (has_pmu()) skip("no-pmu", "this machine has a PMU");
    OPEN_FAILS("cs:u,cycles:u", NULL, NO_PMU, "software events");
    EQUAL(perfev_last_error()->event, 1);
    OPEN_FAILS("cycles:u", OPTS(.flags = PERFEV_PARTIAL), NO_PMU, "no hardware PMU");
    OPEN_FAILS("memory-loads:u", NULL, NO_PMU, "minor-faults");
    perfev_monitor *m = OPEN("{instructions,page-faults}:u,cpu/event=1/", .flags = PERFEV_PARTIAL);
    OK(perfev_enable(m));
    fault(10);
    CHECK(total_of(m, 0).status == PERFEV_COUNT_NOT_OPENED &&
          total_of(m, 2).status == PERFEV_COUNT_NOT_OPENED && total_of(m, 1).value >= 10);
    CHECK(event_of(m, 0)->flags & PERFEV_EVENT_NOT_OPENED &&
          event_of(m, 0)->error->reason == PERFEV_REASON_NO_PMU);
    m = OPEN("cycles:u", .flags = PERFEV_FALLBACK, .freq = 1000);
    CHECK(event_of(m, 0)->flags & PERFEV_EVENT_SUBSTITUTED && strstr(event_of(m, 0)->note, "task-clock"));
    OK(perfev_enable(m));
    spin_ms(30);
    OK(perfev_disable(m));
    CHECK(perfev_drain(m, 0, tally_record, &(tally){0}) > 10);
    if (geteuid() == 0) become_user();
    OPEN_FAILS("cycles", NULL, NO_PMU, "no hardware PMU"); // no right would help
}

TEST(an_ordinary_user_is_told_which_right_is_missing) {
    become_user();
    OPEN_FAILS("page-faults", NULL, PERMISSION, "add :u");
    CHECK(error_says("kernel.perf_event_paranoid is 2") && perfev_last_error()->code == -EACCES);
    OPEN_FAILS("context-switches", NULL, PERMISSION, "PERFEV_SWITCHES");
    OPEN_FAILS("cpu-clock:u", OPTS(.scope = PERFEV_SCOPE_SYSTEM, .flags = PERFEV_FALLBACK), PERMISSION,
               "perf_event_paranoid=0");
    CHECK(perfev_last_error()->cpu >= 0);
    OPEN_FAILS("page-faults:u", OPTS(ON_PID(1)), PERMISSION, "another user's");
    EQUAL(perfev_last_error()->tid, 1);
    OPEN_FAILS("page-faults:u", OPTS(.period = 1, .sample = PERFEV_SAMPLE_PHYS_ADDR), PERMISSION,
               "physical addresses");
    perfev_monitor *m =
        OPEN("page-faults,cs:u", .flags = PERFEV_FALLBACK, .period = 1, .sample = PERFEV_SAMPLE_CALLCHAIN);
    CHECK(event_of(m, 0)->flags & PERFEV_EVENT_USER_ONLY &&
          !(event_of(m, 1)->flags & PERFEV_EVENT_COMPROMISES));
}

static void become_user_with_cap_perfmon(void) {
    enum { PERFMON = 38 };
    struct __user_cap_data_struct sets[2] = {{0}, {1u << (PERFMON - 32), 1u << (PERFMON - 32), 0}};
    CHECK(!prctl(PR_SET_KEEPCAPS, 1) && !setuid(65534));
    OK(syscall(SYS_capset, &(struct __user_cap_header_struct){_LINUX_CAPABILITY_VERSION_3, 0}, sets));
}

TEST(cap_perfmon_is_enough_for_the_whole_system) {
    need_root();
    become_user_with_cap_perfmon();
    OK(perfev_close(OPEN("cpu-clock", .scope = PERFEV_SCOPE_SYSTEM)));
}

static void try_level(int level, bool with_cap_perfmon) {
    char text[8];
    snprintf(text, sizeof text, "%d", level);
    write_file("/proc/sys/kernel/perf_event_paranoid", text);
    perfev_events *tracepoint;
    CHECK(!perfev_events_new(NULL, &tracepoint) && !perfev_events_add(tracepoint, "sched:sched_switch"));
    with_cap_perfmon ? become_user_with_cap_perfmon() : CHECK(!setuid(65534));
    perfev_monitor *m;
    int with_payload = perfev_open_events(
        tracepoint, OPTS(.scope = PERFEV_SCOPE_SYSTEM, .period = 1, .sample = PERFEV_SAMPLE_RAW), &m);
    if (level == -1) OK(with_payload);
    if (level == 0) FAILS(with_payload, PERMISSION, "perf_event_paranoid=-1");
    if (level == 1) FAILS(with_payload, PERMISSION, "is 1, which forbids measuring a whole CPU");
    if (level == 1) OK(perfev_open("page-faults", NULL, &m));
    if (level == 2) OPEN_FAILS("page-faults", NULL, PERMISSION, "is 2, which forbids measuring the kernel");
    if (level == 3) OPEN_FAILS("page-faults:u", NULL, PERMISSION, "is 3, which forbids all perf events");
    if (level == 3) CHECK(error_says("CAP_SYS_ADMIN"));
}

TEST(each_paranoid_level_gives_its_own_message) {
    need_guest(false);
    int failures = 0;
    for (int round = -1, status; round <= 4; round++, failures += status != 0) {
        if (!fork()) try_level(round < 3 ? round : 3, round == 4), _exit(0);
        wait(&status);
    }
    write_file("/proc/sys/kernel/perf_event_paranoid", "2");
    EQUAL(failures, 0);
}

TEST(the_descriptor_limit_says_how_many_are_needed_and_allowed) {
    start_threads(99, 0);
    int before = count_fds();
    CHECK(!setrlimit(RLIMIT_NOFILE, &(struct rlimit){64, 64}));
    OPEN_FAILS("{cs,faults}:u,task-clock:u", OPTS(.scope = PERFEV_SCOPE_PROCESS, .flags = PERFEV_PARTIAL),
               FD_LIMIT, "need 300 file descriptors");
    CHECK(error_says("allowed 64") && count_fds() == before);
}

TEST(tracefs_unmounted_forbidden_and_misspelt_are_three_errors) {
    need_tracefs();
    OPEN_FAILS("sched:sched_swich", NULL, UNKNOWN_EVENT, "did you mean 'sched_switch'?");
    OPEN_FAILS("shed:sched_switch", NULL, UNKNOWN_EVENT, "did you mean 'sched'?");
    perfev_events *events;
    CHECK(!perfev_events_new(NULL, &events) && !perfev_events_add(events, "sched:sched_switch"));
    char by_number[32];
    snprintf(by_number, sizeof by_number, "tracepoint/config=%d/",
             (int)perfev_events_get(events, 0)->parts[0]->attr->config);
    CHECK(!unshare(CLONE_NEWNS) && !mount(NULL, "/", NULL, MS_REC | MS_PRIVATE, NULL) &&
          !mount("none", "/sys/kernel", "tmpfs", 0, "mode=700"));
    OPEN_FAILS("sched:sched_switch", NULL, NO_TRACEFS, "mount -t tracefs");
    OK(perfev_close(OPEN(by_number)));
    CHECK(!setuid(65534));
    OPEN_FAILS("sched:sched_switch", NULL, TRACEFS_PERMISSION, "may not read");
}

TEST(a_rate_or_a_field_that_cannot_work_is_named) {
    OPEN_FAILS("cpu-clock:u", OPTS(.freq = 100000000), RATE, "perf_event_max_sample_rate");
    CHECK(event_of(OPEN("cpu-clock:u", .freq = 100000000, .flags = PERFEV_FALLBACK), 0)->flags &
          PERFEV_EVENT_RATE_LOWERED);
    OPEN_FAILS("cpu-clock:u", OPTS(.period = 1000), RATE, "10000 ns");
    OPEN_FAILS("cpu-clock:u", OPTS(.freq = 99, .sample = PERFEV_SAMPLE_BRANCH_STACK), UNSUPPORTED,
               "branch stacks");
    OPEN_FAILS("cpu-clock:u", OPTS(.freq = 99, .regs_user = 1ull << 62), UNSUPPORTED, "register mask");
    OPEN_FAILS("cpu-clock:u", OPTS(.freq = 99, .sample = PERFEV_SAMPLE_CALLCHAIN, .max_frames = 60000),
               UNSUPPORTED, "perf_event_max_stack");
    OPEN_FAILS("{cs:u,faults:uD}", NULL, GROUP, "leader");
    OPEN_FAILS("tick-1s", NULL, TARGET, "PERFEV_SCOPE_SYSTEM");
    perfev_monitor *m;
    if (perfev_open("faults:u", OPTS(.period = 1, .sample = PERFEV_SAMPLE_DATA_PAGE_SIZE), &m) < 0)
        CHECK(perfev_last_error()->reason == PERFEV_REASON_OLD_KERNEL && error_says("data page size"));
}

TEST(a_default_ring_shrinks_to_the_locked_memory_limit_and_a_chosen_one_fails) {
    become_user();
    CHECK(!setrlimit(RLIMIT_MEMLOCK, &(struct rlimit){65536, 65536}));
    OPEN_FAILS("cpu-clock:u", OPTS(.freq = 99, .ring_bytes = 4 << 20), LOCK_LIMIT, "perf_event_mlock_kb");
    CHECK(error_says("RLIMIT_MEMLOCK adds 64 KiB") && count_ring_mappings() == 0);
    perfev_stats stats = stats_of(OPEN("cpu-clock:u", .freq = 99, .stack_bytes = 65528));
    CHECK(stats.flags & PERFEV_STATS_RING_SHRUNK);
    BETWEEN(stats.ring_bytes, 128 << 10, 512 << 10);
}

TEST(options_that_would_silently_do_something_else_are_refused) {
    OPEN_FAILS("cs:u", OPTS(.pids = (int32_t[]){1}), ARGUMENT, "n_pids");
    OPEN_FAILS("cs:u", OPTS(.sample = PERFEV_SAMPLE_CALLCHAIN), RATE, "no event samples");
    OPEN_FAILS("cs:u", OPTS(.period = 1, .clock = CLOCK_MONOTONIC), ARGUMENT, "clockid_t");
    OPEN_FAILS("cs:u", OPTS(.period = 1, .stack_bytes = 65528, .sample = PERFEV_SAMPLE_REGS_INTR), RING_SIZE,
               "bytes of stack");
}

TEST(a_clock_that_only_counts_gives_up_nothing_to_an_ordinary_user) {
    become_user();
    perfev_monitor *m = OPEN("task-clock,cpu-clock/freq=99/", .flags = PERFEV_FALLBACK);
    CHECK(!(event_of(m, 0)->flags & PERFEV_EVENT_COMPROMISES) &&
          strstr(event_of(m, 1)->note, "samples in user mode"));
}

TEST(two_memory_events_fall_back_to_one_stand_in) {
    if (has_pmu()) skip("no-pmu", "this machine has a PMU");
    perfev_monitor *m = OPEN("memory-loads:u,memory-stores:u", .flags = PERFEV_FALLBACK);
    CHECK(event_of(m, 0)->flags & PERFEV_EVENT_SUBSTITUTED &&
          event_of(m, 1)->flags & PERFEV_EVENT_NOT_OPENED);
    CHECK(stats_of(m).n_rings > 0);
    become_user();
    EQUAL(event_of(OPEN("cycles", .flags = PERFEV_FALLBACK), 0)->flags & PERFEV_EVENT_COMPROMISES,
          PERFEV_EVENT_SUBSTITUTED);
}
