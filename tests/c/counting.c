// Counts on the calling thread: groups, modes, resets, and each kind of event.
#include "check.h"
#include <sys/ioctl.h>

enum { A_FEW = 12 };

TEST(touching_n_fresh_pages_counts_n_faults) {
    perfev_monitor *m = OPEN("{task-clock,page-faults,minor-faults}:u");
    EQUAL(total_of(m, 1).status, PERFEV_COUNT_NEVER_RAN);
    fault(50);
    OK(perfev_enable(m));
    fault(1000);
    OK(perfev_disable(m));
    fault(50);
    perfev_count faults = total_of(m, 1);
    BETWEEN(faults.value, 1000, 1000 + A_FEW);
    CHECK(faults.status == PERFEV_COUNT_EXACT && faults.raw == faults.value && faults.event == 1 &&
          faults.cpu == -1);
    CHECK(faults.enabled_ns == faults.running_ns && total_of(m, 0).value > 0);
    BETWEEN(total_of(m, 2).value, 1000, faults.value);
}

static void *reset_until_closed(void *monitor) {
    while (!perfev_reset(monitor)) sched_yield();
    return NULL;
}

TEST(a_read_that_races_a_reset_is_never_below_zero) {
    perfev_monitor *m = OPEN("{task-clock,faults}:u");
    pthread_t other;
    CHECK(!perfev_enable(m) && !pthread_create(&other, NULL, reset_until_closed, m));
    for (int i = 0; i < (getenv("PERFEV_GUEST") ? 2000 : 200000); i++) {
        perfev_count time = total_of(m, 0);
        CHECK(time.value < 1ull << 40 && time.enabled_ns < 1ull << 40 && time.status == PERFEV_COUNT_EXACT);
    }
    CHECK(!perfev_close(m) && !pthread_join(other, NULL));
}

TEST(a_members_group_fd_is_its_leader) {
    int leader = scratch_file(), member = scratch_file(); // the two lowest numbers that are free
    CHECK(!close(leader) && !close(member));
    perfev_monitor *m = OPEN("{task-clock,page-faults}:u,minor-faults:u");
    CHECK(fcntl(member, F_GETFD) & FD_CLOEXEC);
    // Only the leader's descriptor is enabled and read, behind the library's back.
    OK(ioctl(leader, PERF_EVENT_IOC_ENABLE, 0));
    fault(100);
    uint64_t group[8], id;
    EQUAL(read(leader, group, sizeof group), 5 * 8);
    EQUAL(group[0], 2);
    BETWEEN(group[4], 100, 100 + A_FEW);
    EQUAL(total_of(m, 2).value, 0);
    OK(ioctl(member, PERF_EVENT_IOC_ID, &id));
    CHECK(event_of(m, 1)->leader == 0 && event_of(m, 1)->parts[0]->n_ids == 1 &&
          event_of(m, 1)->parts[0]->ids[0] == id);
}

TEST(user_and_kernel_mode_differ_where_they_should) {
    need_kernel_mode(), need_no_sanitizer();
    perfev_monitor *m = OPEN("{page-faults:u,page-faults:k,page-faults}");
    int zeros = open("/dev/zero", O_RDONLY);
    OK(perfev_enable(m));
    fault(100);
    EQUAL(read(zeros, fresh_pages(300), 300 * page_bytes()), 300 * page_bytes());
    OK(perfev_disable(m));
    BETWEEN(total_of(m, 0).value, 100, 100 + A_FEW);
    BETWEEN(total_of(m, 1).value, 300, 300 + A_FEW);
    EQUAL(total_of(m, 2).value, total_of(m, 0).value + total_of(m, 1).value);
}

static void *fault_1000(void *unused) {
    fault(1000);
    return unused;
}

TEST(the_caller_chooses_whether_new_threads_count_and_a_reset_forgets_them) {
    perfev_monitor *alone = OPEN("page-faults:u"), *with = OPEN("page-faults:u", .flags = PERFEV_INHERIT);
    OK(perfev_enable(alone));
    OK(perfev_enable(with));
    fault(100);
    pthread_t worker;
    CHECK(!pthread_create(&worker, NULL, fault_1000, NULL) && !pthread_join(worker, NULL));
    BETWEEN(total_of(alone, 0).value, 100, 150);
    BETWEEN(total_of(with, 0).value, 1100, 1160);
    OK(perfev_disable(with));
    OK(perfev_reset(with));
    perfev_count after = total_of(with, 0);
    CHECK(after.value == 0 && after.enabled_ns == 0 && after.status == PERFEV_COUNT_EXACT);
}

TEST(intervals_lose_nothing_between_two_reads) {
    perfev_monitor *m = OPEN("page-faults:u", .flags = PERFEV_INHERIT),
                   *whole = OPEN("page-faults:u", .flags = PERFEV_INHERIT);
    start_threads(0, 0);
    OK(perfev_enable(whole));
    OK(perfev_enable(m));
    pthread_t worker;
    CHECK(!pthread_create(&worker, NULL, fault_1000, NULL));
    uint64_t sum = 0;
    perfev_count row;
    for (int i = 0; i < 2000; i++, sum += row.value) EQUAL(perfev_read(m, PERFEV_AND_RESET, &row, 1), 1);
    pthread_join(worker, NULL);
    OK(perfev_disable(m));
    OK(perfev_disable(whole));
    EQUAL(perfev_read(m, PERFEV_AND_RESET, NULL, 0), 1); // asks, and resets nothing
    BETWEEN(sum + total_of(m, 0).value, total_of(whole, 0).value - 4, total_of(whole, 0).value);
    CHECK(total_of(whole, 0).value >= 1000);
}

TEST(a_thread_on_two_cpus_is_summed_and_not_scaled) {
    int cpus[2];
    need_two_cpus(cpus);
    perfev_monitor *m = OPEN("page-faults:u,task-clock:u", .cpus = " ALL\n");
    pin_to(cpus[0]);
    OK(perfev_enable(m));
    fault(300);
    pin_to(cpus[1]);
    fault(700);
    OK(perfev_disable(m));
    perfev_count total = total_of(m, 0), *rows = calloc(8192, sizeof *rows);
    BETWEEN(total.value, 1000, 1000 + A_FEW);
    CHECK(total.status == PERFEV_COUNT_EXACT && total.enabled_ns == total.running_ns);
    int n = perfev_read(m, PERFEV_BY_CPU | PERFEV_BY_THREAD, rows, 8192);
    for (int i = 0; i < n / 2; i++) {
        CHECK(rows[i].event == 0 && rows[i].tid == own_tid() && rows[i].status == PERFEV_COUNT_EXACT);
        int expected = rows[i].cpu == cpus[0] ? 300 : rows[i].cpu == cpus[1] ? 700 : 0;
        BETWEEN(rows[i].value, expected, expected + A_FEW);
        CHECK(rows[i].enabled_ns < total.enabled_ns);
    }
    CHECK(n >= 4);
    free(rows);
}

TEST(a_tracepoint_counts_n_of_n_and_takes_a_filter) {
    need_tracefs();
    perfev_monitor *m = OPEN("raw_syscalls:sys_enter,raw_syscalls:sys_enter", .flags = PERFEV_DEFER_CLOSE);
    char filter[32];
    snprintf(filter, sizeof filter, "id == %d\n", SYS_getppid);
    FAILS(perfev_set_filter(m, 0, "no_such_field == 1"), SYNTAX, "name its fields");
    OK(perfev_set_filter(m, 0, filter));
    FAILS(perfev_set_filter(m, 0, filter), STATE, "one filter");
    FAILS(perfev_set_filter(OPEN("faults:u", .flags = 0), 0, filter), UNSUPPORTED, "on a tracepoint");
    OK(perfev_enable(m));
    for (int i = 0; i < 100; i++) syscall(SYS_getppid), syscall(SYS_getuid);
    OK(perfev_disable(m));
    EQUAL(total_of(m, 0).value, 100);
    BETWEEN(total_of(m, 1).value, 200, 203);
    int with_monitor = count_fds();
    OK(perfev_close(m));
    while (count_fds() > with_monitor - 2) usleep(1000); // the closing thread gets there
}

TEST(a_breakpoint_counts_n_of_n_and_the_slots_run_out) {
    char spec[1024];
    int len = snprintf(spec, sizeof spec, "%s", watch_spec(0, ""));
    perfev_monitor *m = OPEN(spec);
    OK(perfev_enable(m));
    write_watched(0, 100);
    EQUAL(total_of(m, 0).value, 100);
    for (int i = 0; i < 16; i++) len += snprintf(spec + len, sizeof spec - len, ",%s", watch_spec(0, ""));
    OPEN_FAILS(spec, NULL, BUSY, "breakpoint slot");
}

TEST(the_msr_pmu_agrees_with_the_time_stamp_counter) {
    need_kernel_mode();
    if (access("/sys/bus/event_source/devices/msr/events/tsc", F_OK))
        skip("msr", "this machine has no msr PMU");
    OPEN_FAILS("msr/tsc/u", NULL, UNSUPPORTED, "takes no modifiers");
    OPEN_FAILS("msr/tsc,period=1000/", NULL, UNSUPPORTED, "cannot sample");
#if defined(__x86_64__) || defined(__i386__)
    // The event counts only while the thread runs, so the rates are compared.
    perfev_monitor *m = OPEN("{cpu-clock,msr/tsc/}");
    uint64_t ticks = __builtin_ia32_rdtsc(), ms = now_ms();
    OK(perfev_enable(m));
    spin_ms(300);
    OK(perfev_disable(m));
    double per_ms = (double)(__builtin_ia32_rdtsc() - ticks) / (now_ms() - ms);
    BETWEEN(total_of(m, 1).value / (total_of(m, 1).running_ns / 1e6), 0.98 * per_ms, 1.02 * per_ms);
#endif
}

TEST(a_raw_attr_of_any_age_counts_in_its_group) {
    perfev_events *events;
    struct perf_event_attr attr = {
        .type = PERF_TYPE_SOFTWARE, .config = PERF_COUNT_SW_TASK_CLOCK, .exclude_kernel = 1};
    OK(perfev_events_new(NULL, &events));
    EQUAL(perfev_events_add_attr(events, NULL, &attr, -1), 0);
    attr.size = sizeof attr, attr.config = PERF_COUNT_SW_PAGE_FAULTS, attr.disabled = 1;
    EQUAL(perfev_events_add_attr(events, "mine", &attr, 0), 1);
    FAILS(perfev_events_add_attr(events, NULL, &attr, 1), ARGUMENT, "member");
    perfev_monitor *m;
    OK(perfev_open_events(events, NULL, &m));
    OK(perfev_events_close(events));
    OK(perfev_enable(m));
    fault(100);
    BETWEEN(total_of(m, 1).value, 100, 100 + A_FEW);
    CHECK(!strcmp(event_of(m, 0)->name, "task-clock:u") && !strcmp(event_of(m, 1)->name, "mine"));
}
