// Feeding a recording to a report, for report, script and mem report.
#include "cli.h"
#include <fcntl.h>
#include <sys/stat.h>
#include <unistd.h>

bool replay_option(replay *self, int option) {
    switch (option) {
    case 'i': self->path = optarg; return true;
    case 'C': self->cpus = optarg; return true;
    case 'f': self->force = true; return true;
    case OPT_ROOT: self->root = optarg; return true;
    default: return option == OPT_IGNORED;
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
    return status;
}

static int on_record(void *context, const perfev_record *record) {
    replay *self = context;
    if (record->type == PERFEV_RECORD_SAMPLE && self->on_sample && !self->on_sample(self, record))
        return ferror(stdout);
    if (perfev_report_add(self->report, record) == 0) return 0;
    return library_error(NULL);
}

int replay_run(replay *self, const char *keys) {
    perfev_host host = {.size = sizeof host, .root = self->root};
    if (perfev_report_new(self->monitor, keys, &host, &self->report) < 0) {
        library_error(NULL);
        return perfev_last_error()->reason == PERFEV_REASON_ARGUMENT ? EXIT_USAGE : EXIT_FAILURE;
    }
    int drained;
    while ((drained = perfev_drain(self->monitor, -1, on_record, self)) >= 0) {
    }
    fflush(stdout);
    return drained == -ENODATA ? 0 : drained == -ECANCELED ? EXIT_FAILURE : library_error(NULL);
}

void replay_close(replay *self) {
    perfev_report_close(self->report);
    perfev_close(self->monitor);
}
