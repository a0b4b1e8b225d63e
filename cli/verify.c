// perfev doctor --verify: finds the core types, runs the checks on each, and prints what came of them.
#include "verify.h"
#include <sched.h>
#include <sys/utsname.h>
#include <unistd.h>

enum { MAX_CORE_TYPES = 16 };

typedef struct {
    cpu_set_t allowed;
    size_t count;
    char names[MAX_CORE_TYPES][64];
    // One CPU of each type; -1 if this process may run on none.
    int cpus[MAX_CORE_TYPES];
} core_types;

typedef struct {
    bool json;
    int by_outcome[3];
} results;

static const char *const OUTCOMES[] = {[HELD] = "held", [FAILED] = "failed", [LACKING] = "lacking"};

// The first allowed CPU in a list such as "0-3,8", where an empty one is all; -1 if there is none.
static int first_allowed(const char *list, const cpu_set_t *allowed) {
    char *rest = (char *)(*list ? list : "0-1023");
    do {
        long first = strtol(rest, &rest, 10), last = *rest == '-' ? strtol(rest + 1, &rest, 10) : first;
        for (size_t cpu = first; (long)cpu <= last && cpu < CPU_SETSIZE; cpu++)
            if (CPU_ISSET(cpu, allowed)) return (int)cpu;
    } while (*rest++ == ',');
    return -1;
}

static void add_core_type(core_types *types, const char *name, int cpu) {
    if (types->count == MAX_CORE_TYPES) return;
    snprintf(types->names[types->count], sizeof *types->names, "%s", name);
    types->cpus[types->count++] = cpu;
}

static int add_core_pmu(void *context, const perfev_pmu *pmu) {
    core_types *types = context;
    if (pmu->flags & PERFEV_PMU_CORE)
        add_core_type(types, pmu->name, first_allowed(pmu->cpus, &types->allowed));
    return 0;
}

static void find_core_types(core_types *types) {
    sched_getaffinity(0, sizeof types->allowed, &types->allowed);
    if (perfev_list_pmus(NULL, add_core_pmu, types) < 0) {
        // Where sysfs is hidden, any CPU may be of a type of its own.
        types->count = 0;
        for (int cpu = 0; cpu < CPU_SETSIZE; cpu++)
            if (CPU_ISSET(cpu, &types->allowed)) add_core_type(types, "cpu", cpu);
    }
    if (!types->count) add_core_type(types, "cpu", first_allowed("", &types->allowed));
}

static void put_finding(results *self, const char *pmu, int cpu, const char *name, const finding *result) {
    bool is_first = !(self->by_outcome[HELD] + self->by_outcome[FAILED] + self->by_outcome[LACKING]);
    self->by_outcome[result->outcome]++;
    if (self->json) {
        printf("%s{\"cpu\":%d", is_first ? "" : ",", cpu);
        put_json_member(stdout, "pmu", pmu);
        put_json_member(stdout, "check", name);
        put_json_member(stdout, "result", OUTCOMES[result->outcome]);
        put_json_member(stdout, "detail", result->detail);
        putchar('}');
    } else {
        printf("  %-8s %-17s %s\n", result->outcome == FAILED ? "FAILED" : OUTCOMES[result->outcome], name,
               result->detail);
    }
    fflush(stdout);
}

static void put_heading(const results *self, const char *pmu, int cpu) {
    if (self->json) return;
    putchar('\n');
    put_text(stdout, pmu);
    if (cpu >= 0) printf(", on CPU %d", cpu);
    putchar('\n');
}

// What a bug report needs to know of the machine.
static void put_machine(bool json) {
    struct utsname names;
    uname(&names);
    char model[200] = "", line[256];
    FILE *cpuinfo = fopen("/proc/cpuinfo", "re");
    while (cpuinfo && !*model && fgets(line, sizeof line, cpuinfo))
        if (sscanf(line, "model name : %199[^\n]", model) != 1) sscanf(line, "CPU part : %199[^\n]", model);
    if (cpuinfo) fclose(cpuinfo);
    const char *facts[][2] = {{"perfev", version_text()},
                              {"kernel", names.release},
                              {"architecture", names.machine},
                              {"model", model}};
    if (json) printf("{\"cpus\":%ld", sysconf(_SC_NPROCESSORS_ONLN));
    for (size_t i = 0; i < LENGTH(facts); i++) {
        if (json) {
            put_json_member(stdout, facts[i][0], facts[i][1]);
        } else {
            printf("%-14s", facts[i][0]);
            put_text(stdout, facts[i][1]);
            putchar('\n');
        }
    }
    if (json) fputs(",\"checks\":[", stdout);
}

static void check_core_type(results *self, const char *pmu, int cpu) {
    static const finding UNREACHABLE = {LACKING, "this process may run on none of its CPUs"},
                         UNKNOWN = {LACKING, "there is no known loop for this architecture"};
    bool is_there = cpu >= 0 && pin_to_cpu(cpu);
    put_heading(self, pmu, cpu);
    for (const check *one = CORE_CHECKS; one->name; one++) {
        finding result = !is_there ? UNREACHABLE : !HAS_KNOWN_LOOP ? UNKNOWN : one->run();
        put_finding(self, pmu, cpu, one->name, &result);
    }
}

bool verify_machine(bool json) {
    results self = {.json = json};
    core_types types = {0};
    find_core_types(&types);
    put_machine(json);
    put_heading(&self, "software", -1);
    for (const check *one = SOFTWARE_CHECKS; one->name; one++) {
        finding result = one->run();
        put_finding(&self, "software", -1, one->name, &result);
    }
    int reachable[MAX_CORE_TYPES];
    size_t n_reachable = 0;
    for (size_t i = 0; i < types.count; i++) {
        check_core_type(&self, types.names[i], types.cpus[i]);
        if (types.cpus[i] >= 0) reachable[n_reachable++] = types.cpus[i];
    }
    if (n_reachable > 1 && HAS_KNOWN_LOOP) {
        finding result = check_moving(reachable, n_reachable);
        put_heading(&self, "all core types", -1);
        put_finding(&self, "all core types", -1, "counting", &result);
    }
    printf(json ? "],\"held\":%d,\"failed\":%d,\"lacking\":%d}\n" : "\n%d held, %d failed, %d lacking\n",
           self.by_outcome[HELD], self.by_outcome[FAILED], self.by_outcome[LACKING]);
    return !self.by_outcome[FAILED];
}
