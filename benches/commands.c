// The perfev command beside perf. Both are looked up in PATH.
#include "bench.h"
#include <perfev.h>

enum { ROUNDS = 3 };

typedef struct {
    double wall_ns, cpu_ns, peak_mib;
} cost;

// 0 once the process has exited.
static double peak_mib(pid_t pid) {
    char line[256];
    double kib = 0;
    snprintf(line, sizeof line, "/proc/%d/status", pid);
    FILE *status = fopen(line, "r");
    while (fgets(line, sizeof line, status)) sscanf(line, "VmHWM: %lf", &kib);
    return fclose(status), kib / 1024;
}

// The CPU time is that of the tool alone, without its command.
static cost run(const char *tool, const char *arguments, int watches_memory) {
    char line[512], path[64];
    char *argv[32], **word = argv;
    snprintf(line, sizeof line, "%s %s", tool, arguments);
    for (*word = strtok(line, " "); *word;) *++word = strtok(NULL, " ");
    cost took = {.wall_ns = -now_ns()};
    pid_t pid = vfork();
    if (!pid) dup2(dup2(open("/dev/null", O_WRONLY), 1), 2), execvp(*argv, argv), _exit(127);
    // The peak that wait4 gives is at least this process's, from before the exec.
    for (double mib; watches_memory && (mib = peak_mib(pid)); usleep(5000)) took.peak_mib = mib;
    CHECK(!waitid(P_PID, pid, &(siginfo_t){0}, WEXITED | WNOWAIT));
    took.wall_ns += now_ns();
    snprintf(path, sizeof path, "/proc/%d/schedstat", pid);
    FILE *times = fopen(path, "r");
    int status;
    CHECK(times && fscanf(times, "%lf", &took.cpu_ns) == 1 && !fclose(times));
    CHECK(waitpid(pid, &status, 0) == pid && !status);
    return took;
}

static int ignore(void *context, const void *bytes, size_t len) {
    return (void)context, (void)bytes, (void)len, 0;
}

static double take_samples_in_file(void) {
    perfev_monitor *replay;
    perfev_stats stats = {.size = sizeof stats};
    int fd = open("perf.data", O_RDONLY);
    CHECK(!perfev_open_file(fd, NULL, &replay) && !close(fd) && !unlink("perf.data"));
    while (perfev_drain_raw(replay, -1, ignore, NULL) >= 0) {
    }
    CHECK(!perfev_get_stats(replay, &stats) && !perfev_close(replay));
    return (double)stats.samples;
}

static void compare_start(const char *arguments) {
    series own = {0}, theirs = {0};
    for (int round = 0; round < ROUNDS; round++)
        note(&own, run("perfev", arguments, 0).wall_ns), unlink("perf.data");
    note(&theirs, run("perf", arguments, 0).wall_ns), unlink("perf.data");
    put_figures(arguments, "ms", &own, NULL, "perf", &theirs);
}

// perf leaves out what slows it, and records the same fields.
static void compare_recording(void) {
    enum { FAULTS = 1000000 };
    series cpu[2] = {0}, peak[2] = {0}, lost[2] = {0};
    for (int is_perf = 0; is_perf < 2; is_perf++) {
        cost took = run(is_perf ? "perf record -B -N --no-bpf-event -T --sample-cpu --sample-identifier"
                                : "perfev record",
                        "-e faults:u -c 1 -m 128 -- taskset -c 1 faults 1000", 1);
        double samples = take_samples_in_file();
        note(&cpu[is_perf], took.cpu_ns / samples);
        note(&lost[is_perf], samples < FAULTS ? FAULTS - samples : 0);
        note(&peak[is_perf], took.peak_mib);
    }
    put_figures("record a million faults, CPU for each", "ns", &cpu[0], NULL, "perf", &cpu[1]);
    put_figures("  peak memory", "MiB", &peak[0], NULL, "perf", &peak[1]);
    put_figures("  samples lost", "", &lost[0], NULL, "perf", &lost[1]);
}

static void compare_reading(const char *work, const char *own_command, const char *their_command) {
    series cpu[2] = {0}, peak[2] = {0};
    for (int is_perf = 0; is_perf < 2; is_perf++) {
        cost took = is_perf ? run("perf", their_command, 1) : run("perfev", own_command, 1);
        note(&cpu[is_perf], took.cpu_ns), note(&peak[is_perf], took.peak_mib);
    }
    put_figures(work, "ms", &cpu[0], NULL, "perf", &cpu[1]);
    put_figures("  peak memory", "MiB", &peak[0], NULL, "perf", &peak[1]);
}

static void compare_unwinding(const char *work) {
    compare_reading(work, "report --children", "report --stdio --children -g none --no-inline");
    compare_reading("  script", "script", "script --no-inline");
    CHECK(!unlink("perf.data"));
}

static void in_empty_folder(void (*work)(void)) {
    if (system("perf --version >/dev/null 2>&1")) return put_skipped("perf", "it is not installed");
    char folder[] = "/tmp/perfev-bench-XXXXXX";
    CHECK(mkdtemp(folder) && !chdir(folder) && !setenv("PERF_BUILDID_DIR", "/dev/null", 1));
    work();
    CHECK(!rmdir(folder));
}

static void start_and_record(void) {
    compare_start("stat true");
    compare_start("record true");
    compare_recording();
}

static void record_and_read(void) {
    run("perfev", "record -N -g -e faults:u -c 1 -m 1024 -- taskset -c 1 faults 1000", 0);
    compare_reading("report, a million samples with chains", "report",
                    "report --stdio --no-children -g none");
    compare_reading("report with call trees", "report --children -g",
                    "report --stdio --children --no-inline");
    compare_reading("script", "script", "script --no-inline");
    CHECK(!unlink("perf.data"));
    run("perfev", "record -N --call-graph dwarf -e faults:u -c 4 -m 8192 -- taskset -c 1 faults 160", 0);
    compare_unwinding("40,000 short stacks in large rings, report");
    if (access("/usr/bin/python3", X_OK)) return put_skipped("Python's stacks", "python3 is not installed");
    run("perfev", "record -N --call-graph dwarf -e cpu-clock:u -F 10000 -- busy.py", 0);
    compare_unwinding("40,000 stacks of Python, report");
}

void bench_commands(void) {
    in_empty_folder(start_and_record);
}

void bench_reports(void) {
    in_empty_folder(record_and_read);
}
