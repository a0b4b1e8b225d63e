// perfev doctor --verify: workloads whose true counts are known, and the checks that measure them.
#ifndef PERFEV_CLI_VERIFY_H
#define PERFEV_CLI_VERIFY_H

#include "cli.h"

// ---- verify.c ----

// Runs every check on each core type, and prints the results. Returns whether none failed.
bool verify_machine(bool json);

// ---- verify_workloads.c ----

// Whether known_loop is known instruction by instruction on this architecture.
extern const bool HAS_KNOWN_LOOP;
// Each turn is two instructions, of which one is a branch.
void known_loop(unsigned long turns);
bool is_in_known_loop(uint64_t address);

// Memory of which no page has been touched.
typedef struct {
    char *start;
    size_t bytes;
} fresh_memory;

fresh_memory map_fresh_pages(size_t count);
// Causes one page fault for each page.
void touch_pages(fresh_memory memory);
// Loads from all over it, so that the caches miss.
void load_scattered(fresh_memory memory, unsigned long loads);
void unmap_pages(fresh_memory memory);
uint64_t thread_cpu_ns(void);
bool pin_to_cpu(int cpu);

// ---- verify_checks.c ----

typedef enum { HELD, FAILED, LACKING } outcome;

// What came of one check.
typedef struct {
    outcome outcome;
    // What was measured and what is true, or why this machine cannot.
    char detail[400];
} finding;

typedef struct {
    const char *name;
    finding (*run)(void);
} check;

// Each list ends with a NULL name. The second is run on each core type.
extern const check SOFTWARE_CHECKS[], CORE_CHECKS[];
// Counts one thread that runs on each of these CPUs in turn.
finding check_moving(const int *cpus, size_t n_cpus);

#endif
