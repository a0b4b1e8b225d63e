// The perfev command beside perf. Both are looked up in PATH.
#include "bench.h"
#include <perfev.h>

enum { ROUNDS = 7 };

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
    for (double mib; watches_memory && (mib = peak_mib(pid)); usleep(20000)) took.peak_mib = mib;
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

static void compare_start(const char *arguments, int perf) {
    double least[MAX_CONTENDERS] = {0};
    for (int round = 0; round < ROUNDS; round++) {
        keep_least(&least[OURS], run("perfev", arguments, 0).wall_ns), unlink("perf.data");
        keep_least(&least[perf], run("perf", arguments, 0).wall_ns), unlink("perf.data");
    }
    put_row(arguments, "ms", least);
}

// perf leaves out what slows it, and records the same fields.
static void compare_recording(int perf) {
    enum { FAULTS = 2000000 };
    double cpu[2][ROUNDS], medians[MAX_CONTENDERS] = {0}, peak[MAX_CONTENDERS] = {0},
                           lost[MAX_CONTENDERS] = {0};
    for (int round = 0; round < 2 * ROUNDS; round++) {
        int is_perf = round % 2, who = is_perf ? perf : OURS;
        cost took = run(is_perf ? "perf record -B -N --no-bpf-event -T --sample-cpu --sample-identifier"
                                : "perfev record",
                        "-e faults:u -c 1 -m 128 -- taskset -c 1 faults 2000", 1);
        double samples = take_samples_in_file();
        cpu[is_perf][round / 2] = took.cpu_ns / samples;
        lost[who] += samples < FAULTS ? FAULTS - samples : 0;
        keep_least(&peak[who], took.peak_mib);
    }
    medians[OURS] = median(cpu[0], ROUNDS), medians[perf] = median(cpu[1], ROUNDS);
    put_row("record 2 million faults, CPU for each", "ns", medians);
    put_row("  peak memory", "MiB", peak);
    put_row("  samples lost in all rounds", "", lost);
}

void bench_commands(void) {
    if (system("perf --version >/dev/null 2>&1")) return put_skipped("perf", "it is not installed");
    char folder[] = "/tmp/perfev-bench-XXXXXX";
    CHECK(mkdtemp(folder) && !chdir(folder) && !setenv("PERF_BUILDID_DIR", "/dev/null", 1));
    compare_start("stat true", n_contenders - 1);
    compare_start("record true", n_contenders - 1);
    compare_recording(n_contenders - 1);
    CHECK(!rmdir(folder));
}
