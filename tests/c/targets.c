// Threads, processes, commands, the system and cgroups, and their end.
#include "check.h"
#include <sys/mount.h>
#include <sys/stat.h>

static void fault_1000(void) {
    fault(1000);
}

TEST(a_process_counts_each_thread_once_and_its_children_too) {
    start_threads(8, 1000);
    perfev_monitor *m =
        OPEN("page-faults:u", .scope = PERFEV_SCOPE_PROCESS, .n_pids = 2, .pids = (int32_t[]){0, getpid()});
    OK(perfev_enable(m));
    wake_threads();
    child born_later = fork_held(fault_1000);
    release(born_later);
    reap(born_later);
    OK(perfev_disable(m));
    BETWEEN(total_of(m, 0).value, 9000, 9300);
    perfev_count rows[10];
    EQUAL(perfev_read(m, PERFEV_BY_THREAD, rows, 10), 9);
    for (int i = 0; i < 9; i++) BETWEEN(rows[i].value, 1000, rows[i].tid == getpid() ? 1250 : 1020);
}

enum { SLOTS = 4, FAULTS_EACH = 500 };
static atomic_bool is_attached;

// Lives briefly, and hands over to a new thread. Whoever holds a slot at the end does its work.
static void *relay(void *done) {
    usleep(300);
    pthread_t next;
    if (!is_attached) {
        CHECK(!pthread_create(&next, NULL, relay, done) && !pthread_detach(next));
    } else {
        fault(FAULTS_EACH);
        ++*(atomic_int *)done;
    }
    return NULL;
}

TEST(threads_that_come_and_go_during_the_attach_count_exactly_once) {
    int sure = 0;
    for (int round = 0; round < 30; round++) {
        atomic_int done = 0;
        is_attached = false;
        for (pthread_t thread, *n = NULL; (uintptr_t)n < SLOTS; n = (void *)((uintptr_t)n + 1))
            CHECK(!pthread_create(&thread, NULL, relay, &done) && !pthread_detach(thread));
        perfev_monitor *m = OPEN("{page-faults,minor-faults}:u", .scope = PERFEV_SCOPE_PROCESS);
        OK(perfev_enable(m));
        is_attached = true;
        while (done < SLOTS) usleep(1000);
        if (!(event_of(m, 0)->flags & PERFEV_EVENT_UNSURE_THREADS)) {
            BETWEEN(total_of(m, 0).value, SLOTS * FAULTS_EACH, SLOTS * FAULTS_EACH + FAULTS_EACH / 2);
            sure++;
        }
        OK(perfev_close(m));
    }
    if (!getenv("PERFEV_GUEST")) CHECK(sure > 0);
}

static void sleep_then_fault(void) {
    usleep(300000);
    fault(1000);
}

TEST(waiting_ends_with_the_target_without_spinning_and_counts_stay) {
    for (uint32_t scope = PERFEV_SCOPE_THREAD; scope <= PERFEV_SCOPE_PROCESS; scope++) {
        child target = fork_held(sleep_then_fault);
        perfev_monitor *m = OPEN("page-faults:u", .scope = scope, ON_PID(target.pid));
        OK(perfev_enable(m));
        EQUAL(perfev_wait(m, 0), 0);
        EQUAL(perfev_wait(m, 5), 0);
        release(target);
        struct rusage before, after;
        getrusage(RUSAGE_THREAD, &before);
        EQUAL(perfev_wait(m, -1), 1); // it is a zombie by then
        getrusage(RUSAGE_THREAD, &after);
        BETWEEN(after.ru_nvcsw - before.ru_nvcsw, 1, 100);
        reap(target);
        BETWEEN(total_of(m, 0).value, 1000, 1100);
        OPEN_FAILS("page-faults:u", OPTS(.scope = scope, ON_PID(target.pid)), TARGET, "has exited");
        EQUAL(perfev_last_error()->code, -ESRCH);
        OK(perfev_close(
            OPEN("page-faults:u", .scope = scope, .n_pids = 2, .pids = (int32_t[]){target.pid, 0})));
    }
}

static perfev_command *spawn(const char *script, const perfev_command_opts *opts) {
    perfev_command *command;
    OK(perfev_command_spawn((const char *[]){"sh", "-c", script, NULL}, opts, &command));
    return command;
}

TEST(a_command_is_measured_from_its_exec_and_its_descendants_are_not_awaited) {
    perfev_command *command = spawn("sleep 100 & exit 3", NULL);
    perfev_monitor *m = OPEN("page-faults:u", .scope = PERFEV_SCOPE_PROCESS, .flags = PERFEV_ON_EXEC,
                             ON_PID(perfev_command_pid(command)));
    EQUAL(perfev_command_wait(command, 10, NULL), 0);
    EQUAL(total_of(m, 0).status, PERFEV_COUNT_NEVER_RAN);
    OK(perfev_command_start(command));
    EQUAL(perfev_command_start(command), -EALREADY);
    EQUAL(perfev_wait(m, 50000), 1);
    CHECK(total_of(m, 0).status == PERFEV_COUNT_EXACT && total_of(m, 0).value > 5);
    for (int twice = 0, status = 0; twice < 2; twice++)
        CHECK(perfev_command_wait(command, -1, &status) == 1 && WEXITSTATUS(status) == 3);
    EQUAL(perfev_command_signal(command, SIGTERM), -ESRCH);
    OK(perfev_command_close(command));
}

TEST(a_failed_exec_names_the_program) {
    setenv("PATH", "/usr/bin:/bin", 1); // a folder that may not be searched would make it EACCES
    perfev_command *command;
    OK(perfev_command_spawn((const char *[]){"no-such-program\x1b", NULL}, NULL, &command));
    perfev_monitor *m = OPEN("page-faults:u", .flags = PERFEV_ON_EXEC, ON_PID(perfev_command_pid(command)));
    FAILS(perfev_command_start(command), EXEC, "'no-such-program\\u{1b}'");
    EQUAL(perfev_last_error()->code, -ENOENT);
    EQUAL(perfev_wait(m, -1), 1);
    EQUAL(total_of(m, 0).status, PERFEV_COUNT_NEVER_RAN);
    FAILS(perfev_command_start(
              spawn("true", &(perfev_command_opts){.size = sizeof(perfev_command_opts), .dir = "/nowhere"})),
          EXEC, "/nowhere");
}

TEST(a_command_gets_its_folder_environment_and_streams_and_a_held_one_never_runs) {
    int out = scratch_file(), fds = count_fds();
    perfev_command_opts opts = {.size = sizeof opts,
                                .env = (const char *[]){"A=b", NULL},
                                .dir = "/proc",
                                .stdio = (int32_t[]){-1, out, -1}};
    perfev_command *held = spawn("echo never", &opts), *command = spawn("echo $A $PWD", &opts);
    pid_t held_pid = perfev_command_pid(held);
    OK(perfev_command_start(command));
    EQUAL(perfev_command_wait(command, -1, NULL), 1);
    CHECK(!perfev_command_close(held) && !perfev_command_close(command) && kill(held_pid, 0) &&
          count_fds() == fds);
    char text[32] = "";
    CHECK(pread(out, text, sizeof text - 1, 0) > 0 && !strcmp(text, "b /proc\n"));
}

TEST(the_system_is_counted_cpu_by_cpu) {
    need_root();
    int cpus[2];
    need_two_cpus(cpus);
    char list[16];
    snprintf(list, sizeof list, "%d", cpus[1]);
    perfev_monitor *all = OPEN("page-faults", .scope = PERFEV_SCOPE_SYSTEM),
                   *one = OPEN("page-faults,cpu-clock", .scope = PERFEV_SCOPE_SYSTEM, .cpus = list);
    pin_to(cpus[1]);
    CHECK(!perfev_enable(all) && !perfev_enable(one));
    fault(5000);
    perfev_count rows[2];
    EQUAL(perfev_read(one, PERFEV_BY_CPU, rows, 2), 2);
    CHECK(rows[0].cpu == cpus[1] && rows[0].value >= 5000 && rows[1].status == PERFEV_COUNT_EXACT &&
          total_of(all, 0).value >= rows[0].value);
    perfev_limits limits = {.size = sizeof limits};
    OK(perfev_get_limits(NULL, &limits));
    EQUAL(perfev_read(all, PERFEV_BY_CPU, NULL, 0), limits.n_cpus);
    EQUAL(stats_of(all).cpu_gaps, 0);
    OPEN_FAILS("cpu-clock", OPTS(.scope = PERFEV_SCOPE_SYSTEM, .cpus = "0,60000"), TARGET, "no CPU 60000");
    OPEN_FAILS("cpu-clock", OPTS(.cpus = "0-"), ARGUMENT, "0-3,8");
}

TEST(a_cgroup_is_counted_on_every_cpu) {
    need_guest(false);
    mount("none", "/sys/fs/cgroup", "cgroup2", 0, NULL);
    write_file("/sys/fs/cgroup/cgroup.subtree_control", "+pids");
    mkdir("/sys/fs/cgroup/ours", 0755);
    child inside = fork_held(fault_1000);
    char pid[16];
    snprintf(pid, sizeof pid, "%d", inside.pid);
    write_file("/sys/fs/cgroup/ours/cgroup.procs", pid);
    perfev_monitor *m = OPEN("page-faults", .scope = PERFEV_SCOPE_CGROUP, .cgroup = "ours");
    OK(perfev_enable(m));
    release(inside);
    fault(5000);
    reap(inside);
    BETWEEN(total_of(m, 0).value, 1000, 1100);
    OK(perfev_close(OPEN("page-faults", .scope = PERFEV_SCOPE_CGROUP, .cgroup = "/sys/fs/cgroup/ours")));
    OPEN_FAILS("page-faults", OPTS(.scope = PERFEV_SCOPE_CGROUP, .cgroup = "theirs"), TARGET, "'theirs'");
    OPEN_FAILS("page-faults", OPTS(.scope = PERFEV_SCOPE_CGROUP, .cgroup = "/proc"), TARGET, "not a cgroup");
}

static void *yield_once(void *unused) {
    return sched_yield(), unused;
}

static void start_threads_for_ever(void) {
    pin_to(sched_getcpu());
    for (pthread_t thread;; pthread_join(thread, NULL))
        CHECK(!pthread_create(&thread, NULL, yield_once, NULL));
}

// The kernel may swap a thread's events with its new child's copies. It then refuses further members for that
// leader.
TEST(a_group_opens_on_a_thread_that_keeps_starting_threads) {
    child target = fork_held(start_threads_for_ever);
    release(target);
    int opened = 0;
    for (int round = 0; round < 40 && opened == 0; round++) {
        perfev_monitor *m;
        opened =
            perfev_open("{faults,cs,minor-faults}:u", OPTS(.flags = PERFEV_INHERIT, ON_PID(target.pid)), &m);
        if (opened == 0) OK(perfev_close(m));
    }
    kill(target.pid, SIGKILL);
    EQUAL(opened, 0);
}
