// A caller's own attr means what it says: it is kept, refused, or flagged.
#include "check.h"
#include <time.h>

static struct perf_event_attr faults_attr(uint64_t period) {
    return (struct perf_event_attr){.type = PERF_TYPE_SOFTWARE,
                                    .size = sizeof(struct perf_event_attr),
                                    .config = PERF_COUNT_SW_PAGE_FAULTS,
                                    .sample_period = period,
                                    .exclude_kernel = 1,
                                    .exclude_hv = 1};
}

static perfev_monitor *monitor;

static int open_attr(struct perf_event_attr attr, const perfev_opts *opts) {
    return perfev_open_events(list_of(&attr, 1), opts, &monitor);
}

static const struct perf_event_attr *opened(size_t event) {
    return event_of(monitor, event)->parts[0]->attr;
}

static void check_flagged(struct perf_event_attr attr, const char *word) {
    OK(open_attr(attr, NULL));
    CHECK(event_of(monitor, 0)->flags & PERFEV_EVENT_ATTR_CHANGED & PERFEV_EVENT_COMPROMISES);
    CHECK(strstr(event_of(monitor, 0)->note, word) && !perfev_close(monitor));
}

TEST(whatever_the_options_override_is_flagged) {
    struct perf_event_attr plain = faults_attr(10), inherits = plain, clocked = plain, backward = plain,
                           wakes = plain, on_exec = plain;
    inherits.inherit = clocked.use_clockid = backward.write_backward = on_exec.enable_on_exec = 1;
    clocked.clockid = CLOCK_REALTIME;
    wakes.wakeup_events = 5;
    check_flagged(inherits, "inherit");
    check_flagged(clocked, "clock");
    check_flagged(backward, "write_backward");
    check_flagged(wakes, "wake-up");
    check_flagged(on_exec, "enable_on_exec");
    CHECK(!open_attr(plain, NULL) && !(event_of(monitor, 0)->flags & PERFEV_EVENT_COMPROMISES));
}

TEST(a_kept_attr_wins_over_the_options_or_fails_the_open) {
    struct perf_event_attr attrs[] = {watch_attr(0, 1), watch_attr(1, 0)};
    attrs[0].sample_type = PERF_SAMPLE_TID;
    attrs[0].inherit = attrs[0].use_clockid = attrs[0].wakeup_events = 1;
    attrs[0].clockid = CLOCK_MONOTONIC_RAW;
    OK(perfev_open_events(list_of(attrs, 2),
                          OPTS(.flags = PERFEV_KEEP_ATTR, .period = 5, .sample = PERFEV_SAMPLE_ADDR),
                          &monitor));
    CHECK(opened(0)->sample_type == (PERF_SAMPLE_TID | PERF_SAMPLE_IDENTIFIER | PERF_SAMPLE_TIME));
    CHECK(opened(0)->clockid == CLOCK_MONOTONIC_RAW && opened(0)->wakeup_events == 1 &&
          !opened(0)->watermark && !opened(1)->sample_period && !opened(1)->inherit);
    OK(perfev_enable(monitor));
    worker late;
    start_worker(&late);
    run_worker(&late, 30);
    write_watched(1, 100);
    OK(perfev_disable(monitor));
    end_worker(&late);
    tally seen = {0};
    drain_all(monitor, tally_record, &seen);
    CHECK(seen.samples == 30 && total_of(monitor, 1).value == 100 && !perfev_close(monitor));

    FAILS(open_attr(attrs[0], OPTS(.flags = PERFEV_KEEP_ATTR, .clock = PERFEV_CLOCK_MONOTONIC)), ARGUMENT,
          "clock");
    FAILS(open_attr(attrs[0], OPTS(.flags = PERFEV_KEEP_ATTR | PERFEV_OVERWRITE)), ARGUMENT,
          "write_backward");
}

TEST(a_contradiction_is_not_blamed_on_the_kernels_age) {
    // The bits are set by number, as the headers of an old C library lack their names.
    const uint64_t REMOVE_ON_EXEC = 1ull << 36, SIGTRAP_BIT = 1ull << 37;
    struct perf_event_attr attr = faults_attr(1000000), whole = attr;
    const size_t flags_at = offsetof(struct perf_event_attr, read_format) + sizeof attr.read_format;
    *(volatile uint64_t *)((char *)&attr + flags_at) |= SIGTRAP_BIT;
    *(volatile uint64_t *)((char *)&whole + flags_at) |= SIGTRAP_BIT | REMOVE_ON_EXEC;
    if (bare_open(&whole, 0, -1, -1) >= 0)
        FAILS(open_attr(attr, NULL), ARGUMENT, "needs remove_on_exec");
    else
        FAILS(open_attr(attr, NULL), OLD_KERNEL, "sigtrap");
}

TEST(a_member_that_comes_to_lead_takes_over_pinned_and_exclusive) {
    monitor = OPEN("{software/config=9999/,faults,task-clock}:uD", .flags = PERFEV_PARTIAL);
    CHECK(opened(1)->pinned && !opened(2)->pinned && event_of(monitor, 2)->leader == 1);
    monitor = OPEN("{software/config=9999/,faults}:ue", .flags = PERFEV_PARTIAL);
    CHECK(opened(1)->exclusive);
}

static int count_chains(void *chains, const perfev_record *record) {
    *(int *)chains += record->type == PERFEV_RECORD_SAMPLE && record->n_callchain > 1;
    return 0;
}

TEST(an_ordinary_user_gets_call_chains_for_a_raw_attr) {
    become_user();
    for (int is_own_field = 0; is_own_field <= 1; is_own_field++) {
        struct perf_event_attr attr = watch_attr(0, 1);
        attr.sample_type = is_own_field ? PERF_SAMPLE_CALLCHAIN : 0;
        OK(open_attr(attr, is_own_field ? OPTS(.flags = PERFEV_FALLBACK)
                                        : OPTS(.sample = PERFEV_SAMPLE_CALLCHAIN)));
        OK(perfev_enable(monitor));
        write_watched(0, 20);
        OK(perfev_disable(monitor));
        int chains = 0;
        drain_all(monitor, count_chains, &chains);
        CHECK(chains == 20 && !perfev_close(monitor));
    }
}

TEST(no_other_event_stands_in_where_that_is_forbidden) {
    OPEN_FAILS("memory-loads:u",
               OPTS(.flags = PERFEV_FALLBACK | PERFEV_NO_SUBSTITUTE,
                    .host = &(perfev_host){.size = sizeof(perfev_host), .pmus = "/proc/self/fdinfo"}),
               NO_PMU, "memory");
    become_user();
    monitor = OPEN("faults", .flags = PERFEV_FALLBACK | PERFEV_NO_SUBSTITUTE);
    CHECK(event_of(monitor, 0)->flags & PERFEV_EVENT_USER_ONLY);
}

static int count_addresses(void *counts, const perfev_record *record) {
    if (record->type == PERFEV_RECORD_SAMPLE)
        ((int *)counts)[record->event] += !!(record->fields & PERFEV_SAMPLE_ADDR);
    return 0;
}

TEST(terms_give_one_event_its_own_fields_and_cpus) {
    char terms[64], spec[300];
    int cpu = sched_getcpu(), addresses[2] = {0};
    pin_to(cpu);
    snprintf(terms, sizeof terms, "/period=1,sample=0x8,cpu=%d/", cpu);
    snprintf(spec, sizeof spec, "%s,%s", watch_spec(0, terms), watch_spec(1, "/period=1/"));
    monitor = OPEN(spec);
    perfev_descriptor fds[2];
    CHECK(perfev_get_descriptors(monitor, fds, 2) >= 2 && fds[0].cpu == cpu && fds[1].event == 1 &&
          !perfev_enable(monitor));
    write_watched(0, 30);
    write_watched(1, 40);
    OK(perfev_disable(monitor));
    drain_all(monitor, count_addresses, addresses);
    CHECK(addresses[0] == 30 && addresses[1] == 0 && stats_of(monitor).samples == 70);
}

TEST(libpfms_spellings_resolve_on_request) {
    const char *names[] = {"perf::PAGE-FAULTS:u", "PERF_COUNT_SW_PAGE_FAULTS:u",
                           "perf::perf_count_sw_page_faults:u=1:k=0"};
    perfev_host host = {.size = sizeof host, .flags = PERFEV_HOST_PFM_NAMES};
    for (size_t i = 0; i < LENGTH(names); i++) {
        monitor = OPEN(names[i], .host = &host);
        CHECK(opened(0)->config == PERF_COUNT_SW_PAGE_FAULTS && opened(0)->exclude_kernel &&
              !opened(0)->exclude_user);
        CHECK(perfev_open(names[i], NULL, &monitor) < 0);
    }
    CHECK(perfev_open("INST_RETIRED:ANY_P", NULL, &monitor) < 0 && error_says("pfm"));
}

TEST(the_time_scale_is_that_of_the_control_page) {
    struct perf_event_attr attr = faults_attr(1000000);
    volatile struct perf_event_mmap_page *page =
        mmap(NULL, 2 * page_bytes(), PROT_READ | PROT_WRITE, MAP_SHARED, bare_open(&attr, 0, -1, -1), 0);
    CHECK(page != MAP_FAILED);
    perfev_stats stats = stats_of(OPEN("cs/period=1/u", .clock = PERFEV_CLOCK_PERF));
    EQUAL(stats.time_mult, page->cap_user_time_zero ? page->time_mult : 0);
    EQUAL(stats.time_shift, page->cap_user_time_zero ? page->time_shift : 0);
}
