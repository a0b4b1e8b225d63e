// Hardware counters, probes, timers and hotplug, in the emulated Arm machine.
#include "check.h"

// Executes twice this many instructions.
__attribute__((noinline)) static void count_down(unsigned long turns) {
#if defined(__aarch64__) || defined(__arm__)
    __asm__ volatile("1: subs %0, %0, #1\n bne 1b" : "+r"(turns) : : "cc");
#else
    while (turns--) __asm__ volatile("");
#endif
}

static perfev_monitor *run(perfev_monitor *m, unsigned long instructions) {
    perfev_enable(m);
    count_down(instructions / 2);
    perfev_disable(m);
    return m;
}

static char *repeated(const char *start, const char *event, int count, const char *end) {
    static char spec[1024];
    int len = sprintf(spec, "%s", start);
    for (int i = 0; i < count; i++) len += sprintf(spec + len, "%s%s", i ? "," : "", event);
    strcpy(spec + len, end);
    return spec;
}

TEST(a_loop_reads_its_instructions_exactly) {
    need_guest(true);
    const char *specs[] = {"instructions:u", "armv8_pmuv3/inst_retired/u", "raw-inst-retired:u",
                           "hw-cpu-cycles:uP"};
    for (size_t i = 0; i < LENGTH(specs); i++) {
        perfev_monitor *m = run(OPEN(specs[i]), 2000000);
        BETWEEN(total_of(m, 0).value, 2000000, 2000999);
        CHECK(total_of(m, 0).status == PERFEV_COUNT_EXACT && !perfev_close(m));
    }
    OPEN_FAILS("cycles:I", NULL, UNSUPPORTED, "exclude_idle");
    OPEN_FAILS("branch-misses", NULL, ABSENT_EVENT, "armv8_pmuv3");
}

TEST(user_and_kernel_mode_add_up_in_one_group) {
    need_guest(true);
    perfev_monitor *m = OPEN("{instructions:u,instructions:k,instructions:uk}");
    OK(perfev_enable(m));
    for (int i = 0; i < 1000; i++) syscall(SYS_getppid);
    OK(perfev_disable(m));
    CHECK(total_of(m, 0).value > 1000 && total_of(m, 1).value > total_of(m, 0).value);
    EQUAL(total_of(m, 0).value + total_of(m, 1).value, total_of(m, 2).value);
}

TEST(multiplexed_events_scale_to_within_one_percent) {
    need_guest(true);
    perfev_monitor *m = run(OPEN(repeated("", "instructions:u", 14, ",task-clock")), 300000000);
    for (int i = 0; i < 14; i++) {
        perfev_count count = total_of(m, i);
        CHECK(count.status == PERFEV_COUNT_SCALED && count.raw < count.value &&
              count.running_ns < count.enabled_ns);
        BETWEEN(count.value, 297000000, 303000000);
    }
    EQUAL(total_of(m, 14).status, PERFEV_COUNT_EXACT);
}

TEST(a_group_that_does_not_fit_never_reads_as_zero_and_a_weak_one_is_split) {
    need_guest(true);
    perfev_monitor *m = run(OPEN(repeated("{", "instructions", 7, "}:u")), 20000000);
    CHECK(total_of(m, 0).status == PERFEV_COUNT_NEVER_RAN &&
          total_of(m, 6).status == PERFEV_COUNT_NEVER_RAN && !perfev_close(m));
    OPEN_FAILS(repeated("{", "instructions", 9, "}:u"), NULL, GROUP, "no room for it as member 8");
    EQUAL(perfev_last_error()->event, 7);
    m = run(OPEN(repeated("{", "instructions", 7, "}:uW")), 100000000);
    CHECK(event_of(m, 6)->flags & PERFEV_EVENT_UNGROUPED && event_of(m, 6)->leader == 6);
    BETWEEN(total_of(m, 6).value, 98000000, 102000000);
    CHECK(!perfev_close(m) &&
          !(event_of(OPEN("{cycles,instructions}:uW"), 1)->flags & PERFEV_EVENT_UNGROUPED));
}

TEST(pinned_events_without_a_place_say_so) {
    need_guest(true);
    perfev_monitor *m = run(OPEN(repeated("", "cycles:uD", 9, "")), 2000000);
    for (int i = 0; i < 9; i++)
        EQUAL(total_of(m, i).status, i < 7 ? PERFEV_COUNT_EXACT : PERFEV_COUNT_NEVER_RAN);
}

static void *read_from_elsewhere(void *m) {
    BETWEEN(total_of(m, 0).value, 2000000, 2100000);
    return NULL;
}

TEST(the_read_without_a_system_call_agrees_with_the_one_with) {
    need_guest(true);
    if (sizeof(void *) == 4) skip("32-bit", "32-bit programs cannot read counters");
    if (access("/proc/sys/kernel/perf_user_access", F_OK)) skip("user-access", "this kernel cannot grant it");
    for (int allowed = 1; allowed >= 0; allowed--) {
        write_file("/proc/sys/kernel/perf_user_access", allowed ? "1" : "0");
        perfev_monitor *fast = OPEN("{instructions,cycles}:u", .flags = PERFEV_USER_READ),
                       *in_kernel = OPEN("instructions:k");
        perfev_count before[2], after[2];
        CHECK(event_of(fast, 0)->flags & PERFEV_EVENT_USER_READ && !perfev_enable(fast) &&
              !perfev_enable(in_kernel));
        count_down(1000000);
        for (int i = 0; i < 100; i++) perfev_read(fast, PERFEV_TOTAL, before, 2);
        OK(perfev_disable(fast));
        CHECK((total_of(in_kernel, 0).value > 100 * 500) == !allowed);
        EQUAL(perfev_read(fast, PERFEV_TOTAL, after, 2), 2);
        BETWEEN(after[0].value - before[0].value, 1, 1000);
        BETWEEN(after[0].enabled_ns - before[0].enabled_ns, 1, 100000);
        pthread_t other;
        CHECK(!perfev_enable(fast) && !pthread_create(&other, NULL, read_from_elsewhere, fast) &&
              !pthread_join(other, NULL));
        CHECK(!perfev_close(fast) && !perfev_close(in_kernel));
    }
}

TEST(a_kprobe_counts_n_of_n) {
    need_guest(false);
    perfev_monitor *m = OPEN("kprobe:__arm64_sys_getppid,kretprobe:__arm64_sys_getppid");
    OK(perfev_enable(m));
    for (int i = 0; i < 100; i++) syscall(SYS_getppid);
    CHECK(total_of(m, 0).value == 100 && total_of(m, 1).value == 100);
    OPEN_FAILS("kprobe:no_such_function", NULL, UNKNOWN_EVENT, "no_such_function");
}

TEST(a_hundred_periods_of_cycles_give_a_hundred_samples) {
    need_guest(true);
    tally seen = {0};
    drain_all(run(OPEN("cycles:u", .period = 1000000), 100000000), tally_record, &seen);
    EQUAL(seen.samples, 100);
}

static int count_by_event_and_mode(void *counts, const perfev_record *record) {
    if (record->type == PERFEV_RECORD_SAMPLE) ((int *)counts)[record->event]++;
    ((int *)counts)[3] +=
        record->type == PERFEV_RECORD_SAMPLE && (record->misc & PERFEV_MISC_MODE_MASK) == PERFEV_MISC_KERNEL;
    return 0;
}

TEST(timers_fire_at_their_rate) {
    need_guest(true);
    perfev_monitor *m = OPEN("profile-997,tick-10MS,profile-4999hz", .scope = PERFEV_SCOPE_SYSTEM);
    OK(perfev_enable(m));
    for (uint64_t end = now_ms() + 400; now_ms() < end;) count_down(500), syscall(SYS_getppid);
    OK(perfev_disable(m));
    int counts[4] = {0};
    drain_all(m, count_by_event_and_mode, counts);
    BETWEEN(counts[0], 0.95 * 399, 1.05 * 399);
    BETWEEN(counts[1], 38, 42);
    BETWEEN(counts[2], 0.95 * 2000, 1.05 * 2000);
    BETWEEN(counts[3], 100, counts[0] + counts[2] - 100);
}

static void set_cpu_1(const char *online) {
    write_file("/sys/devices/system/cpu/cpu1/online", online);
}

static int count_on_cpu_1(void *count, const perfev_record *record) {
    *(int *)count += record->type == PERFEV_RECORD_SAMPLE && record->cpu == 1 && record->event == 1;
    return 0;
}

static perfev_count faults_on_cpu_1(perfev_monitor *m) {
    perfev_count rows[4];
    EQUAL(perfev_read(m, PERFEV_BY_CPU, rows, 4), 4);
    CHECK(rows[3].cpu == 1 && rows[3].event == 1);
    return rows[3];
}

static void fault_on_cpu_1(void) {
    pin_to(1);
    fault(1000);
    pin_to(0);
}

TEST(a_cpu_goes_offline_and_comes_back) {
    need_guest(false);
    need_two_cpus((int[2]){0});
    const char *spec = "{cpu-clock,faults/period=1/}";
    pin_to(0);
    perfev_monitor *plain = OPEN(spec, .scope = PERFEV_SCOPE_SYSTEM),
                   *following = OPEN(spec, .scope = PERFEV_SCOPE_SYSTEM, .flags = PERFEV_FOLLOW_CPUS);
    EQUAL(stats_of(OPEN("tick-1s", .scope = PERFEV_SCOPE_SYSTEM)).n_fds, 1);
    CHECK(!perfev_enable(plain) && !perfev_enable(following));
    perfev_monitor *elsewhere = OPEN(spec, .scope = PERFEV_SCOPE_SYSTEM, .cpus = "0", .flags = PERFEV_MAPS);
    fault_on_cpu_1();
    set_cpu_1("0");
    perfev_monitor *late = OPEN(spec, .scope = PERFEV_SCOPE_SYSTEM),
                   *late_following = OPEN(spec, .scope = PERFEV_SCOPE_SYSTEM, .flags = PERFEV_FOLLOW_CPUS);
    perfev_monitor *thread = OPEN(spec);
    OPEN_FAILS(spec, OPTS(.scope = PERFEV_SCOPE_SYSTEM, .cpus = "1"), TARGET, "offline");
    CHECK(!perfev_enable(late) && !perfev_enable(late_following) && !perfev_enable(thread));
    CHECK(perfev_read(late, PERFEV_BY_CPU, NULL, 0) == 2 && stats_of(late).cpu_gaps == 0 &&
          total_of(late, 1).status == PERFEV_COUNT_EXACT);
    set_cpu_1("1");
    usleep(1000000); // for the library's own thread to notice
    fault_on_cpu_1();

    const struct {
        perfev_monitor *m;
        int expected;
    } cases[] = {{plain, 1000}, {following, 2000}, {late_following, 1000}, {thread, 1000}};
    for (size_t i = 0; i < LENGTH(cases); i++) {
        int samples = 0;
        OK(perfev_disable(cases[i].m));
        drain_all(cases[i].m, count_on_cpu_1, &samples);
        perfev_count faults = faults_on_cpu_1(cases[i].m);
        BETWEEN(faults.value, cases[i].expected, cases[i].expected + 100);
        CHECK(samples == (int)faults.value && stats_of(cases[i].m).cpu_gaps == (cases[i].m != thread));
        EQUAL(faults.status, cases[i].m == thread ? PERFEV_COUNT_EXACT : PERFEV_COUNT_INCOMPLETE);
    }
    CHECK(stats_of(elsewhere).cpu_gaps == 0 && event_of(following, 1)->parts[0]->n_ids == 3);
    CHECK(stats_of(late).cpu_gaps == 1 && total_of(late, 1).status == PERFEV_COUNT_INCOMPLETE);
    CHECK(!perfev_reset(following) && faults_on_cpu_1(following).status == PERFEV_COUNT_EXACT);
}
