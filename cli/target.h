// What stat and record measure, and when.
#ifndef PERFEV_CLI_TARGET_H
#define PERFEV_CLI_TARGET_H

#include "cli.h"

// ---- control.c ----

// What the user or another program asks of a run that is under way.
typedef enum {
    REQUEST_NONE,
    REQUEST_ENABLE,
    REQUEST_DISABLE,
    REQUEST_SNAPSHOT,
    REQUEST_STOP,
    REQUEST_PING
} request;

// Opens the descriptors of --control, and reads them on a thread, which calls wake for each request.
// Returns an exit status, or 0.
int control_start(char *how, void (*wake)(void));
// The request that is waiting. For one that names an event, *event is that name, and otherwise NULL.
request control_take(const char **event);
// Acknowledges the request that was taken, if one was.
void control_finish(void);

// ---- event_args.c ----

// One -e, with the --filter that follows it.
typedef struct {
    char *spec, *filter;
} event_arg;

// One -G, and how many -e came before it.
typedef struct {
    char *names;
    size_t after;
} cgroup_arg;

// The options that say what is measured.
typedef struct {
    event_arg *events;
    cgroup_arg *cgroups;
    size_t n_events, n_cgroups;
} event_args;

// The events of one cgroup, or with NULL for it those of none.
typedef struct {
    char *cgroup;
    event_args args;
} event_set;

void add_event_arg(event_args *self, const char *spec);
void add_filter_arg(event_args *self, const char *filter);
void add_cgroup_arg(event_args *self, const char *names);
// All events as one string, which the caller frees; NULL if there are none.
char *joined_events(const event_args *self);
// Pairs events with cgroups, as -G does in perf, or with for_each gives each cgroup all. Returns how many
// sets.
size_t split_by_cgroup(const event_args *self, bool for_each, const perfev_host *host, event_set **sets);
// Sets the filters on a monitor of joined_events. Returns an exit status, or 0.
int apply_filters(const event_args *self, const perfev_host *host, perfev_monitor *monitor);
void free_event_args(event_args *self);

// ---- target.c ----

extern const option_spec TARGET_OPTIONS[];

typedef struct {
    perfev_opts opts;
    perfev_host host;
    event_args what;
    bool all_cpus;
    char *control;
    // From -D: whether the events start off, and the milliseconds at which they are then switched.
    bool starts_disabled;
    uint64_t *switch_ms;
    size_t n_switches;
    // 0 for none.
    uint64_t timeout_ms;

    // The rest belongs to one run.
    int32_t command_pid;
    perfev_command *command;
    // Those that are switched on and off together.
    perfev_monitor **monitors;
    size_t n_monitors, switches_done;
    double started;
    bool is_cut_short;
} target;

// Whether the option was one of TARGET_OPTIONS or TABLE_OPTIONS.
bool target_option(target *self, int option);
// Checks the options, and completes opts. Returns an exit status, or 0, as the next three do.
int target_settle(target *self, bool has_command);
// Forks the command, if there is one, and holds it.
int target_spawn(target *self, char **command, const int32_t *stdio);
// Takes a monitor that was opened with opts, and closes it at the end of the run.
void target_add(target *self, perfev_monitor *monitor);
// Enables the monitors, and lets the command run. Signals and requests then interrupt the one that is waited
// on.
int target_start(target *self, perfev_monitor *waited_on);
// The longest that the caller may wait before target_attend; -1 if there is no limit.
int target_timeout(const target *self, int own_ms);
// Switches the events if that is due or asked for. Returns REQUEST_STOP, REQUEST_SNAPSHOT or REQUEST_NONE.
request target_attend(target *self);
// Whether a signal has asked to stop.
bool target_is_interrupted(void);
// Ends the command if need be, and returns its exit status, or 0.
int target_end_command(target *self);
// Closes what belongs to the run.
void target_close(target *self);
void target_free(target *self);

#endif
