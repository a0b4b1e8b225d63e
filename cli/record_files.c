// The names of a recording's files: FILE.old for the one before, and FILE.TIME for those that are switched.
#include "record.h"
#include <fcntl.h>
#include <sys/stat.h>
#include <time.h>
#include <unistd.h>

// Samples can hold addresses and stack contents that are nobody else's business.
static int create(const char *path) {
    return open(path, O_WRONLY | O_CREAT | O_TRUNC | O_CLOEXEC, 0600);
}

int files_create(record_files *self) {
    struct stat before;
    bool is_piped = !strcmp(self->path, "-"), exists = !is_piped && !stat(self->path, &before);
    if (self->is_stamped && (is_piped || (exists && !S_ISREG(before.st_mode))))
        usage_error("only a plain file can be switched or get the time in its name", self->path);
    if (exists && S_ISREG(before.st_mode) && before.st_size &&
        rename(self->path, self->old = formatted("%s.old", self->path))) {
        free(self->old);
        self->old = NULL;
        return system_error("rename", self->path);
    }
    self->fd = is_piped ? fcntl(STDOUT_FILENO, F_DUPFD_CLOEXEC, 0) : create(self->path);
    self->opened = seconds_now();
    return self->fd < 0 ? system_error("create", self->path) : 0;
}

// As perf names it: the local time in hundredths of a second. A name that is taken is never reused.
static char *stamped_name(const char *path) {
    static uint64_t last;
    struct timespec now;
    clock_gettime(CLOCK_REALTIME, &now);
    uint64_t hundredths = now.tv_sec * 100ull + now.tv_nsec / 10000000;
    for (last = hundredths > last ? hundredths : last + 1;; last++) {
        char date[32];
        strftime(date, sizeof date, "%Y%m%d%H%M%S",
                 localtime_r(&(time_t){(time_t)(last / 100)}, &(struct tm){0}));
        char *name = formatted("%s.%s%02u", path, date, (unsigned)(last % 100));
        if (access(name, F_OK)) return name;
        free(name);
    }
}

static void keep(record_files *self, char *name) {
    self->done = resized(self->done, self->n_done + 1, sizeof *self->done);
    self->done[self->n_done++] = name;
    // Without a limit, only the last name is needed.
    if (self->n_done <= (self->max_files ? self->max_files : 1)) return;
    if (self->max_files) unlink(self->done[0]);
    free(self->done[0]);
    memmove(self->done, self->done + 1, --self->n_done * sizeof *self->done);
}

// Whoever watches the folder may take a stamped file at once, so a file gets that name only when it is whole.
int files_rotate(record_files *self, perfev_writer *writer) {
    char *next = formatted("%s.next-XXXXXX", self->path);
    int fd = mkstemp(next), status = 0;
    self->opened = seconds_now();
    if (fd < 0) {
        // The old file goes on. Its size would ask for another try at once.
        system_error("create", next);
        self->max_bytes = 0;
    } else if (perfev_writer_rotate(writer, fd) < 0) {
        status = library_error(NULL);
        unlink(next), close(fd);
    } else {
        keep(self, stamped_name(self->path));
        if (rename(self->path, files_last_name(self)) || rename(next, self->path))
            status = system_error("rename", self->path);
        close(self->fd);
        self->fd = fd;
    }
    free(next);
    return status;
}

bool files_are_due(const record_files *self) {
    struct stat file;
    return (self->max_seconds && seconds_now() - self->opened >= (double)self->max_seconds) ||
           (self->max_bytes && !fstat(self->fd, &file) && (uint64_t)file.st_size >= self->max_bytes);
}

int files_close(record_files *self, bool has_recorded) {
    int status = self->fd >= 0 && close(self->fd) ? system_error("write", self->path) : 0;
    self->fd = -1;
    if (!has_recorded && self->old) rename(self->old, self->path);
    if (!has_recorded || !self->is_stamped) return status;
    keep(self, stamped_name(self->path));
    return rename(self->path, files_last_name(self)) ? system_error("rename", self->path) : status;
}

const char *files_last_name(const record_files *self) {
    return self->n_done              ? self->done[self->n_done - 1]
           : strcmp(self->path, "-") ? self->path
                                     : "standard output";
}

void files_free(record_files *self) {
    while (self->n_done) free(self->done[--self->n_done]);
    free(self->done);
    free(self->old);
}
