// What the subcommands of perfev share. The command uses the public header alone.
#ifndef PERFEV_CLI_H
#define PERFEV_CLI_H

#define _GNU_SOURCE
#include <errno.h>
#include <getopt.h>
#include <inttypes.h>
#include <perfev.h>
#include <stdbool.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#define LENGTH(array) (sizeof(array) / sizeof *(array))

enum { EXIT_USAGE = 2, EXIT_CANNOT_RUN = 126, EXIT_NOT_FOUND = 127 };
// For long options without a letter.
enum { OPT_JSON = 256, OPT_ROOT, OPT_CALL_GRAPH, OPT_PHYS_DATA, OPT_PAGE_SIZE, OPT_IGNORED, OPT_FIRST_OWN };

int list_main(int argc, char **argv);
int resolve_main(int argc, char **argv);
int doctor_main(int argc, char **argv);
int stat_main(int argc, char **argv);
int record_main(int argc, char **argv);
int report_main(int argc, char **argv);
int script_main(int argc, char **argv);
int mem_main(int argc, char **argv);

// ---- arguments.c ----

// getopt_long, but it answers --help and a bad option itself.
int next_option(int argc, char **argv, const char *letters, const struct option *longs, const char *help);
// The options of list, resolve and doctor.
void parse_json_and_root(int argc, char **argv, const char *help, bool *json, perfev_host *host);
_Noreturn void usage_error(const char *problem, const char *argument);
// Drops blanks at both ends, in place.
char *trimmed(char *text);
// A whole number from 1 to max. With suffixes, it may end in K, M or G.
uint64_t parse_number(const char *option, char *text, uint64_t max, bool suffixes);
// Joins with a comma, for options that may be repeated. Frees list.
char *appended(char *list, const char *more);
void *allocated(size_t count, size_t size);

// ---- output.c ----

// Text from users and from measured programs stays text: on a terminal, in JSON, and in CSV.
// Returns the columns that it took; with NULL for out, it only measures.
int put_text(FILE *out, const char *text);
void put_json(FILE *out, const char *text);
void put_csv(FILE *out, const char *text, const char *separator);
// Prints `,"key":"text"`.
void put_json_member(FILE *out, const char *key, const char *text);
void put_json_error(FILE *out, const perfev_error *error);
// Prints the library's last error, with a caret under its place in spec, and returns EXIT_FAILURE.
int library_error(const char *spec);
// These exit with that error instead of giving NULL.
const void *present(const void *result);
const perfev_event *event_at(const perfev_events *events, size_t index);
int system_error(const char *action, const char *path);
// The running library's version, as in "1.1.0".
const char *version_text(void);
// Says what the open gave up, for each event.
void put_compromises(perfev_monitor *monitor);
// Returns status, or EXIT_FAILURE if the output could not be written.
int finish_output(FILE *out, int status);

// ---- target.c ----

#define TARGET_LETTERS "p:t:aC:G:"
#define TARGET_OPTIONS                                                                                       \
    {"pid", required_argument, NULL, 'p'}, {"tid", required_argument, NULL, 't'},                            \
        {"all-cpus", no_argument, NULL, 'a'}, {"cpu", required_argument, NULL, 'C'},                         \
        {"cgroup", required_argument, NULL, 'G'}, {                                                          \
        "no-inherit", no_argument, NULL, 'i'                                                                 \
    }
#define TARGET_HELP                                                                                          \
    "  -p, --pid PIDS        measure these processes; a command then only sets the duration\n"               \
    "  -t, --tid TIDS        measure these threads\n"                                                        \
    "  -a, --all-cpus        measure the whole system, as without a command or a pid\n"                      \
    "  -C, --cpu CPUS        only on these CPUs, as in 0-3,8\n"                                              \
    "  -G, --cgroup NAME     only within this cgroup\n"                                                      \
    "      --no-inherit      do not follow new threads and children\n"

typedef struct {
    perfev_opts opts;
    bool all_cpus;
    int32_t command_pid;
    perfev_command *command;
    perfev_monitor *monitor;
} target;

// Whether the option was one of TARGET_OPTIONS.
bool target_option(target *self, int option);
// Spawns the command, if there is one, and completes opts. Returns an exit status, or 0.
int target_prepare(target *self, char **command, const int32_t *stdio);
// Enables the monitor, and lets the command run. Returns an exit status, or 0.
int target_start(target *self);
// Whether a signal or the command's end has stopped the run. Both interrupt the monitor.
bool target_is_stopped(target *self);
// Closes everything, and returns the command's exit status if there is one and status is 0.
int target_finish(target *self, int status);
double seconds_now(void);

// ---- record.c ----

#define RECORD_LETTERS "e:F:c:gm:k:o:dq"
#define RECORD_OPTIONS                                                                                       \
    {"event", required_argument, NULL, 'e'}, {"freq", required_argument, NULL, 'F'},                         \
        {"count", required_argument, NULL, 'c'}, {"call-graph", required_argument, NULL, OPT_CALL_GRAPH},    \
        {"mmap-pages", required_argument, NULL, 'm'}, {"clockid", required_argument, NULL, 'k'},             \
        {"output", required_argument, NULL, 'o'}, {"data", no_argument, NULL, 'd'},                          \
        {"phys-data", no_argument, NULL, OPT_PHYS_DATA},                                                     \
        {"data-page-size", no_argument, NULL, OPT_PAGE_SIZE}, {"quiet", no_argument, NULL, 'q'},             \
        TARGET_OPTIONS

typedef struct {
    target target;
    char *events;
    const char *path;
    bool quiet;
} recording;

bool record_option(recording *self, int option);
int record_run(recording *self, char **command);

// ---- replay.c ----

#define REPLAY_LETTERS "i:C:f"
#define REPLAY_OPTIONS                                                                                       \
    {"input", required_argument, NULL, 'i'}, {"cpu", required_argument, NULL, 'C'},                          \
        {"force", no_argument, NULL, 'f'}, {"symfs", required_argument, NULL, OPT_ROOT}, {                   \
        "stdio", no_argument, NULL, OPT_IGNORED                                                              \
    }
#define REPLAY_HELP                                                                                          \
    "  -i, --input FILE      read this; - is standard input (default: that if it is a pipe, or perf.data)\n" \
    "  -C, --cpu CPUS        only the samples of these CPUs\n"                                               \
    "  -f, --force           read a file that another user owns\n"                                           \
    "      --symfs DIR       look for binaries under this folder\n"

typedef struct replay {
    const char *path, *cpus, *root;
    bool force;
    perfev_monitor *monitor;
    perfev_report *report;
    // Whether the sample should be counted; NULL counts all.
    bool (*on_sample)(struct replay *self, const perfev_record *sample);
    void *context;
} replay;

bool replay_option(replay *self, int option);
// Both return an exit status, or 0. After a failed run, the report holds what came before the fault.
int replay_open(replay *self);
int replay_run(replay *self, const char *keys);
void replay_close(replay *self);

// ---- report.c ----

// Runs the replay, and prints its rows as a table or as JSON.
int report_table(replay *self, const char *keys, bool json);

#endif
