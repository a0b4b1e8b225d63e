// Resolving a vendor's name as a process's first call, for a machine that is described in a folder. libpfm4,
// the peer, has its tables compiled in.
#include "bench.h"
#include <dlfcn.h>
#include <perfev.h>

enum { L3_MISS = 0x20d1 };

static uint64_t resolve_with_library(const char *root) {
    perfev_events *events;
    perfev_host host = {.size = sizeof host,
                        .root = root,
                        .event_tables = getenv("PERFEV_EVENT_TABLES"),
                        .cpu_id = "GenuineIntel-6-55-4"};
    CHECK(!perfev_events_new(&host, &events) && perfev_events_add(events, "mem_load_retired.l3_miss") >= 0);
    return perfev_events_get(events, 0)->parts[0]->attr->config;
}

static uint64_t resolve_with_libpfm(void *libpfm) {
    enum { USER_LEVEL = 8 };
    int (*initialize)(void) = dlsym(libpfm, "pfm_initialize"), count = 1;
    int (*encode)(const char *, int, char **, int *, uint64_t **, int *) =
        dlsym(libpfm, "pfm_get_event_encoding");
    uint64_t code, *codes = &code;
    CHECK(!initialize() && !encode("skx::MEM_LOAD_RETIRED:L3_MISS", USER_LEVEL, NULL, NULL, &codes, &count));
    return code & 0xffff;
}

void bench_vendor(void) {
    const char *work = "resolve a vendor's name, a process's first call";
    if (!getenv("PERFEV_EVENT_TABLES")) return put_skipped(work, "PERFEV_EVENT_TABLES names no tables");
    char root[] = "/tmp/perfev-bench-XXXXXX";
    CHECK(mkdtemp(root) && !setenv("ROOT", root, 1));
    CHECK(
        !system("cd $ROOT; pmu=sys/bus/event_source/devices/cpu; mkdir -p $pmu/format sys/devices/system/cpu;"
                "echo 0 >sys/devices/system/cpu/online; echo 4 >$pmu/type;"
                "echo config:0-7 >$pmu/format/event; echo config:8-15 >$pmu/format/umask"));
    void *libpfm = dlopen("libpfm.so.4", RTLD_NOW);
    series *times = shared_memory(2 * sizeof *times);
    for (int turn = 0, status; turn < 40; turn += libpfm ? 1 : 2) {
        if (!fork()) {
            setenv("LIBPFM_FORCE_PMU", "skx", 1);
            TIME(times[turn % 2], 1,
                 CHECK((turn % 2 ? resolve_with_libpfm(libpfm) : resolve_with_library(root)) == L3_MISS));
            _exit(0);
        }
        CHECK(wait(&status) > 0 && !status);
    }
    CHECK(!system("rm -r $ROOT"));
    put_figures(work, "us", &times[0], NULL, "libpfm4", &times[1]);
}
