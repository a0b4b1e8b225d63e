// Single events and targets, changed while the monitor runs.
#include "check.h"

enum { ALL_THREADS = -1 };

// What a drain has delivered.
typedef struct {
    tally all;
    uint64_t periods;
} weighed;

static int weigh(void *context, const perfev_record *record) {
    weighed *self = context;
    if (record->type == PERFEV_RECORD_SAMPLE) self->periods += record->period;
    return tally_record(&self->all, record);
}

static weighed disable_and_drain(perfev_monitor *m) {
    weighed seen = {0};
    OK(perfev_disable(m));
    drain_all(m, weigh, &seen);
    return seen;
}

static void write_both(int count) {
    write_watched(0, count);
    write_watched(1, count);
}

TEST(one_group_stops_while_the_other_goes_on) {
    char spec[300];
    snprintf(spec, sizeof spec, "%s,{cs:u,%s}", watch_spec(0, ""), watch_spec(1, ""));
    perfev_monitor *m = OPEN(spec);
    OK(perfev_enable(m));
    write_both(10);
    EQUAL(perfev_control(m, 2, ALL_THREADS, PERFEV_CONTROL_DISABLE, 0), -EINVAL);
    OK(perfev_control(m, 1, ALL_THREADS, PERFEV_CONTROL_DISABLE, 0));
    write_both(200);
    OK(perfev_control(m, 1, 0, PERFEV_CONTROL_ENABLE, 0));
    write_both(3);
    CHECK(total_of(m, 0).value == 213 && total_of(m, 2).value == 13 &&
          total_of(m, 2).status == PERFEV_COUNT_EXACT);
    OK(perfev_control(m, PERFEV_NO_EVENT, 0, PERFEV_CONTROL_DISABLE, 0));
    write_both(50);
    OK(perfev_enable(m));
    write_both(1);
    CHECK(total_of(m, 0).value == 214 && total_of(m, 2).value == 14);
}

static void set_period(perfev_monitor *m, uint64_t period) {
    OK(perfev_control(m, 0, ALL_THREADS, PERFEV_CONTROL_DISABLE, 0));
    OK(perfev_control(m, 0, ALL_THREADS, PERFEV_CONTROL_RATE, period));
    OK(perfev_control(m, 0, ALL_THREADS, PERFEV_CONTROL_ENABLE, 0));
}

TEST(each_sample_has_the_period_that_it_was_taken_at) {
    const perfev_opts *ways[] = {OPTS(.flags = PERFEV_RING_PER_THREAD), OPTS(.flags = PERFEV_UNORDERED),
                                 OPTS(.queue_bytes = 1 << 20), OPTS()};
    pin_to(sched_getcpu());
    for (size_t way = 0; way < LENGTH(ways); way++) {
        perfev_monitor *m = open_or_fail(__FILE__, __LINE__, watch_spec(0, "/period=10/"), ways[way]);
        OK(perfev_enable(m));
        write_watched(0, 100);
        for (int period = 1; period <= 20; period++) {
            set_period(m, period);
            write_watched(0, 3 * period);
        }
        weighed seen = disable_and_drain(m);
        EQUAL(seen.all.samples, 10 + 20 * 3);
        EQUAL(seen.periods, total_of(m, 0).value);
        OK(perfev_close(m));
    }
}

TEST(a_rate_that_would_be_untrue_is_refused) {
    perfev_monitor *inherited = OPEN("faults:u", .period = 10, .flags = PERFEV_INHERIT);
    EQUAL(perfev_control(inherited, 0, 0, PERFEV_CONTROL_RATE, 5), -EINVAL);
    EQUAL(perfev_control(inherited, 0, 0, PERFEV_CONTROL_SHOTS, 5), -EINVAL);
    EQUAL(perfev_control(OPEN("cs:u"), 0, 0, PERFEV_CONTROL_RATE, 5), -EINVAL);
    EQUAL(perfev_control(OPEN("task-clock:u", .period = 100000), 0, 0, PERFEV_CONTROL_RATE, 100), -EINVAL);
    perfev_monitor *recorded = OPEN("cs:u", .period = 10);
    OK(perfev_writer_open(scratch_file(), recorded, 0, &(perfev_writer *){0}));
    EQUAL(perfev_control(recorded, 0, 0, PERFEV_CONTROL_RATE, 5), -EOPNOTSUPP);
}

TEST(an_added_thread_gets_the_state_and_the_rate_of_the_others) {
    perfev_monitor *m = OPEN(watch_spec(0, "/period=10/"), .flags = PERFEV_RING_PER_THREAD);
    worker early, late;
    start_worker(&early);
    start_worker(&late);
    OK(perfev_add_target(m, early.tid));
    run_worker(&early, 7);
    OK(perfev_enable(m));
    set_period(m, 25);
    OK(perfev_add_target(m, late.tid));
    EQUAL(perfev_add_target(m, late.tid), -EEXIST);
    run_worker(&early, 50);
    run_worker(&late, 100);
    perfev_count rows[3];
    EQUAL(perfev_read(m, PERFEV_BY_THREAD, rows, 3), 3);
    for (int i = 0; i < 3; i++)
        EQUAL(rows[i].value, rows[i].tid == early.tid ? 50 : rows[i].tid == late.tid ? 100 : 0);
    weighed seen = disable_and_drain(m);
    CHECK(seen.all.samples == 6 && seen.periods == 150 && stats_of(m).n_rings == 3);
    FAILS(perfev_add_target(OPEN("cs:u", .flags = PERFEV_INHERIT), late.tid), ARGUMENT, "twice");
    end_worker(&early), end_worker(&late);
}

TEST(an_added_thread_gets_the_filter) {
    need_tracefs();
    char filter[32];
    snprintf(filter, sizeof filter, "id == %d", SYS_getppid);
    // The tracepoints of single calls do not fire for a 32-bit program on a 64-bit kernel.
    perfev_monitor *m = OPEN("raw_syscalls:sys_enter");
    CHECK(!perfev_set_filter(m, 0, filter) && !perfev_enable(m));
    CHECK(!perfev_remove_target(m, 0) && !perfev_add_target(m, 0));
    for (int i = 0; i < 10; i++) syscall(i == 7 ? SYS_getppid : SYS_gettid);
    EQUAL(total_of(m, 0).value, 1);
}

// Each thread writes more than a ring holds, so that records are lost on targets that then go.
static void check_churn(uint64_t flags, uint64_t queue_bytes) {
    enum { THREADS = 40, WRITES = 300 };
    int fds = count_fds(), mappings = count_ring_mappings();
    perfev_monitor *m =
        OPEN(watch_spec(0, "/period=1/"), .flags = flags, .queue_bytes = queue_bytes, .ring_bytes = 4096);
    uint64_t own_fds = stats_of(m).n_fds;
    tally seen = {0};
    OK(perfev_enable(m));
    for (int i = 0; i < THREADS; i++) {
        worker w;
        start_worker(&w);
        OK(perfev_add_target(m, w.tid));
        run_worker(&w, WRITES);
        if (i % 2) {
            end_worker(&w);
            OK(perfev_remove_target(m, w.tid));
        } else {
            OK(perfev_remove_target(m, w.tid));
            run_worker(&w, 9);
            end_worker(&w);
        }
        EQUAL(perfev_remove_target(m, w.tid), -ESRCH);
        if (i % 3 == 0) OK(perfev_drain(m, 0, tally_record, &seen));
    }
    OK(perfev_disable(m));
    drain_all(m, tally_record, &seen);
    perfev_count total = total_of(m, 0);
    CHECK(total.value == THREADS * WRITES && total.status == PERFEV_COUNT_EXACT &&
          stats_of(m).n_fds == own_fds);
    if (!(stats_of(m).flags & PERFEV_STATS_FINAL_LOSS_UNKNOWN))
        EQUAL(seen.samples + seen.lost, THREADS * WRITES);
    BETWEEN(count_ring_mappings(), 1, mappings + sysconf(_SC_NPROCESSORS_CONF));
    CHECK(!perfev_reset(m) && total_of(m, 0).value == 0 && !perfev_close(m));
    CHECK(count_fds() == fds && count_ring_mappings() == mappings);
}

TEST(totals_and_loss_add_up_while_threads_come_and_go) {
    for (uint64_t queue_bytes = 0; queue_bytes <= 1 << 20; queue_bytes += 1 << 20) {
        check_churn(0, queue_bytes);
        check_churn(PERFEV_RING_PER_THREAD, queue_bytes);
        check_churn(PERFEV_RING_PER_THREAD | PERFEV_UNORDERED, queue_bytes);
    }
    check_churn(PERFEV_RING_PER_THREAD | PERFEV_QUEUE_ON_DEMAND | PERFEV_ORDER_IN_PLACE, 1 << 20);
}

TEST(a_monitor_whose_first_thread_is_removed_goes_on_delivering) {
    worker first, second;
    start_worker(&first);
    start_worker(&second);
    perfev_monitor *m = OPEN(watch_spec(0, "/period=1/"), ON_PID(first.tid), .flags = PERFEV_WAKE_EACH);
    CHECK(!perfev_enable(m) && !perfev_remove_target(m, first.tid));
    end_worker(&first);
    CHECK(perfev_wait(m, 0) == 0 && !perfev_add_target(m, second.tid));
    run_worker(&second, 20);
    end_worker(&second);
    tally seen = {0};
    drain_to_end(m, tally_record, &seen);
    EQUAL(seen.samples, 20);
}

TEST(the_system_is_counted_on_two_cpus_that_come_and_go) {
    int cpus[2];
    char first[16];
    need_root();
    need_two_cpus(cpus);
    snprintf(first, sizeof first, "%d", cpus[0]);
    perfev_monitor *m = OPEN(watch_spec(0, "/period=1/"), .scope = PERFEV_SCOPE_SYSTEM, .cpus = first);
    OK(perfev_enable(m));
    // Of each round's writes, those on the CPUs that are targets count.
    for (int round = 0; round < 4; round++) {
        if (round == 1) CHECK(!perfev_add_target(m, cpus[1]) && perfev_add_target(m, cpus[1]) == -EEXIST);
        if (round == 2) OK(perfev_remove_target(m, cpus[0]));
        if (round == 3) OK(perfev_add_target(m, cpus[0]));
        pin_to(cpus[0]);
        write_watched(0, 1);
        pin_to(cpus[1]);
        write_watched(0, 10);
    }
    perfev_count rows[2];
    CHECK(perfev_read(m, PERFEV_BY_CPU, rows, 2) == 2 && rows[0].value == 3 && rows[1].value == 30);
    CHECK(disable_and_drain(m).all.samples == 33 && total_of(m, 0).status == PERFEV_COUNT_EXACT);
}
