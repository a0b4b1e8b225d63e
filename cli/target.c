// What stat and record measure: a command, processes, threads, or the system.
#include "cli.h"
#include <signal.h>
#include <sys/resource.h>
#include <sys/wait.h>
#include <time.h>

static volatile sig_atomic_t stop_signal;
static perfev_monitor *volatile to_interrupt;

double seconds_now(void) {
    struct timespec now;
    clock_gettime(CLOCK_MONOTONIC, &now);
    return now.tv_sec + now.tv_nsec / 1e9;
}

static void add_pids(target *self, const char *option, uint32_t scope) {
    if (self->opts.n_pids && self->opts.scope != scope) usage_error("give -p or -t, not both", NULL);
    int32_t *pids = allocated(self->opts.n_pids + strlen(optarg) + 1, sizeof *pids);
    for (uint32_t i = 0; i < self->opts.n_pids; i++) pids[i] = self->opts.pids[i];
    uint32_t before = self->opts.n_pids;
    // Blanks and newlines separate too, so that "$(pidof NAME)" and "$(pgrep NAME)" work.
    for (char *word = strtok(optarg, ", \t\r\n"); word; word = strtok(NULL, ", \t\r\n"))
        pids[self->opts.n_pids++] = (int32_t)parse_number(option, word, INT32_MAX, false);
    if (self->opts.n_pids == before) usage_error("the list of ids is empty", option);
    free((void *)self->opts.pids);
    self->opts.pids = pids;
    self->opts.scope = scope;
}

bool target_option(target *self, int option) {
    switch (option) {
    case 'p': add_pids(self, "-p", PERFEV_SCOPE_PROCESS); return true;
    case 't': add_pids(self, "-t", PERFEV_SCOPE_THREAD); return true;
    case 'a': self->all_cpus = true; return true;
    case 'C': self->opts.cpus = optarg; return true;
    case 'G': self->opts.cgroup = optarg; return true;
    case 'i': self->opts.flags |= PERFEV_NO_INHERIT; return true;
    default: return false;
    }
}

int target_prepare(target *self, char **command, const int32_t *stdio) {
    perfev_opts *opts = &self->opts;
    opts->size = sizeof *opts;
    bool has_ids = opts->n_pids != 0;
    if (has_ids && (self->all_cpus || opts->cgroup)) usage_error("-p and -t exclude -a and -G", NULL);
    if (*command) {
        perfev_command_opts how = {.size = sizeof how, .stdio = stdio};
        if (perfev_command_spawn((const char *const *)command, &how, &self->command) < 0)
            return library_error(NULL);
        self->command_pid = perfev_command_pid(self->command);
    }
    if (!has_ids && (self->all_cpus || opts->cgroup || opts->cpus || !*command)) {
        opts->scope = opts->cgroup ? PERFEV_SCOPE_CGROUP : PERFEV_SCOPE_SYSTEM;
        opts->flags |= PERFEV_FOLLOW_CPUS;
    } else if (!has_ids) {
        opts->flags |= PERFEV_ON_EXEC;
    }
    if (!has_ids && *command) {
        opts->pids = &self->command_pid;
        opts->n_pids = 1;
    }
    if (!(opts->flags & PERFEV_NO_INHERIT)) opts->flags |= PERFEV_INHERIT;
    // The library leaves this limit to its host. The command, which is already forked, keeps its own.
    struct rlimit files;
    if (!getrlimit(RLIMIT_NOFILE, &files))
        setrlimit(RLIMIT_NOFILE, &(struct rlimit){files.rlim_max, files.rlim_max});
    return 0;
}

static void on_signal(int signal) {
    if (signal != SIGCHLD) stop_signal = signal;
    perfev_interrupt(to_interrupt);
}

int target_start(target *self) {
    static const int SIGNALS[] = {SIGINT, SIGTERM, SIGHUP, SIGCHLD};
    to_interrupt = self->monitor;
    for (size_t i = 0; i < LENGTH(SIGNALS); i++) {
        struct sigaction before, action = {.sa_handler = on_signal, .sa_flags = SA_RESTART | SA_NOCLDSTOP};
        bool under_nohup =
            SIGNALS[i] == SIGHUP && !sigaction(SIGHUP, NULL, &before) && before.sa_handler == SIG_IGN;
        if (!under_nohup) sigaction(SIGNALS[i], &action, NULL);
    }
    if (!(self->opts.flags & PERFEV_ON_EXEC) && perfev_enable(self->monitor) < 0) return library_error(NULL);
    int started = self->command ? perfev_command_start(self->command) : 0;
    if (started >= 0) return 0;
    library_error(NULL);
    return started == -ENOENT ? EXIT_NOT_FOUND : EXIT_CANNOT_RUN;
}

bool target_is_stopped(target *self) {
    return stop_signal || (self->command && perfev_command_wait(self->command, 0, NULL) != 0);
}

static int command_status(perfev_command *command) {
    enum { GRACE_MS = 100, PATIENCE_MS = 5000 };
    int status = 0;
    // A terminal has sent the signal to the command too, so it gets a moment before we send another.
    if (!perfev_command_wait(command, GRACE_MS, &status)) {
        perfev_command_signal(command, stop_signal ? stop_signal : SIGTERM);
        if (!perfev_command_wait(command, PATIENCE_MS, &status)) return 128 + SIGKILL;
        if (!stop_signal) return 0; // it only set the duration, and the targets ended first
    }
    return WIFSIGNALED(status) ? 128 + WTERMSIG(status) : WEXITSTATUS(status);
}

int target_finish(target *self, int status) {
    perfev_close(self->monitor);
    if (self->command && !status) status = command_status(self->command);
    perfev_command_close(self->command);
    if (self->opts.pids != &self->command_pid) free((void *)self->opts.pids);
    return status;
}
