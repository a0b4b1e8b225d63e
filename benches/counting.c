// Reading, switching, opening and resolving.
#include "bench.h"
#include <pthread.h>
#include <signal.h>
#include <sys/prctl.h>
#include <sys/resource.h>

enum { GROUP = 4, THREADS = 1000 };
static const char *const SPECS[] = {[1] = "faults:u", [GROUP] = "{faults,cs,migrations,minor-faults}:u"};

static void open_group(int *fds, int members, int tid) {
    static const int EVENTS[GROUP] = {PERF_COUNT_SW_PAGE_FAULTS, PERF_COUNT_SW_CONTEXT_SWITCHES,
                                      PERF_COUNT_SW_CPU_MIGRATIONS, PERF_COUNT_SW_PAGE_FAULTS_MIN};
    for (int i = 0; i < members; i++) {
        struct perf_event_attr attr = {.type = PERF_TYPE_SOFTWARE,
                                       .config = EVENTS[i],
                                       .disabled = !i,
                                       .exclude_kernel = 1,
                                       .exclude_hv = 1};
        attr.read_format = PERF_FORMAT_TOTAL_TIME_ENABLED | PERF_FORMAT_TOTAL_TIME_RUNNING |
                           (!i && members > 1 ? PERF_FORMAT_GROUP : 0);
        fds[i] = open_event(&attr, tid, -1, i ? fds[0] : -1);
    }
}

static void close_all(const int *fds, int count) {
    while (count--) close(fds[count]);
}

static perfev_monitor *open_monitor(int members, const int *tids, int n_tids) {
    perfev_monitor *monitor;
    CHECK(!perfev_open(SPECS[members],
                       &(perfev_opts){.size = sizeof(perfev_opts), .n_pids = n_tids, .pids = tids},
                       &monitor));
    return monitor;
}

void bench_count(void) {
    for (int members = 1; members <= GROUP; members += GROUP - 1) {
        double reads[2] = {0}, switches[2] = {0};
        // One is open at a time, as other events slow the kernel's switching.
        for (int round = 0; round < 300; round++) {
            int fds[GROUP];
            uint64_t words[3 + GROUP];
            open_group(fds, members, 0);
            TIME(switches[0], 100, for (int i = 0; i < 100; i++) ioctl(fds[0], PERF_EVENT_IOC_DISABLE, 0),
                 ioctl(fds[0], PERF_EVENT_IOC_ENABLE, 0));
            TIME(reads[0], 300, for (int i = 0; i < 300; i++) CHECK(read(fds[0], words, sizeof words) > 0));
            close_all(fds, members);

            perfev_count rows[GROUP];
            perfev_monitor *monitor = open_monitor(members, NULL, 0);
            TIME(switches[1], 100, for (int i = 0; i < 100; i++) perfev_disable(monitor),
                 perfev_enable(monitor));
            TIME(reads[1], 300,
                 for (int i = 0; i < 300; i++)
                     CHECK(perfev_read(monitor, PERFEV_TOTAL, rows, GROUP) == members));
            perfev_close(monitor);
        }
        put_row(members == 1 ? "read one counter" : "read a group of 4", reads[0], reads[1]);
        if (members == GROUP) put_row("enable + disable a group of 4", switches[0], switches[1]);
    }
}

static void *sleep_for_ever(void *tid) {
    *(volatile int *)tid = (int)syscall(SYS_gettid);
    while (pause()) {
    }
    return NULL;
}

void bench_open(void) {
    static int fds[GROUP * THREADS], keeper[GROUP];
    struct rlimit files;
    CHECK(!getrlimit(RLIMIT_NOFILE, &files) &&
          !setrlimit(RLIMIT_NOFILE, &(struct rlimit){files.rlim_max, files.rlim_max}));
    int *tids = mmap(NULL, THREADS * sizeof *tids, PROT_READ | PROT_WRITE, MAP_SHARED | MAP_ANONYMOUS, -1, 0);
    pid_t sleepers = fork();
    if (!sleepers) {
        prctl(PR_SET_PDEATHSIG, SIGKILL);
        for (int i = 1; i < THREADS; i++)
            CHECK(!pthread_create(&(pthread_t){0}, NULL, sleep_for_ever, &tids[i]));
        sleep_for_ever(tids);
    }
    for (int i = 0; i < THREADS; i++)
        while (!((volatile int *)tids)[i]) usleep(1000);
    open_group(keeper, GROUP, tids[0]); // or each round would pay for switching these events' hooks on
    double one[2] = {0}, many[2] = {0};
    for (int round = 0; round < 500; round++) {
        TIME(one[0], 1, open_group(fds, GROUP, 0), close_all(fds, GROUP));
        TIME(one[1], 1, perfev_close(open_monitor(GROUP, NULL, 0)));
    }
    for (int round = 0; round < 25; round++) {
        TIME(many[0], 1, for (int i = 0; i < THREADS; i++) open_group(fds + GROUP * i, GROUP, tids[i]);
             close_all(fds, GROUP * THREADS));
        TIME(many[1], 1, perfev_close(open_monitor(GROUP, tids, THREADS)));
    }
    put_row("open + close a group of 4", one[0], one[1]);
    put_row("open + close 4 events on 1,000 threads", many[0], many[1]);
    close_all(keeper, GROUP);
    kill(sleepers, SIGKILL);
    waitpid(sleepers, NULL, 0);
}

static void read_files(const char *const *paths) {
    for (char text[64]; *paths; paths++) {
        int fd = open(*paths, O_RDONLY);
        CHECK(read(fd, text, sizeof text) > 0 && !close(fd));
    }
}

static void resolve(const char *spec) {
    perfev_events *events;
    CHECK(!perfev_events_new(NULL, &events) && !perfev_events_add(events, spec) &&
          !perfev_events_close(events));
}

#define MSR "/sys/bus/event_source/devices/msr/"

void bench_resolve(void) {
    // A string, and the files that no resolver can avoid.
    static const char *const CASES[][5] = {
        {"msr/tsc/", MSR "type", MSR "format/event", MSR "events/tsc"},
        {"sched:sched_switch", "/sys/kernel/tracing/events/sched/sched_switch/id"}};
    for (int i = 0; i < 2; i++) {
        if (access(CASES[i][1], R_OK)) {
            printf("resolve %s: skipped, as %s cannot be read\n", CASES[i][0], CASES[i][1]);
            continue;
        }
        double *best =
            mmap(NULL, 4 * sizeof *best, PROT_READ | PROT_WRITE, MAP_SHARED | MAP_ANONYMOUS, -1, 0);
        for (int round = 0; round < 60; round++) {
            if (!fork()) {
                for (int call = 0; call < 20; call++)
                    TIME(best[2 * !!call + round % 2], 1,
                         round % 2 ? resolve(CASES[i][0]) : read_files(CASES[i] + 1));
                _exit(0);
            }
            wait(NULL);
        }
        for (int is_later = 0; is_later < 2; is_later++) {
            char work[64];
            snprintf(work, sizeof work, "resolve %s, %s", CASES[i][0],
                     is_later ? "a later call" : "a process's first");
            put_row(work, best[2 * is_later], best[2 * is_later + 1]);
        }
    }
}
