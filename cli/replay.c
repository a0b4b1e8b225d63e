// Feeding a recording to a report.
#include "replay.h"
#include <fcntl.h>
#include <sys/stat.h>
#include <unistd.h>

enum {
    OPT_PID = OPT_FIRST_SHARED,
    OPT_TID,
    OPT_TIME,
    OPT_SYMFS,
    OPT_BUILDID_DIR,
    OPT_INLINE,
    OPT_NO_INLINE,
    OPT_HEADER,
    OPT_HEADER_ONLY
};

const option_spec INPUT_OPTIONS[] = {
    {'i', "input", "FILE", "read this; - is standard input (default: that if it is a pipe, or perf.data)"},
    {OPT_HEADER, "header", NULL, "first describe the machine and the events"},
    {OPT_HEADER_ONLY, "header-only", NULL, "only do that"},
    {0},
};

const option_spec REPLAY_OPTIONS[] = {
    {'c', "comms", "NAMES", "only the samples of threads with these names"},
    {OPT_PID, "pid", "PIDS", "only those of these processes"},
    {OPT_TID, "tid", "TIDS", "only those of these threads"},
    {'d', "dsos", "FILES", "only those in these files"},
    {'S', "symbols", "NAMES", "only those in these functions"},
    {'C', "cpu", "CPUS", "only those of these CPUs"},
    {OPT_TIME, "time", "START,END", "only those between two times, in seconds; either may be left out"},
    {OPT_INLINE, "inline", NULL, "show inlined functions as frames of their own"},
    {OPT_NO_INLINE, "no-inline", NULL, "do not, which is the default"},
    {OPT_SYMFS, "symfs", "DIR", "look for binaries under this folder"},
    {OPT_BUILDID_DIR, "buildid-dir", "DIR", "the build-id cache (default: $PERF_BUILDID_DIR or ~/.debug)"},
    {'f', "force", NULL, "read a file that another user owns"},
    // These ask for what is always done.
    {OPT_NO_EFFECT, "stdio", NULL, NULL},
    {OPT_NO_EFFECT, "demangle", NULL, NULL},
    {0},
};

// Seconds with up to nine decimals; 0 for none.
static uint64_t parse_time(char *text) {
    static const char DIGITS[] = "0123456789";
    size_t whole = strspn(text = trimmed(text), DIGITS),
           decimals = text[whole] == '.' ? strspn(text + whole + 1, DIGITS) : 0;
    if (whole > 10 || decimals > 9 || text[whole + (text[whole] == '.') + decimals])
        usage_error("--time takes START,END in seconds, as `perfev script` prints them", text);
    uint64_t ns = strtoull(text, NULL, 10);
    for (size_t i = 0; i < 9; i++) ns = 10 * ns + (i < decimals ? (uint64_t)(text[whole + 1 + i] - '0') : 0);
    return ns;
}

static void add_to(const char **list) {
    *list = appended((char *)*list, optarg);
}

bool replay_option(replay *self, int option) {
    perfev_report_opts *opts = &self->opts;
    switch (option) {
    case 'i': self->path = optarg; return true;
    case OPT_HEADER_ONLY: self->shows_only_header = self->shows_header = true; return true;
    case OPT_HEADER: self->shows_header = true; return true;
    case 'c': add_to(&opts->comms); return true;
    case OPT_PID: add_to(&opts->pids); return true;
    case OPT_TID: add_to(&opts->tids); return true;
    case 'd': add_to(&opts->files); return true;
    case 'S': add_to(&opts->symbols); return true;
    case 'C': self->cpus = optarg; return true;
    case OPT_TIME:
        opts->begin_ns = parse_time(strsep(&optarg, ","));
        opts->end_ns = optarg ? parse_time(optarg) : 0;
        return true;
    case OPT_INLINE: opts->flags |= PERFEV_REPORT_INLINE; return true;
    case OPT_NO_INLINE: opts->flags &= ~PERFEV_REPORT_INLINE; return true;
    case OPT_SYMFS: self->host.root = optarg; return true;
    case OPT_BUILDID_DIR: self->host.build_id_dir = optarg; return true;
    case 'f': self->force = true; return true;
    default: return option == OPT_NO_EFFECT;
    }
}

int replay_open(replay *self) {
    struct stat file;
    if (!self->path) self->path = !fstat(STDIN_FILENO, &file) && S_ISFIFO(file.st_mode) ? "-" : "perf.data";
    bool is_named = strcmp(self->path, "-") != 0;
    int fd = is_named ? open(self->path, O_RDONLY | O_CLOEXEC) : STDIN_FILENO, status = 0;
    if (fd < 0) return system_error("open", self->path);
    perfev_opts opts = {.size = sizeof opts, .cpus = self->cpus};
    // A recording chooses which files are opened for their symbols.
    if (is_named && !self->force && !fstat(fd, &file) && S_ISREG(file.st_mode) && file.st_uid &&
        file.st_uid != geteuid()) {
        fputs("perfev: the recording belongs to another user\n  hint: if you trust it, give -f\n", stderr);
        status = EXIT_FAILURE;
    } else if (perfev_open_file(fd, &opts, &self->monitor) < 0) {
        status = library_error(NULL);
    }
    if (is_named) close(fd);
    if (!status && self->shows_header) put_header(self->monitor);
    if (!status && self->shows_only_header) exit(finish_output(stdout, 0));
    return status;
}

static void show_progress(replay *self) {
    enum { SAMPLES_PER_LOOK = 1024 };
    if (++self->n_samples % SAMPLES_PER_LOOK || seconds_now() - self->progress_time < 0.25) return;
    fprintf(stderr, "\r\033[Kperfev: %" PRIu64 " samples read", self->n_samples);
    self->progress_time = seconds_now();
    self->has_shown_progress = true;
}

static void clear_progress(replay *self) {
    if (self->has_shown_progress) fputs("\r\033[K", stderr);
    self->has_shown_progress = false;
}

static int on_record(void *context, const perfev_record *record) {
    replay *self = context;
    if (record->type == PERFEV_RECORD_SAMPLE) {
        if (self->shows_progress) show_progress(self);
        if (self->wants && !self->wants(self, record)) return 0;
    }
    int left_out = perfev_report_add(self->report, record);
    if (left_out < 0) return clear_progress(self), library_error(NULL);
    if (left_out || !self->show) return 0;
    self->show(self, record);
    return ferror(stdout);
}

int replay_run(replay *self, const char *keys) {
    self->host.size = sizeof self->host;
    if (!self->host.build_id_dir) self->host.build_id_dir = default_build_id_dir();
    self->opts.size = sizeof self->opts;
    self->opts.keys = keys;
    self->opts.host = &self->host;
    if (perfev_report_open(self->monitor, &self->opts, &self->report) < 0) {
        library_error(NULL);
        return perfev_last_error()->reason == PERFEV_REASON_ARGUMENT ? EXIT_USAGE : EXIT_FAILURE;
    }
    // Lines that go to a pipe may end up on the same terminal.
    struct stat output;
    self->shows_progress =
        isatty(STDERR_FILENO) && (!self->show || (!fstat(STDOUT_FILENO, &output) && S_ISREG(output.st_mode)));
    self->progress_time = seconds_now();
    int drained;
    while ((drained = perfev_drain(self->monitor, -1, on_record, self)) >= 0) {
    }
    clear_progress(self);
    fflush(stdout);
    return drained == -ENODATA ? 0 : drained == -ECANCELED ? EXIT_FAILURE : library_error(NULL);
}

static void put_warnings(const replay *self) {
    enum { MAX_SHOWN = 20 };
    perfev_stats stats = {.size = sizeof stats};
    perfev_get_stats(self->monitor, &stats);
    uint64_t lost = stats.lost_kernel + stats.lost_hardware;
    fflush(stdout);
    if (lost) fprintf(stderr, "perfev: %" PRIu64 " records were lost while this was recorded\n", lost);
    size_t count = 0;
    for (const char *warning; (warning = perfev_report_warning(self->report, count)); count++)
        if (count < MAX_SHOWN) fprintf(stderr, "perfev: %s\n", warning);
    if (count > MAX_SHOWN) fprintf(stderr, "perfev: and %zu more such warnings\n", count - MAX_SHOWN);
}

void replay_close(replay *self) {
    if (self->report) put_warnings(self);
    perfev_report_close(self->report);
    perfev_close(self->monitor);
    self->report = NULL;
    self->monitor = NULL;
}

void replay_free(replay *self) {
    replay_close(self);
    const char *lists[] = {self->opts.comms, self->opts.pids, self->opts.tids, self->opts.files,
                           self->opts.symbols};
    for (size_t i = 0; i < LENGTH(lists); i++) free((char *)lists[i]);
}
