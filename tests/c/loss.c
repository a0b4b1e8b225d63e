// Delivered + lost = produced, however the records are lost.
#include "check.h"

static void check_sum(perfev_monitor *m, const tally *seen) {
    perfev_stats stats = stats_of(m);
    if (stats.flags & PERFEV_STATS_FINAL_LOSS_UNKNOWN)
        skip("format-lost", "this kernel cannot tell the final loss");
    EQUAL(seen->samples + seen->lost, total_of(m, 0).value);
    EQUAL(stats.samples, seen->samples);
    EQUAL(stats.lost_kernel + stats.lost_queue, seen->lost);
    EQUAL(stats.lost_kernel, total_of(m, 0).lost);
    CHECK(seen->lost > 0 && seen->steps_back <= stats.late);
}

TEST(a_one_page_ring_reports_its_last_loss_and_only_once) {
    pin_to(sched_getcpu());
    for (uint64_t flags = 0; flags <= PERFEV_UNORDERED; flags += PERFEV_UNORDERED) {
        perfev_monitor *m = OPEN("page-faults:u", .flags = flags, .period = 1, .ring_bytes = 1);
        tally seen = {0};
        for (int round = 0; round < 3; round++) {
            OK(perfev_enable(m));
            fault(round == 1 ? 5 : 10000);
            OK(perfev_disable(m));
            drain_all(m, tally_record, &seen);
            check_sum(m, &seen);
        }
    }
}

static int tally_span(void *context, const void *bytes, size_t len) {
    tally *self = context;
    const char *at = bytes;
    for (const struct perf_event_header *header; at < (const char *)bytes + len; at += header->size) {
        header = (const void *)at;
        self->samples += header->type == PERF_RECORD_SAMPLE;
        self->others += header->type == PERFEV_RECORD_FINISHED_ROUND;
        if (header->type == PERF_RECORD_LOST) self->lost += ((const uint64_t *)at)[2];
    }
    CHECK(at == (const char *)bytes + len && (uintptr_t)bytes % 8 == 0);
    return 0;
}

TEST(spans_hold_whole_records_and_their_loss_adds_up_too) {
    for (int way = 0; way < 3; way++) {
        perfev_monitor *m =
            OPEN("page-faults:u", .period = 1, .ring_bytes = 1, .queue_bytes = way ? 16384 : 0,
                 .flags = way == 2 ? PERFEV_QUEUE_ON_DEMAND : 0);
        tally seen = {0};
        OK(perfev_enable(m));
        for (int round = 0; round < 50; round++) {
            fault(round * round);
            OK(round % 7 ? perfev_drain_raw(m, 0, tally_span, &seen)
                         : perfev_drain(m, 0, tally_record, &seen));
        }
        OK(perfev_disable(m));
        while (perfev_drain_raw(m, 0, tally_span, &seen) > 0) {
        }
        seen.steps_back = 0;
        check_sum(m, &seen);
        CHECK(seen.others > 0);
    }
}

static void fault_a_lot(void) {
    fault(50000);
}

static int tally_slowly(void *context, const perfev_record *record) {
    if (((tally *)context)->samples % 50 == 0) usleep(2000);
    return tally_record(context, record);
}

TEST(a_slow_callback_loses_exactly_what_it_does_not_get) {
    for (int way = 0; way < 3; way++) {
        uint64_t queue = way ? 65536 : 0;
        child target = fork_held(fault_a_lot);
        perfev_monitor *m =
            OPEN("page-faults:u", .period = 1, .ring_bytes = queue ? 512 << 10 : 16384,
                 .flags = way == 2 ? PERFEV_QUEUE_ON_DEMAND : 0, .queue_bytes = queue, ON_PID(target.pid));
        tally seen = {0};
        CHECK(!perfev_enable(m) && !perfev_subscribe(m, tally_slowly, &seen));
        release(target);
        EQUAL(perfev_wait(m, -1), 1);
        OK(perfev_unsubscribe(m));
        check_sum(m, &seen);
        CHECK(!queue == !stats_of(m).lost_queue);
    }
}

typedef struct {
    tally all;
    int stage;
} sacrifice;

static int check_sacrifice(void *context, const perfev_record *record) {
    sacrifice *self = context;
    if (record->type == PERFEV_RECORD_SAMPLE && record->n_stack) {
        BETWEEN(record->n_bytes - record->n_stack, 64, 64 + 64); // trimmed
        int stage = record->n_stack == 1024;
        CHECK(stage >= self->stage);
        self->stage = stage;
    }
    return tally_record(&self->all, record);
}

TEST(a_full_queue_cuts_stacks_then_drops_samples_and_keeps_mappings) {
    perfev_monitor *m =
        OPEN("faults:u", .flags = PERFEV_MAPS, .period = 1, .stack_bytes = 32768, .queue_bytes = 1 << 20);
    volatile char deep[4096] = {0};
    OK(perfev_enable(m));
    for (int i = 0; i < 100; i++) {
        fault(10);
        mmap(NULL, 1, PROT_READ | PROT_EXEC, MAP_SHARED | MAP_ANONYMOUS, -1, deep[i]);
        OK(perfev_flush(m));
    }
    OK(perfev_disable(m));
    sacrifice self = {0};
    drain_all(m, check_sacrifice, &self);
    perfev_stats stats = stats_of(m);
    CHECK(self.stage == 1 && stats.stacks_cut > 0 && stats.lost_queue > 0 && !stats.lost_queue_other);
    EQUAL(self.all.by_type[PERFEV_RECORD_MMAP2], 100);
    check_sum(m, &self.all);
}

TEST(throttling_is_reported_apart_from_loss) {
    need_guest(true);
    write_file("/proc/sys/kernel/perf_cpu_time_max_percent", "99"); // at 0, the rate cannot be set
    write_file("/proc/sys/kernel/perf_event_max_sample_rate", "1000");
    perfev_monitor *m = OPEN("cpu-clock:u", .period = 100000),
                   *lowered = OPEN("cpu-clock:u", .freq = 4000, .flags = PERFEV_FALLBACK);
    OK(perfev_enable(m));
    spin_ms(100);
    OK(perfev_disable(m));
    write_file("/proc/sys/kernel/perf_event_max_sample_rate", "100000");
    write_file("/proc/sys/kernel/perf_cpu_time_max_percent", "0");
    tally seen = {0};
    drain_all(m, tally_record, &seen);
    CHECK(stats_of(m).throttles > 0 && stats_of(m).throttles == seen.by_type[PERFEV_RECORD_THROTTLE] &&
          !seen.lost);
    EQUAL(event_of(lowered, 0)->parts[0]->attr->sample_freq, 1000);
}

TEST(an_inherited_group_with_a_live_child_reports_its_last_loss) {
    perfev_monitor *m =
        OPEN("{faults/period=1/,task-clock}:u", .scope = PERFEV_SCOPE_PROCESS, .ring_bytes = 1);
    start_threads(1, 0);
    OK(perfev_enable(m));
    fault(2000);
    OK(perfev_disable(m));
    tally seen = {0};
    drain_all(m, tally_record, &seen);
    check_sum(m, &seen);
    CHECK(total_of(m, 1).value > 0);
}

static int stop_each_span(void *context, const void *bytes, size_t len) {
    return !tally_span(context, bytes, len);
}

TEST(a_raw_drain_that_stops_among_held_records_repeats_none) {
    int cpus[2];
    need_two_cpus(cpus);
    perfev_monitor *m = OPEN("faults:u", .period = 1);
    tally seen = {0};
    OK(perfev_enable(m));
    for (int i = 0; i < 2; i++) pin_to(cpus[i]), fault(100);
    OK(perfev_drain(m, 0, tally_record, &seen));
    OK(perfev_disable(m));
    for (int i = 0; i < 150; i++) perfev_drain_raw(m, 0, stop_each_span, &seen);
    drain_all(m, tally_record, &seen);
    EQUAL(seen.samples, total_of(m, 0).value);
}
