// What samples and the other records hold.
#include "check.h"
#include <sys/prctl.h>
#include <time.h>

static void spin_200ms(void) {
    spin_ms(200);
}

static int count_hot(void *counts, const perfev_record *record) {
    if (record->type == PERFEV_RECORD_SAMPLE) ((int *)counts)[is_in_hot_function(record->ip)]++;
    CHECK(record->type != PERFEV_RECORD_SAMPLE || (record->misc & PERFEV_MISC_MODE_MASK) == PERFEV_MISC_USER);
    return 0;
}

TEST(an_ordinary_users_samples_fall_in_the_childs_hot_function) {
    if (geteuid() == 0) become_user();
    child target = fork_held(spin_200ms);
    perfev_monitor *m = OPEN("cpu-clock:u", .scope = PERFEV_SCOPE_PROCESS, .freq = 997, ON_PID(target.pid));
    OK(perfev_enable(m));
    release(target);
    int counts[2] = {0};
    drain_to_end(m, count_hot, counts);
    CHECK(counts[1] >= 50 && counts[1] >= 9 * counts[0]);
    EQUAL(stats_of(m).samples, counts[0] + counts[1]);
    EQUAL(perfev_drain(m, 0, count_hot, counts), -ENODATA);
}

typedef struct {
    char *pages;
    size_t seen;
    uint64_t since, id;
    uint32_t trimmed;
} expectation;

static bool is_expected(expectation *self, const perfev_record *record) {
    if (record->type != PERFEV_RECORD_SAMPLE || record->addr - (uintptr_t)self->pages >= 1000 * page_bytes())
        return false;
    EQUAL(record->addr, (uintptr_t)self->pages + self->seen++ * page_bytes());
    return true;
}

static int check_fields(void *context, const perfev_record *r) {
    expectation *self = context;
    if (!is_expected(self, r)) return 0;
    CHECK(r->size == sizeof *r && r->event == 1 && r->pid == getpid() && r->tid == own_tid() &&
          r->cpu == sched_getcpu() && r->period == 1);
    BETWEEN(r->time / 1000000, self->since, now_ms());
    CHECK(r->n_callchain >= 2 && r->callchain[0] == PERFEV_CONTEXT_USER && r->callchain[1] == r->ip &&
          r->stream_id == r->id);
    CHECK(r->regs_abi == sizeof(void *) / 4 && r->n_regs >= 12 && r->n_regs_intr == r->n_regs);
    bool has_ip = false;
    for (uint32_t i = 0; i < r->n_regs; i++) has_ip |= r->regs[i] == r->ip;
    CHECK(has_ip && r->n_stack > 0 && r->n_stack <= 2048 && r->n_raw == 4 && !r->n_branches && !r->body &&
          !r->n_trailer);
    CHECK((uintptr_t)r->bytes % 8 == 0 && ((const struct perf_event_header *)r->bytes)->size == r->n_bytes);
    CHECK(r->fields & PERFEV_SAMPLE_PERIOD && r->fields & PERFEV_SAMPLE_DATA_SRC &&
          !(r->fields & PERFEV_SAMPLE_READ) && r->data_src);
    return 0;
}

TEST(every_field_of_a_sample_is_decoded) {
    pin_to(sched_getcpu());
    uint64_t fields = PERFEV_SAMPLE_ADDR | PERFEV_SAMPLE_CALLCHAIN | PERFEV_SAMPLE_STREAM_ID |
                      PERFEV_SAMPLE_RAW | PERFEV_SAMPLE_REGS_USER | PERFEV_SAMPLE_REGS_INTR |
                      PERFEV_SAMPLE_WEIGHT | PERFEV_SAMPLE_DATA_SRC | PERFEV_SAMPLE_TRANSACTION;
    perfev_monitor *m = OPEN("task-clock:u,page-faults/period=1/u", .sample = fields, .stack_bytes = 2045);
    expectation self = {.pages = fresh_pages(1000), .since = now_ms()};
    OK(perfev_enable(m));
    touch(self.pages, 50);
    OK(perfev_disable(m));
    drain_all(m, check_fields, &self);
    EQUAL(self.seen, 50);
}

static int check_stack(void *context, const perfev_record *record) {
    if (!is_expected(context, record)) return 0;
    CHECK(record->n_stack == 60000 && memmem(record->stack, record->n_stack, "start of the mark", 17));
    const char *mark = memmem(record->stack, record->n_stack, "start of the mark", 17);
    for (int i = 17; i < 50000; i++) CHECK(mark[i] == (char)(i % 251));
    return 0;
}

TEST(a_record_across_the_rings_end_arrives_whole) {
    pin_to(sched_getcpu());
    volatile char mark[64000];
    for (int i = 0; i < 64000; i++) mark[i] = i < 17 ? "start of the mark"[i] : (char)(i % 251);
    for (uint64_t flags = 0; flags <= PERFEV_UNORDERED; flags += PERFEV_UNORDERED) {
        perfev_monitor *m = OPEN("page-faults:u", .flags = flags, .period = 1, .sample = PERFEV_SAMPLE_ADDR,
                                 .stack_bytes = 60000, .ring_bytes = 256 << 10);
        expectation self = {.pages = fresh_pages(1000)};
        CHECK(!perfev_enable(m) && !perfev_disable(m));
        for (int i = 0; i < 30; i++) {
            drain_all(m, check_stack, &self);
            OK(perfev_enable(m));
            touch(self.pages + i * page_bytes(), 1);
            OK(perfev_disable(m));
        }
        drain_all(m, check_stack, &self);
        EQUAL(self.seen, 30 + mark[251]);
    }
}

TEST(a_fixed_period_samples_one_in_n_and_rings_are_rounded_up) {
    pin_to(sched_getcpu());
    perfev_monitor *m =
        OPEN("page-faults:u", .period = 100, .sample = PERFEV_SAMPLE_PERIOD, .ring_bytes = 8193);
    EQUAL(stats_of(m).ring_bytes, page_bytes() > 16384 ? page_bytes() : 16384);
    OK(perfev_enable(m));
    fault(1000);
    OK(perfev_disable(m));
    EQUAL(perfev_drain(m, 0, tally_record, &(tally){0}), 10);
    OPEN_FAILS("cpu-clock:u", OPTS(.freq = 99, .stack_bytes = 65528, .ring_bytes = 65536), RING_SIZE,
               "131072");
    FAILS(perfev_drain(OPEN("cs:u"), 0, tally_record, NULL), STATE, "give a rate");
}

static int check_counts(void *seen, const perfev_record *record) {
    CHECK(record->event == 0 && record->n_counts == 2 && record->counts[0].event == 0 &&
          record->counts[1].event == 1);
    EQUAL(record->counts[0].value, 100 * ++*(int *)seen);
    BETWEEN(record->counts[1].value, record->counts[0].value - 10, record->counts[0].value);
    return 0;
}

TEST(only_the_leader_of_a_sampled_group_samples_and_carries_the_counts) {
    pin_to(sched_getcpu());
    perfev_monitor *m = OPEN("{page-faults,minor-faults}:uS", .period = 100);
    OK(perfev_enable(m));
    fault(1000);
    OK(perfev_disable(m));
    int seen = 0;
    drain_all(m, check_counts, &seen);
    EQUAL(seen, 10);
}

static int check_layouts(void *counts, const perfev_record *record) {
    CHECK(record->event < 2 && !record->n_callchain == (record->event == 0) &&
          !record->addr == (record->event == 1));
    ((int *)counts)[record->event]++;
    return 0;
}

TEST(events_with_different_layouts_share_a_ring) {
    struct perf_event_attr attr = {.type = PERF_TYPE_SOFTWARE,
                                   .size = sizeof attr,
                                   .config = PERF_COUNT_SW_PAGE_FAULTS,
                                   .sample_period = 1,
                                   .sample_type = PERF_SAMPLE_ADDR,
                                   .exclude_kernel = 1,
                                   .exclude_callchain_kernel = 1};
    perfev_events *events;
    perfev_monitor *m;
    CHECK(!perfev_events_new(NULL, &events) && !perfev_events_add_attr(events, NULL, &attr, -1));
    attr.config = PERF_COUNT_SW_PAGE_FAULTS_MIN;
    attr.sample_type = PERF_SAMPLE_IP | PERF_SAMPLE_TID | PERF_SAMPLE_CALLCHAIN;
    OK(perfev_events_add_attr(events, NULL, &attr, -1));
    OK(perfev_open_events(events, NULL, &m));
    EQUAL(event_of(m, 0)->parts[0]->attr->sample_type,
          PERF_SAMPLE_ADDR | PERF_SAMPLE_IDENTIFIER | PERF_SAMPLE_TIME);
    EQUAL(count_ring_mappings(), stats_of(m).n_fds / 2);
    OK(perfev_enable(m));
    fault(200);
    OK(perfev_disable(m));
    int counts[2] = {0};
    drain_all(m, check_layouts, counts);
    CHECK(counts[0] >= 200 && counts[1] >= 200);
}

typedef struct {
    tally all;
    char *page;
    int mappings, renames, own_code, kernel_mappings, switches_out;
} side_band;

static int check_side_band(void *context, const perfev_record *record) {
    side_band *self = context;
    const perfev_mmap *map = record->body;
    if (record->type == PERFEV_RECORD_MMAP2) {
        self->mappings += map->addr == (uintptr_t)self->page && map->len == page_bytes() &&
                          map->prot & PROT_EXEC && record->n_trailer;
        self->own_code += map->addr <= (uintptr_t)spin_ms && (uintptr_t)spin_ms < map->addr + map->len &&
                          strstr(map->path, "c-tests") && !self->all.samples;
    }
    self->kernel_mappings +=
        record->type == PERFEV_RECORD_MMAP && map->pid == -1 && !strncmp(map->path, "[kernel.kallsyms]", 17);
    self->renames +=
        record->type == PERFEV_RECORD_COMM && !strcmp(((const perfev_comm *)record->body)->name, "renamed");
    self->switches_out += record->type == PERFEV_RECORD_SWITCH &&
                          ((const perfev_switch *)record->body)->out && record->tid == getpid();
    if (record->type == PERFEV_RECORD_FORK) EQUAL(((const perfev_task *)record->body)->ppid, getpid());
    return tally_record(&self->all, record);
}

static void nothing(void) {}

TEST(side_band_records_come_once_and_what_predates_the_open_comes_first) {
    if (geteuid() == 0) become_user();
    const char *specs[] = {"faults/period=1/u,minor-faults/period=1/u,cpu-clock/freq=99/u", "dummy:u"};
    for (size_t i = 0; i < LENGTH(specs); i++) {
        prctl(PR_SET_NAME, "before");
        perfev_monitor *m = OPEN(specs[i], .flags = PERFEV_SYNTHESIZE | PERFEV_SWITCHES | PERFEV_INHERIT);
        OK(perfev_enable(m));
        side_band self = {
            .page = mmap(NULL, page_bytes(), PROT_READ | PROT_EXEC, MAP_SHARED | MAP_ANONYMOUS, -1, 0)};
        prctl(PR_SET_NAME, "renamed");
        child born = fork_held(nothing);
        release(born);
        reap(born);
        for (int nap = 0; nap < 20; nap++) usleep(3000);
        OK(perfev_disable(m));
        drain_all(m, check_side_band, &self);
        CHECK(self.mappings == 1 && self.renames == 1 && self.own_code == 1 && self.kernel_mappings == 1 &&
              !self.all.steps_back);
        CHECK(self.all.by_type[PERFEV_RECORD_FORK] == 1 && self.all.by_type[PERFEV_RECORD_EXIT] == 1 &&
              self.switches_out >= 15);
        EQUAL(perfev_read(m, PERFEV_BY_PART, NULL, 0), i ? 1 : 3);
        OK(perfev_close(m));
    }
}

static int check_clock(void *clock, const perfev_record *record) {
    struct timespec now;
    clock_gettime(*(clockid_t *)clock, &now);
    BETWEEN(record->time / 1000000000, now.tv_sec - 5, now.tv_sec);
    return 1;
}

TEST(the_clock_can_be_chosen) {
    perfev_monitor *m = OPEN("faults:u", .period = 1, .clock = PERFEV_CLOCK_REALTIME);
    OK(perfev_enable(m));
    fault(1);
    EQUAL(perfev_drain(m, -1, check_clock, &(clockid_t){CLOCK_REALTIME}), -ECANCELED);
}

static int check_snapshot(void *context, const perfev_record *record) {
    expectation *self = context;
    if (record->type == PERFEV_RECORD_COMM && !self->id) self->trimmed = 1;
    if (record->type != PERFEV_RECORD_SAMPLE || record->addr - (uintptr_t)self->pages >= 1000 * page_bytes())
        return 0;
    if (!self->id++) self->seen = (record->addr - (uintptr_t)self->pages) / page_bytes();
    return !is_expected(self, record);
}

TEST(a_snapshot_has_the_newest_records_in_order_and_only_once) {
    pin_to(sched_getcpu());
    perfev_monitor *m = OPEN("faults:u", .flags = PERFEV_OVERWRITE | PERFEV_SYNTHESIZE, .period = 1,
                             .sample = PERFEV_SAMPLE_ADDR, .ring_bytes = 16384);
    for (int round = 0; round < 2; round++) {
        expectation self = {.pages = fresh_pages(1000)};
        OK(perfev_enable(m));
        touch(self.pages, 1000);
        OK(perfev_disable(m));
        CHECK(perfev_drain(m, 0, check_snapshot, &self) > 0 && self.trimmed);
        EQUAL(self.seen, 1000);
        BETWEEN(self.id, 16384 / 56 - 5, 16384 / 56);
        EQUAL(perfev_drain(m, 0, check_snapshot, &self), 0);
    }
    EQUAL(stats_of(m).lost_kernel, 0);
}

static void map_code(void) {
    CHECK(mmap(NULL, page_bytes(), PROT_READ | PROT_EXEC, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0) != MAP_FAILED);
}

TEST(a_mapping_is_recorded_on_two_cpus_when_one_is_listed) {
    int cpus[2];
    char first[16];
    need_two_cpus(cpus);
    snprintf(first, sizeof first, "%d", cpus[0]);
    perfev_monitor *m = OPEN("faults:u", .period = 1, .flags = PERFEV_MAPS | PERFEV_SWITCHES, .cpus = first);
    pin_to(cpus[1]);
    OK(perfev_enable(m));
    map_code(), fault(10), usleep(1000);
    OK(perfev_disable(m));
    tally seen = {0};
    drain_all(m, tally_record, &seen);
    CHECK(seen.by_type[PERFEV_RECORD_MMAP2] == 1 && seen.others == 1 && !seen.samples);
    EQUAL(perfev_read(m, PERFEV_BY_CPU, NULL, 0), 1);
}

TEST(a_disabled_group_whose_member_samples_records_nothing) {
    perfev_monitor *m = OPEN("{faults,cpu-clock/period=100000/}:u", .flags = PERFEV_MAPS | PERFEV_SWITCHES);
    tally seen = {0};
    for (uint64_t is_enabled = 0; is_enabled < 2; is_enabled++) {
        map_code(), usleep(1000);
        OK(perfev_flush(m));
        drain_all(m, tally_record, &seen);
        CHECK(seen.by_type[PERFEV_RECORD_MMAP2] == is_enabled && !seen.others == !is_enabled &&
              !perfev_enable(m));
    }
}

static int count_by_event(void *counts, const perfev_record *record) {
    CHECK(record->event < 2);
    return !++((uint64_t *)counts)[record->event];
}

TEST(two_samplers_of_one_software_event_are_told_apart_or_refused) {
    OPEN_FAILS("faults:u,cs:u,page-faults:u", OPTS(.period = 1), UNSUPPORTED, "same software event");
    perfev_monitor *both[] = {OPEN("cpu-clock/period=1000000000/u,faults:u", .period = 1),
                              OPEN("cpu-clock/period=1000000000/u,faults:u", .period = 1)};
    CHECK(!perfev_enable(both[0]) && !perfev_enable(both[1]));
    fault(100);
    for (int i = 0; i < 2; i++) {
        uint64_t counts[2] = {0};
        OK(perfev_disable(both[i]));
        drain_all(both[i], count_by_event, counts);
        EQUAL(counts[1], total_of(both[i], 1).value);
    }
}
