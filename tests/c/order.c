// Time order, and the bound on delay.
#include "check.h"
#include <poll.h>

enum { HOPS = 10000 };
static int cpus[2];
static char *spot;

static void hop(void) {
    for (int i = 0; i < HOPS; i++) {
        pin_to(cpus[0]);
        CHECK(mmap(spot, 1, PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_ANONYMOUS | MAP_FIXED, -1, 0) == spot);
        pin_to(cpus[1]);
        touch(spot, 1);
    }
}

typedef struct {
    tally all;
    int mappings, touches;
} hops;

static int check_hop(void *context, const perfev_record *record) {
    hops *self = context;
    if (record->type == PERFEV_RECORD_MMAP2 && ((const perfev_mmap *)record->body)->addr == (uintptr_t)spot)
        EQUAL(self->mappings++, self->touches);
    if (record->type == PERFEV_RECORD_SAMPLE && record->addr == (uintptr_t)spot)
        EQUAL(++self->touches, self->mappings);
    return tally_record(&self->all, record);
}

TEST(every_sample_comes_after_its_mapping_and_before_the_next) {
    need_two_cpus(cpus);
    spot = (char *)mmap(NULL, 3 * page_bytes(), PROT_NONE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0) + page_bytes();
    for (int way = 0; way < 3; way++) {
        child target = fork_held(hop);
        uint64_t flags = PERFEV_DATA_MAPS | (way == 2 ? PERFEV_QUEUE_ON_DEMAND | PERFEV_ORDER_IN_PLACE : 0);
        perfev_monitor *m = OPEN("faults/period=1/u,cpu-clock/freq=999/u", .flags = flags,
                                 .sample = PERFEV_SAMPLE_ADDR, .queue_bytes = way ? 64 << 20 : 0,
                                 .ring_bytes = way == 2 ? 512 << 10 : 0, ON_PID(target.pid));
        OK(perfev_enable(m));
        release(target);
        hops self = {0};
        drain_to_end(m, check_hop, &self);
        CHECK(self.touches == HOPS && !self.all.lost && self.all.steps_back <= stats_of(m).late);
        OK(perfev_close(m));
    }
}

TEST(one_record_arrives_without_a_flush_by_drain_or_by_poll) {
    const uint64_t flags[] = {0, PERFEV_UNORDERED, PERFEV_WAKE_EACH};
    for (size_t i = 0; i < 3 * LENGTH(flags); i++) {
        perfev_monitor *m =
            OPEN("cs:u,faults/period=1/u", .flags = flags[i / 3] | (i % 3 == 2 ? PERFEV_QUEUE_ON_DEMAND : 0),
                 .latency_ms = 20, .ring_bytes = 65536, .queue_bytes = i % 3 ? 1 << 20 : 0);
        tally seen = {0};
        EQUAL(perfev_drain(m, 30, tally_record, &seen), 0);
        OK(perfev_enable(m));
        fault(1);
        CHECK(perfev_drain(m, 100000, tally_record, &seen) > 0);
        struct pollfd ready = {perfev_poll_fd(m), POLLIN, 0};
        fault(1);
        uint64_t produced = total_of(m, 1).value;
        while (seen.samples < produced)
            CHECK(poll(&ready, 1, 100000) == 1 && perfev_drain(m, 0, tally_record, &seen) >= 0);
        OK(perfev_disable(m));
        for (int passes = 0; poll(&ready, 1, 50) == 1; passes++)
            CHECK(passes < 5 && perfev_drain(m, 0, tally_record, &seen) >= 0);
        drain_all(m, tally_record, &seen);
        EQUAL(seen.samples, total_of(m, 1).value);
        OK(perfev_close(m));
    }
}

static void *flush_soon(void *m) {
    usleep(50000);
    OK(perfev_flush(m));
    return NULL;
}

// With this latency no tick comes, so only the flush can end a wait.
TEST(a_flush_wakes_a_drain_and_a_poll_that_begins_later) {
    perfev_monitor *m = OPEN(watch_spec(0, "/period=1/"), .latency_ms = 1000000);
    tally seen = {0};
    pthread_t flusher;
    OK(perfev_enable(m));
    EQUAL(perfev_drain(m, 0, tally_record, &seen), 0);
    write_watched(0, 5);
    CHECK(!pthread_create(&flusher, NULL, flush_soon, m));
    EQUAL(perfev_drain(m, 30000, tally_record, &seen), 5);
    pthread_join(flusher, NULL);
    EQUAL(perfev_drain(m, 0, tally_record, &seen), 0);
    write_watched(0, 3);
    OK(perfev_flush(m));
    EQUAL(poll(&(struct pollfd){perfev_poll_fd(m), POLLIN, 0}, 1, 0), 1);
    EQUAL(perfev_drain(m, 0, tally_record, &seen), 3);
    OK(perfev_close(m));
}

static void fault_100_times(void) {
    fault(100);
}

TEST(a_drain_that_does_not_wait_sees_the_end_right_after_another) {
    for (int is_ordered = 0; is_ordered < 2; is_ordered++) {
        child target = fork_held(fault_100_times);
        perfev_monitor *m = OPEN("faults:u", .period = 1, .pids = &target.pid, .n_pids = 1,
                                 .latency_ms = 1000000, .flags = is_ordered ? 0 : PERFEV_UNORDERED);
        tally seen = {0};
        OK(perfev_enable(m));
        OK(perfev_drain(m, 0, tally_record, &seen));
        release(target), reap(target);
        CHECK(perfev_drain(m, 0, tally_record, &seen) >= 100);
        EQUAL(seen.samples, total_of(m, 0).value);
        EQUAL(perfev_drain(m, 0, tally_record, &seen), -ENODATA);
        OK(perfev_close(m));
    }
}

TEST(held_records_wait_for_their_age_or_a_flush) {
    perfev_monitor *m =
        OPEN("faults:u", .period = 1, .queue_bytes = 1 << 20, .hold_ms = 1000000, .latency_ms = 5);
    tally seen = {0};
    OK(perfev_enable(m));
    fault(100);
    EQUAL(perfev_drain(m, 60, tally_record, &seen), 0);
    OK(perfev_flush(m));
    CHECK(perfev_drain(m, 0, tally_record, &seen) >= 100);

    m = OPEN("faults:u", .period = 1, .queue_bytes = 1 << 20, .hold_ms = 150, .latency_ms = 5);
    OK(perfev_enable(m));
    fault(1);
    CHECK(perfev_drain(m, -1, tally_record, &seen) > 0 && now_ms() >= seen.last_time / 1000000 + 150);
}

static int fault_again(void *context, const perfev_record *record) {
    fault(1);
    return tally_record(context, record);
}

TEST(a_callback_that_feeds_the_ring_does_not_trap_the_drain) {
    perfev_monitor *m = OPEN("faults:u", .flags = PERFEV_UNORDERED, .period = 1);
    OK(perfev_enable(m));
    fault(100);
    BETWEEN(perfev_drain(m, 0, fault_again, &(tally){0}), 100, 150);
}

static void *fault_later(void *unused) {
    usleep(400000);
    fault(3000);
    return unused;
}

static void outlive_the_first_thread(void) {
    pthread_t second;
    CHECK(!pthread_create(&second, NULL, fault_later, NULL));
    syscall(SYS_exit, 0);
}

TEST(nothing_spins_when_a_rings_owner_exits_and_nothing_is_left_at_the_end) {
    child target = fork_held(outlive_the_first_thread);
    start_threads(1, 0);
    perfev_monitor *m = OPEN("faults:u", .scope = PERFEV_SCOPE_PROCESS, .period = 1, ON_PID(target.pid));
    perfev_monitor *own =
        OPEN("faults:u", .scope = PERFEV_SCOPE_PROCESS, .flags = PERFEV_NO_INHERIT, .period = 1000000);
    perfev_monitor *cost = OPEN("task-clock:u");
    CHECK(!perfev_enable(m) && !perfev_enable(own));
    wake_threads();
    release(target);
    OK(perfev_enable(cost));
    EQUAL(perfev_drain(own, 300, tally_record, &(tally){0}), 0);
    CHECK(total_of(cost, 0).value < 150000000); // a spin would take all 300 ms
    tally seen = {0};
    drain_to_end(m, tally_record, &seen);
    CHECK(seen.samples >= 3000 && seen.samples == total_of(m, 0).value);
}
