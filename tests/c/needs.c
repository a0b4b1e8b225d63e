#include "check.h"
#include <grp.h>
#include <sys/mount.h>
#include <sys/prctl.h>

static perfev_limits limits(void) {
    perfev_limits found = {.size = sizeof found};
    OK(perfev_get_limits(NULL, &found));
    return found;
}

void need_root(void) {
    if (!(limits().flags & PERFEV_LIMITS_CAP_SYS_ADMIN)) skip("root", "it needs CAP_SYS_ADMIN");
}

void need_kernel_mode(void) {
    if (limits().paranoid > 1) need_root();
}

void need_tracefs(void) {
    need_root();
    if (limits().flags & PERFEV_LIMITS_TRACEFS) return;
    if (unshare(CLONE_NEWNS) || mount(NULL, "/", NULL, MS_REC | MS_PRIVATE, NULL) ||
        mount("none", "/sys/kernel/tracing", "tracefs", 0, NULL))
        skip("tracefs", "it cannot be mounted");
}

void need_two_cpus(int cpus[2]) {
    cpu_set_t allowed;
    int found = 0;
    CHECK(!sched_getaffinity(0, sizeof allowed, &allowed));
    for (int cpu = 0; cpu < CPU_SETSIZE && found < 2; cpu++)
        if (CPU_ISSET(cpu, &allowed)) cpus[found++] = cpu;
    if (found < 2) skip("two-cpus", "there is only one CPU");
}

void need_guest(bool exact) {
    const char *guest = getenv("PERFEV_GUEST");
    if (!guest) skip("guest", "it runs in the emulator, under `make test-arm`");
    if (exact && strcmp(guest, "exact")) skip("exact", "the emulator is not counting instructions");
}

void need_no_sanitizer(void) {
    if (getenv("PERFEV_SANITIZER")) skip("no-sanitizer", "a sanitizer would disturb it");
}

void become_user(void) {
    enum { NOBODY = 65534 };
    if (limits().paranoid != 2) skip("paranoid-2", "kernel.perf_event_paranoid is not 2");
    if (geteuid() == 0)
        CHECK(!setgroups(0, NULL) && !setgid(NOBODY) && !setuid(NOBODY) && !prctl(PR_SET_DUMPABLE, 1));
    if (limits().flags & (PERFEV_LIMITS_CAP_PERFMON | PERFEV_LIMITS_CAP_SYS_ADMIN))
        skip("no-capability", "this user has a capability");
}
