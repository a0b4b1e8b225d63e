// Uprobes on a function of this program.
#include "check.h"

__attribute__((noinline, used)) static void *probed(void *unused) {
    __asm__ volatile("nop");
    return unused;
}

static void call_probed(int count) {
    void *(*volatile function)(void *) = probed;
    for (int i = 0; i < count; i++) function(NULL);
}

static char path[256];

// Sets path, and returns the function's offset in that file.
static unsigned long find_probed(void) {
    need_root();
    if (sizeof(void *) == 4 && getenv("PERFEV_GUEST"))
        skip("32-bit", "the kernel puts no probes into 32-bit code");
    FILE *maps = fopen("/proc/self/maps", "r");
    unsigned long start, end, offset, address = (uintptr_t)probed;
    char line[512];
    do CHECK(fgets(line, sizeof line, maps));
    while (sscanf(line, "%lx-%lx %*s %lx %*s %*s %255[^\n]", &start, &end, &offset, path) != 4 ||
           address < start || end <= address);
    fclose(maps);
    return address - start + offset;
}

static const char *probe_spec(const char *kind) {
    static char spec[400];
    unsigned long offset = find_probed();
    snprintf(spec, sizeof spec, "%s:%s:%#lx", kind, path, offset);
    return spec;
}

TEST(a_uprobe_counts_n_of_n) {
    perfev_monitor *entries = OPEN(probe_spec("uprobe")), *returns = OPEN(probe_spec("uretprobe"));
    CHECK(!perfev_enable(entries) && !perfev_enable(returns));
    call_probed(100);
    EQUAL(total_of(entries, 0).value, 100);
    EQUAL(total_of(returns, 0).value, 100);
    OPEN_FAILS("uprobe:/no/such/file:0x10", NULL, UNKNOWN_EVENT, "/no/such/file");
    OPEN_FAILS("uprobe:/proc:0x10", NULL, UNSUPPORTED, "not a regular file");
}

static void call_in_new_threads(void) {
    for (int i = 0; i < 40; i++) {
        pthread_t thread;
        CHECK(!pthread_create(&thread, NULL, probed, NULL) && !pthread_join(thread, NULL));
    }
}

static bool is_defined_in_tracefs(void) {
    char subsystem[64];
    snprintf(subsystem, sizeof subsystem, "/sys/kernel/tracing/events/perfev_%d", getpid());
    return !access(subsystem, F_OK);
}

TEST(a_uprobe_follows_new_threads_and_children_and_leaves_nothing_behind) {
    // Tracefs need not be mounted for the first.
    for (int is_mounted = 0; is_mounted <= 1; is_mounted++) {
        if (is_mounted) need_tracefs();
        perfev_monitor *m = OPEN(probe_spec("uprobe"), .scope = PERFEV_SCOPE_PROCESS, .period = 1);
        CHECK(!(event_of(m, 0)->flags & PERFEV_EVENT_COMPROMISES) && !perfev_enable(m));
        call_probed(1);
        call_in_new_threads();
        child other = fork_held(call_in_new_threads);
        release(other);
        reap(other);
        OK(perfev_disable(m));
        tally seen = {0};
        drain_all(m, tally_record, &seen);
        CHECK(total_of(m, 0).value == 81 && seen.samples == 81 && (!is_mounted || is_defined_in_tracefs()));
        CHECK(!perfev_close(m) && !is_defined_in_tracefs());
    }
}

TEST(a_uprobe_without_tracefs_is_never_inherited) {
    const char *spec = probe_spec("uprobe");
    perfev_host host = {.size = sizeof host, .root = "/", .tracefs = "/no/such/folder"};
    OPEN_FAILS(spec, OPTS(.scope = PERFEV_SCOPE_PROCESS, .host = &host), UNSUPPORTED, "PERFEV_NO_INHERIT");
    perfev_monitor *m = OPEN(spec, .scope = PERFEV_SCOPE_PROCESS, .host = &host, .flags = PERFEV_FALLBACK);
    CHECK(event_of(m, 0)->flags & PERFEV_EVENT_NOT_INHERITED && !perfev_enable(m));
    call_probed(100);
    call_in_new_threads();
    EQUAL(total_of(m, 0).value, 100);
}

TEST(a_raw_probes_path_is_copied) {
    perfev_events *named;
    CHECK(!perfev_events_new(NULL, &named) && !perfev_events_add(named, probe_spec("uprobe")));
    struct perf_event_attr attr = {.type = perfev_events_get(named, 0)->parts[0]->attr->type,
                                   .size = sizeof attr,
                                   .config1 = (uintptr_t)path,
                                   .config2 = find_probed()};
    perfev_events *right = list_of(&attr, 1);
    strcpy(path, "/no/such/binary");
    perfev_events *wrong = list_of(&attr, 1);
    memset(path, 0, sizeof path);
    perfev_monitor *m;
    FAILS(perfev_open_events(wrong, NULL, &m), UNKNOWN_EVENT, "/no/such/binary");
    CHECK(!perfev_open_events(right, NULL, &m) && !perfev_events_close(right) && !perfev_enable(m));
    call_probed(200);
    EQUAL(total_of(m, 0).value, 200);
}
