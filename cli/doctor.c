// perfev doctor: what this user can measure here, found by trying.
#include "verify.h"

enum { OPT_VERIFY = OPT_FIRST_OWN };

static const option_spec OPTIONS[] = {
    {OPT_VERIFY, "verify", NULL, "instead, measure workloads whose true counts are known, on each core type"},
    {'j', "json", NULL, "one object"},
    {0},
};

static const usage USAGE = {
    "usage: perfev doctor [OPTIONS]\n\nTries each kind of measurement, and says how to get those that fail.",
    "The exit status is 1 if this user can measure nothing at all; with --verify, if a count is wrong.",
    false,
    {OPTIONS, ROOT_OPTIONS},
};

static const struct {
    const char *key, *title, *events;
    uint32_t scope;
    uint64_t sample;
} TRIALS[] = {
    {"user", "count your own programs in user mode", "page-faults:u", PERFEV_SCOPE_THREAD, 0},
    {"sampling", "sample them, with call chains", "cpu-clock/freq=99/u", PERFEV_SCOPE_THREAD,
     PERFEV_SAMPLE_CALLCHAIN},
    {"hardware", "use hardware counters", "cycles:u", PERFEV_SCOPE_THREAD, 0},
    {"kernel", "see into the kernel", "page-faults:k", PERFEV_SCOPE_THREAD, 0},
    {"system", "measure the whole system", "cpu-clock", PERFEV_SCOPE_SYSTEM, 0},
    {"tracepoints", "record tracepoints with their fields", "sched:sched_switch/period=1/",
     PERFEV_SCOPE_THREAD, PERFEV_SAMPLE_RAW},
    {"probes", "place probes in programs", "uprobe:/proc/self/exe:0", PERFEV_SCOPE_THREAD, 0},
    {"memory", "sample memory accesses", "memory-loads:u", PERFEV_SCOPE_THREAD, 0},
};

typedef struct {
    bool json;
    int listed;
} listing;

static int put_pmu(void *context, const perfev_pmu *pmu) {
    listing *self = context;
    if (self->listed++) fputs(self->json ? "," : ", ", stdout);
    self->json ? put_json(stdout, pmu->name) : (void)put_text(stdout, pmu->name);
    return 0;
}

static void put_limits(const perfev_limits *limits, bool json) {
    int64_t lockable_kib =
        limits->lockable_bytes == UINT64_MAX ? -1 : (int64_t)(limits->lockable_bytes / 1024);
    const char *rights = limits->flags & PERFEV_LIMITS_CAP_SYS_ADMIN ? "CAP_SYS_ADMIN"
                         : limits->flags & PERFEV_LIMITS_CAP_PERFMON ? "CAP_PERFMON"
                                                                     : "none";
    char level[16] = "null";
    if (limits->paranoid != PERFEV_PARANOID_UNKNOWN) snprintf(level, sizeof level, "%d", limits->paranoid);
    if (json) {
        printf("{\"paranoid\":%s,\"cpus\":%u,\"max_freq\":%" PRIu64 ",\"lockable_kib\":%" PRId64
               ",\"max_fds\":%" PRIu64,
               level, limits->n_cpus, limits->max_freq, lockable_kib, limits->max_fds);
        put_json_member(stdout, "capability", rights);
        put_json_member(stdout, "tracefs", limits->tracefs);
        return;
    }
    printf("paranoid level   %s\ncapability       %s\n",
           limits->paranoid == PERFEV_PARANOID_UNKNOWN ? "unknown" : level, rights);
    printf("online CPUs      %u\nhighest rate     %" PRIu64 " Hz\ndescriptors      %" PRIu64 "\n",
           limits->n_cpus, limits->max_freq, limits->max_fds);
    printf(lockable_kib < 0 ? "ring memory      unlimited\n" : "ring memory      %" PRId64 " KiB\n",
           lockable_kib);
    fputs("tracefs          ", stdout);
    put_text(stdout, *limits->tracefs ? limits->tracefs : "not mounted");
}

static bool try_one(size_t index, const perfev_host *host, bool json) {
    perfev_opts opts = {
        .size = sizeof opts, .scope = TRIALS[index].scope, .sample = TRIALS[index].sample, .host = host};
    perfev_monitor *monitor;
    bool works = perfev_open(TRIALS[index].events, &opts, &monitor) == 0;
    const perfev_error *error = perfev_last_error();
    if (json) {
        printf("%s\"%s\":{\"works\":%s", index ? "," : "", TRIALS[index].key,
               works ? "true" : "false,\"error\":");
        if (!works) put_json_error(stdout, error);
        putchar('}');
    } else {
        printf("%-4s %s\n", works ? "yes" : "NO", TRIALS[index].title);
        if (!works) printf("       %s\n       hint: %s\n", error->message, error->hint);
    }
    perfev_close(monitor);
    return works;
}

int doctor_main(int argc, char **argv) {
    listing pmus = {0};
    perfev_host host = {.size = sizeof host};
    bool verifies = false;
    for (int option; (option = next_option(argc, argv, &USAGE)) != -1;) {
        host_option(&host, option);
        pmus.json |= option == 'j';
        verifies |= option == OPT_VERIFY;
    }
    if (optind < argc) usage_error("doctor takes no argument", argv[optind]);
    if (verifies && host.root) usage_error("--verify measures this machine, so it excludes --root", NULL);
    if (verifies) return !verify_machine(pmus.json);
    perfev_limits limits = {.size = sizeof limits};
    if (perfev_get_limits(&host, &limits) < 0) return library_error(NULL);
    put_limits(&limits, pmus.json);
    fputs(pmus.json ? ",\"pmus\":[" : "\nPMUs             ", stdout);
    if (perfev_list_pmus(&host, put_pmu, &pmus) < 0) library_error(NULL);
    fputs(pmus.json ? "],\"can\":{" : "\n\nThis user can:\n", stdout);
    bool any_works = false;
    for (size_t i = 0; i < LENGTH(TRIALS); i++) any_works |= try_one(i, &host, pmus.json);
    if (pmus.json) puts("}}");
    return !any_works;
}
