// Descriptors that are handed out, adopted, or opened by the caller's own function.
#include "check.h"
#include <sys/ioctl.h>

static perfev_descriptor fds[1024];

static int get_descriptors(perfev_monitor *m) {
    int count = perfev_get_descriptors(m, fds, LENGTH(fds));
    BETWEEN(count, 1, LENGTH(fds));
    return count;
}

static uint64_t bare_read(int fd) {
    uint64_t words[8];
    CHECK(read(fd, words, sizeof words) >= 8);
    return words[0];
}

TEST(the_descriptors_are_the_kernels_and_close_with_their_monitor) {
    char spec[300];
    snprintf(spec, sizeof spec, "{cs:u,%s},%s", watch_spec(0, ""), watch_spec(1, ""));
    perfev_monitor *m = OPEN(spec);
    EQUAL(perfev_get_descriptors(m, NULL, 0), 3);
    EQUAL(get_descriptors(m), 3);
    OK(perfev_enable(m));
    write_watched(0, 100);
    write_watched(1, 37);
    for (int i = 0; i < 3; i++) {
        uint64_t id;
        CHECK(!ioctl(fds[i].fd, PERF_EVENT_IOC_ID, &id) && fds[i].id == id);
        CHECK(fds[i].event == (uint32_t)i && fds[i].tid == own_tid() && fds[i].cpu == -1 && !fds[i].flags);
        EQUAL(fds[i].leader_fd, fds[i == 1 ? 0 : i].fd);
        EQUAL(fcntl(fds[i].fd, F_GETFD), FD_CLOEXEC);
    }
    EQUAL(bare_read(fds[1].fd), 100);
    EQUAL(bare_read(fds[2].fd), 37);
    OK(perfev_close(m));
    EQUAL(fcntl(fds[0].fd, F_GETFD), -1);
}

static perfev_descriptor describe(int fd, int leader, uint32_t event) {
    OK(fd);
    return (perfev_descriptor){.fd = fd, .leader_fd = leader, .cpu = -1, .tid = own_tid(), .event = event};
}

TEST(an_adopted_group_is_read_and_neither_started_nor_stopped) {
    struct perf_event_attr attrs[] = {watch_attr(0, 0), watch_attr(1, 0)};
    attrs[0].read_format = PERF_FORMAT_GROUP | PERF_FORMAT_ID;
    attrs[1].disabled = 0;
    int leader = bare_open(&attrs[0], 0, -1, -1), member = bare_open(&attrs[1], 0, -1, leader);
    perfev_descriptor given[] = {describe(member, leader, 1), describe(leader, leader, 0)};
    perfev_events *events = list_of(attrs, 1);
    OK(perfev_events_add_attr(events, NULL, &attrs[1], 0));
    perfev_monitor *m;
    OK(perfev_adopt(events, given, 2, NULL, &m));
    write_watched(0, 5);
    EQUAL(total_of(m, 0).value, 0);
    OK(ioctl(leader, PERF_EVENT_IOC_ENABLE, 0));
    write_watched(0, 30);
    write_watched(1, 4);
    CHECK(total_of(m, 0).value == 30 && total_of(m, 1).value == 4 &&
          total_of(m, 1).status == PERFEV_COUNT_EXACT);
    FAILS(perfev_add_target(m, getppid()), STATE, "adopted");
    OK(perfev_close(m));
    write_watched(1, 4);
    EQUAL(bare_read(member), 8);
}

TEST(an_adopted_ring_is_drained_though_its_attr_has_none_of_our_fields) {
    struct perf_event_attr attr = watch_attr(0, 10);
    perfev_descriptor given = describe(bare_open(&attr, 0, -1, -1), -1, 0);
    given.flags = PERFEV_DESCRIPTOR_RING;
    perfev_monitor *m;
    OK(perfev_adopt(list_of(&attr, 1), &given, 1, OPTS(.ring_bytes = 1 << 16), &m));
    CHECK(!close(given.fd) && !perfev_enable(m));
    write_watched(0, 500);
    OK(perfev_disable(m));
    tally seen = {0};
    drain_all(m, tally_record, &seen);
    CHECK(seen.samples == 50 && total_of(m, 0).value == 500);
}

TEST(what_cannot_be_adopted_is_named_and_leaks_nothing) {
    struct perf_event_attr attr = watch_attr(0, 0);
    perfev_descriptor good = describe(bare_open(&attr, 0, -1, -1), -1, 0);
    perfev_descriptor no_event = describe(scratch_file(), -1, 0), twice[] = {good, good};
    perfev_events *events = list_of(&attr, 1);
    attr.read_format = PERF_FORMAT_TOTAL_TIME_ENABLED;
    perfev_events *other_format = list_of(&attr, 1);
    int before = count_fds();
    perfev_monitor *m;
    FAILS(perfev_adopt(events, &no_event, 1, NULL, &m), ARGUMENT, "not a perf event");
    FAILS(perfev_adopt(events, twice, 2, NULL, &m), ARGUMENT, "same event");
    FAILS(perfev_adopt(other_format, &good, 1, NULL, &m), ARGUMENT, "read_format");
    good.event = 1;
    FAILS(perfev_adopt(events, &good, 1, NULL, &m), ARGUMENT, "does not have");
    EQUAL(count_fds(), before);
}

TEST(forked_workers_drain_their_parents_rings_in_turn) {
    perfev_monitor *m = OPEN(watch_spec(0, "/period=1/"), .ring_bytes = 1 << 16);
    uint64_t attr[64] = {0};
    memcpy(attr, event_of(m, 0)->parts[0]->attr, event_of(m, 0)->parts[0]->attr->size);
    int count = get_descriptors(m);
    OK(perfev_enable(m));
    for (int writes = 100; writes <= 200; writes += 100) {
        write_watched(0, writes);
        pid_t pid = fork();
        if (!pid) {
            perfev_monitor *adopted;
            tally seen = {0};
            FAILS(perfev_get_descriptors(m, NULL, 0), FORKED, "forked");
            OK(perfev_adopt(list_of((void *)attr, 1), fds, count, OPTS(.ring_bytes = 1 << 16), &adopted));
            OK(perfev_flush(adopted));
            drain_all(adopted, tally_record, &seen);
            EQUAL(seen.samples, writes);
            _exit(perfev_close(adopted));
        }
        reap((child){pid, -1});
    }
    EQUAL(total_of(m, 0).value, 300);
}

static int open_and_count(void *opens, const struct perf_event_attr *attr, int32_t pid, int32_t cpu,
                          int leader, uint64_t flags) {
    if (!opens) return -EACCES;
    *(int *)opens += attr->type == PERF_TYPE_BREAKPOINT;
    int fd = (int)syscall(SYS_perf_event_open, attr, pid, cpu, leader, (unsigned long)flags);
    return fd < 0 ? -errno : fd;
}

TEST(the_callers_function_opens_every_descriptor_and_its_refusal_is_diagnosed) {
    const char *spec = watch_spec(0, "");
    int opens = 0, before = count_fds();
    OPEN_FAILS(spec, OPTS(.open_fn = open_and_count), PERMISSION, "forbids");
    perfev_monitor *m = OPEN(spec, .open_fn = open_and_count, .open_ctx = &opens);
    worker late;
    start_worker(&late);
    CHECK(opens == 1 && !perfev_add_target(m, late.tid) && opens == 2 && !perfev_enable(m));
    write_watched(0, 100);
    run_worker(&late, 11);
    CHECK(total_of(m, 0).value == 111 && !perfev_close(m));
    end_worker(&late);
    EQUAL(count_fds(), before);
}
