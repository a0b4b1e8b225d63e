// Metrics and vendors' names, on the real kernel.
#include "check.h"
#include <math.h>

static perfev_monitor *open_metrics(const char *spec, const perfev_opts *opts) {
    perfev_events *events;
    perfev_monitor *monitor;
    OK(perfev_events_new(NULL, &events));
    EQUAL(perfev_events_add_metrics(events, spec, 0), 0);
    OK(perfev_open_events(events, opts, &monitor));
    OK(perfev_events_close(events));
    return monitor;
}

static perfev_value value_of(perfev_monitor *monitor, size_t metric, uint64_t elapsed_ns) {
    perfev_count counts[32];
    perfev_value found = {.size = sizeof found};
    int n = perfev_read(monitor, PERFEV_TOTAL, counts, LENGTH(counts));
    BETWEEN(n, 1, LENGTH(counts));
    perfev_times times = {.size = sizeof times, .elapsed_ns = elapsed_ns};
    OK(perfev_events_evaluate(perfev_get_events(monitor), metric, counts, n, &times, &found));
    return found;
}

TEST(an_expression_gives_the_ratio_of_known_counts) {
    char spec[256], first[64];
    snprintf(first, sizeof first, "mem:%p:w:u", (void *)watched[0]);
    watch_spec(0, ""); // it skips without breakpoints
    snprintf(spec, sizeof spec, "ratio = %s / mem:%p:w:u, rate=%s/duration_time", first, (void *)watched[1],
             first);
    perfev_monitor *monitor = open_metrics(spec, NULL);
    CHECK(isnan(value_of(monitor, 0, 0).value));
    EQUAL(value_of(monitor, 0, 0).status, PERFEV_COUNT_NEVER_RAN);
    OK(perfev_enable(monitor));
    write_watched(0, 300);
    CHECK(isnan(value_of(monitor, 0, 0).value));
    write_watched(1, 40);
    CHECK(value_of(monitor, 0, 0).value == 7.5 && value_of(monitor, 1, 2000000000).value == 150);
    EQUAL(value_of(monitor, 0, 0).status, PERFEV_COUNT_EXACT);
    EQUAL(value_of(monitor, 1, 0).status, PERFEV_COUNT_NEVER_RAN);
    // The two metrics share the first event.
    EQUAL(perfev_events_count(perfev_get_events(monitor)), 2);
    CHECK(!strcmp(perfev_events_get_metric(perfev_get_events(monitor), 0)->name, "ratio"));
}

TEST(a_clock_in_the_place_of_cycles_gives_no_frequency) {
    perfev_limits limits = {.size = sizeof limits};
    OK(perfev_get_limits(NULL, &limits));
    if (limits.flags & PERFEV_LIMITS_CORE_PMU) skip("no-pmu", "this machine has a PMU");
    perfev_monitor *monitor = open_metrics("frequency", OPTS(.flags = PERFEV_FALLBACK | PERFEV_PARTIAL));
    OK(perfev_enable(monitor));
    spin_ms(2);
    perfev_value found = value_of(monitor, 0, 1);
    CHECK(isnan(found.value) && found.status == PERFEV_COUNT_NOT_OPENED && found.compromises);
}

// The emulated core takes one cycle for each instruction.
TEST(a_loop_has_its_known_instructions_per_cycle) {
    need_guest(true);
    perfev_monitor *monitor = open_metrics("ipc, by_arms_names = INST_RETIRED:u / cpu_cycles:u", NULL);
    OK(perfev_enable(monitor));
    spin_ms(20);
    OK(perfev_disable(monitor));
    for (size_t metric = 0; metric < 2; metric++) {
        BETWEEN(value_of(monitor, metric, 0).value * 1000, 999, 1001);
        EQUAL(value_of(monitor, metric, 0).status, PERFEV_COUNT_EXACT);
    }
}

TEST(a_metric_of_multiplexed_events_is_an_estimate) {
    need_guest(true);
    perfev_events *events;
    perfev_monitor *monitor;
    OK(perfev_events_new(NULL, &events));
    for (int i = 0; i < 12; i++) OK(perfev_events_add(events, "instructions"));
    OK(perfev_events_add_metrics(events, "ipc", 0));
    OK(perfev_open_events(events, NULL, &monitor));
    OK(perfev_enable(monitor));
    spin_ms(100);
    // Its two events are one group, so their ratio holds all the same.
    BETWEEN(value_of(monitor, 0, 0).value * 1000, 999, 1001);
    EQUAL(value_of(monitor, 0, 0).status, PERFEV_COUNT_SCALED);
}

TEST(a_table_is_chosen_by_the_cores_own_identity) {
    need_guest(true);
    char folder[] = "/tmp/tables-XXXXXX", path[64];
    CHECK(mkdtemp(folder));
    snprintf(path, sizeof path, "%s/core.json", folder);
    OK(close(creat(path, 0600)));
    write_file(path, "{\"cpuid\": \"0x41d0b\", \"events\": [{\"name\": \"Done\", \"code\": 8}]}");
    perfev_monitor *monitor =
        OPEN("{done,instructions}:u", .host = &(perfev_host){sizeof(perfev_host), .event_tables = folder});
    OK(perfev_enable(monitor));
    spin_ms(5);
    OK(perfev_disable(monitor));
    CHECK(total_of(monitor, 0).value > 1000 && total_of(monitor, 0).value == total_of(monitor, 1).value);
}
