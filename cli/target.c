// What stat and record measure: a command, processes, threads, or the system, and from when to when.
#include "target.h"
#include <signal.h>
#include <stdatomic.h>
#include <sys/resource.h>
#include <sys/wait.h>

enum { OPT_TID = OPT_FIRST_TARGET, OPT_FILTER, OPT_CONTROL, OPT_TIMEOUT };

const option_spec TARGET_OPTIONS[] = {
    {'e', "event", "EVENTS", "what to measure; may be repeated"},
    {OPT_FILTER, "filter", "FILTER", "only the matching hits of the tracepoints in the -e before it"},
    {'p', "pid", "PIDS", "measure these processes; a command then only sets the duration"},
    {'t', NULL, "TIDS", NULL},
    {OPT_TID, "tid", "TIDS", "measure these threads; also -t"},
    {'a', "all-cpus", NULL, "measure the whole system, as without a command or a pid"},
    {'C', "cpu", "CPUS", "only on these CPUs, as in 0-3,8"},
    {'G', "cgroup", "NAMES", "only within this cgroup; several go to the events before them in turn"},
    {'i', "no-inherit", NULL, "do not follow new threads and children"},
    {'D', "delay", "MS", "start measuring late; -1 waits for --control, and 10-20,50-90 gives spans"},
    {OPT_CONTROL, "control", "HOW",
     "take enable, disable, snapshot and stop from fifo:CTL[,ACK] or fd:CTL[,ACK]"},
    {OPT_TIMEOUT, "timeout", "MS", "stop after this long, and end the command"},
    {0},
};

static volatile sig_atomic_t stop_signal, wants_snapshot;
static perfev_monitor *_Atomic to_interrupt;

static void add_pids(target *self, const char *option, uint32_t scope) {
    if (self->opts.n_pids && self->opts.scope != scope) usage_error("give -p or -t, not both", NULL);
    uint32_t before = self->opts.n_pids;
    int32_t *pids = resized((void *)self->opts.pids, before + strlen(optarg), sizeof *pids);
    for (char *word = strtok(optarg, LIST_SEPARATORS); word; word = strtok(NULL, LIST_SEPARATORS))
        pids[self->opts.n_pids++] = (int32_t)parse_number(option, word, INT32_MAX, false);
    if (self->opts.n_pids == before) usage_error("the list of ids is empty", option);
    self->opts.pids = pids;
    self->opts.scope = scope;
}

static void parse_delay(target *self, char *text) {
    text = trimmed(text);
    self->n_switches = 0;
    self->starts_disabled = strcmp(text, "0") != 0;
    if (!self->starts_disabled || !strcmp(text, "-1")) return;
    self->switch_ms = resized(self->switch_ms, strlen(text) + 1, sizeof *self->switch_ms);
    for (char *span; (span = strsep(&text, ","));) {
        bool is_ended = strchr(span, '-');
        for (int i = 0; i <= is_ended; i++) {
            char *word = trimmed(i ? span : strsep(&span, "-"));
            uint64_t ms = strcmp(word, "0") ? parse_number("-D", word, INT32_MAX, false) : 0;
            if ((self->n_switches && ms < self->switch_ms[self->n_switches - 1]) || (text && !is_ended))
                usage_error("-D takes -1, a number, or spans in rising order", word);
            self->switch_ms[self->n_switches++] = ms;
        }
    }
}

bool target_option(target *self, int option) {
    switch (option) {
    case 'e': add_event_arg(&self->what, optarg); return true;
    case OPT_FILTER: add_filter_arg(&self->what, optarg); return true;
    case 'G': add_cgroup_arg(&self->what, optarg); return true;
    case 'p': add_pids(self, "-p", PERFEV_SCOPE_PROCESS); return true;
    case 't':
    case OPT_TID: add_pids(self, "-t", PERFEV_SCOPE_THREAD); return true;
    case 'a': self->all_cpus = true; return true;
    case 'C': self->opts.cpus = optarg; return true;
    case 'i': self->opts.flags |= PERFEV_NO_INHERIT; return true;
    case 'D': parse_delay(self, optarg); return true;
    case OPT_CONTROL: self->control = optarg; return true;
    case OPT_TIMEOUT: self->timeout_ms = parse_number("--timeout", optarg, INT32_MAX, false); return true;
    default: return host_option(&self->host, option);
    }
}

static void wake(void) {
    perfev_interrupt(to_interrupt);
}

static void on_signal(int signal) {
    if (signal == SIGUSR2) wants_snapshot = true;
    if (signal != SIGUSR2 && signal != SIGCHLD) stop_signal = signal;
    wake();
}

// Whoever started this process may have left any of these blocked or ignored.
static void take_signals(const int *signals, size_t n) {
    for (size_t i = 0; i < n; i++) {
        struct sigaction before, action = {.sa_handler = on_signal, .sa_flags = SA_RESTART | SA_NOCLDSTOP};
        bool under_nohup =
            signals[i] == SIGHUP && !sigaction(SIGHUP, NULL, &before) && before.sa_handler == SIG_IGN;
        if (!under_nohup) sigaction(signals[i], &action, NULL);
        sigset_t one;
        sigemptyset(&one);
        sigaddset(&one, signals[i]);
        sigprocmask(SIG_UNBLOCK, &one, NULL);
    }
}

int target_settle(target *self, bool has_command) {
    perfev_opts *opts = &self->opts;
    opts->size = sizeof *opts;
    self->host.size = sizeof self->host;
    opts->host = &self->host;
    bool has_ids = opts->n_pids != 0, is_cpu_wide = self->all_cpus || self->what.n_cgroups;
    if (has_ids && is_cpu_wide) usage_error("-p and -t exclude -a and -G", NULL);
    if (!has_ids && (is_cpu_wide || opts->cpus || !has_command)) {
        opts->scope = PERFEV_SCOPE_SYSTEM;
        opts->flags |= PERFEV_FOLLOW_CPUS;
    } else if (!has_ids) {
        // A process lives until its last thread ends, which need not be its first.
        opts->scope = PERFEV_SCOPE_PROCESS;
        opts->flags |= self->starts_disabled ? 0 : PERFEV_ON_EXEC;
    }
    if (!has_ids && has_command) {
        opts->pids = &self->command_pid;
        opts->n_pids = 1;
    }
    if (!(opts->flags & PERFEV_NO_INHERIT)) opts->flags |= PERFEV_INHERIT;
    take_signals((const int[]){SIGCHLD, SIGUSR2}, 2);
    return self->control ? control_start(self->control, wake) : 0;
}

int target_spawn(target *self, char **command, const int32_t *stdio) {
    // The library leaves this limit to its host. Each command keeps the one that it would have had.
    static struct rlimit files;
    bool is_known = files.rlim_max ? !setrlimit(RLIMIT_NOFILE, &files) : !getrlimit(RLIMIT_NOFILE, &files);
    perfev_command_opts how = {.size = sizeof how, .stdio = stdio};
    if (*command && perfev_command_spawn((const char *const *)command, &how, &self->command) < 0)
        return library_error(NULL);
    if (*command) self->command_pid = perfev_command_pid(self->command);
    if (is_known) setrlimit(RLIMIT_NOFILE, &(struct rlimit){files.rlim_max, files.rlim_max});
    return 0;
}

void target_add(target *self, perfev_monitor *monitor) {
    self->monitors = resized(self->monitors, self->n_monitors + 1, sizeof *self->monitors);
    self->monitors[self->n_monitors++] = monitor;
}

// With a name, only the groups that events of that name are in. Returns an exit status, or 0.
static int switch_events(target *self, bool on, const char *name) {
    bool is_found = !name;
    for (size_t i = 0; i < self->n_monitors; i++) {
        perfev_monitor *monitor = self->monitors[i];
        if (!name && (on ? perfev_enable : perfev_disable)(monitor) < 0) return library_error(NULL);
        for (int index = 0; name && index < perfev_events_count(perfev_get_events(monitor)); index++) {
            const perfev_event *event = event_at(perfev_get_events(monitor), index);
            uint32_t what = on ? PERFEV_CONTROL_ENABLE : PERFEV_CONTROL_DISABLE;
            is_found |=
                !strcmp(event->name, name) && perfev_control(monitor, event->leader, -1, what, 0) == 0;
        }
    }
    errno = ENOENT;
    return is_found ? 0 : system_error("switch the event", name);
}

int target_start(target *self, perfev_monitor *waited_on) {
    to_interrupt = waited_on;
    take_signals((const int[]){SIGINT, SIGTERM, SIGHUP}, 3);
    self->started = seconds_now();
    if (!self->starts_disabled && !(self->opts.flags & PERFEV_ON_EXEC) && switch_events(self, true, NULL))
        return EXIT_FAILURE;
    // A request may have come before there was a monitor to interrupt.
    if (self->control || stop_signal) wake();
    int started = self->command ? perfev_command_start(self->command) : 0;
    if (started >= 0) return 0;
    library_error(NULL);
    return started == -ENOENT ? EXIT_NOT_FOUND : EXIT_CANNOT_RUN;
}

static double ms_until(const target *self, uint64_t ms) {
    return (double)ms - (seconds_now() - self->started) * 1000;
}

static int sooner(int timeout_ms, double left_ms) {
    int other = left_ms > 0 ? (int)left_ms + (left_ms < INT32_MAX - 1) : 0;
    return timeout_ms < 0 || other < timeout_ms ? other : timeout_ms;
}

int target_timeout(const target *self, int own_ms) {
    if (self->timeout_ms) own_ms = sooner(own_ms, ms_until(self, self->timeout_ms));
    if (self->switches_done == self->n_switches) return own_ms;
    return sooner(own_ms, ms_until(self, self->switch_ms[self->switches_done]));
}

request target_attend(target *self) {
    for (;
         self->switches_done < self->n_switches && ms_until(self, self->switch_ms[self->switches_done]) <= 0;
         self->switches_done++)
        switch_events(self, self->switches_done % 2 == 0, NULL);
    const char *event;
    request asked = control_take(&event);
    if (asked == REQUEST_ENABLE || asked == REQUEST_DISABLE)
        switch_events(self, asked == REQUEST_ENABLE, event);
    // A snapshot is acknowledged once it is written.
    if (asked == REQUEST_SNAPSHOT) return asked;
    control_finish();
    self->is_cut_short = asked == REQUEST_STOP || (self->timeout_ms && ms_until(self, self->timeout_ms) <= 0);
    if (self->is_cut_short || stop_signal ||
        (self->command && perfev_command_wait(self->command, 0, NULL) != 0))
        return REQUEST_STOP;
    if (!wants_snapshot) return REQUEST_NONE;
    wants_snapshot = false;
    return REQUEST_SNAPSHOT;
}

bool target_is_interrupted(void) {
    return stop_signal;
}

int target_end_command(target *self) {
    enum { GRACE_MS = 100, PATIENCE_MS = 5000 };
    int status = 0;
    if (!self->command) return 0;
    // A measured command may take long to free its memory. A terminal has sent its signal to the command too.
    bool is_exiting = self->opts.pids == &self->command_pid && !self->is_cut_short && !stop_signal;
    if (!perfev_command_wait(self->command, is_exiting ? -1 : self->is_cut_short ? 0 : GRACE_MS, &status)) {
        perfev_command_signal(self->command, stop_signal ? stop_signal : SIGTERM);
        if (!perfev_command_wait(self->command, PATIENCE_MS, &status)) return 128 + SIGKILL;
        if (!stop_signal) return 0; // its own status only tells of our signal
    }
    return WIFSIGNALED(status) ? 128 + WTERMSIG(status) : WEXITSTATUS(status);
}

void target_close(target *self) {
    while (self->n_monitors) perfev_close(self->monitors[--self->n_monitors]);
    perfev_command_close(self->command);
    self->command = NULL;
    self->switches_done = 0;
    self->is_cut_short = false;
}

void target_free(target *self) {
    target_close(self);
    if (self->opts.pids != &self->command_pid) free((void *)self->opts.pids);
    free_event_args(&self->what);
    free(self->monitors);
    free(self->switch_ms);
}
