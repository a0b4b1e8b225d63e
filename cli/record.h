// Recording, for record and mem record.
#ifndef PERFEV_CLI_RECORD_H
#define PERFEV_CLI_RECORD_H

#include "target.h"

// ---- record_files.c ----

// The file that is being written, and those before it.
typedef struct {
    const char *path;
    // Whether each file gets the time of its end in its name.
    bool is_stamped;
    // From --switch-output and --switch-max-files; 0 for no limit.
    uint64_t max_bytes, max_seconds, max_files;

    int fd;
    double opened;
    // The name that an earlier recording was given to make room; NULL if there was none.
    char *old;
    // The stamped files that are still there, oldest first.
    char **done;
    size_t n_done;
} record_files;

// These return an exit status, or 0.
int files_create(record_files *self);
// Goes on in a new file. If that cannot be created, it says so, and the old one goes on.
int files_rotate(record_files *self, perfev_writer *writer);
// Closes and stamps the last file. If nothing was recorded, the earlier recording gets its name back.
int files_close(record_files *self, bool has_recorded);
// Whether the file has reached its size or its age.
bool files_are_due(const record_files *self);
// The name of the file that was finished last.
const char *files_last_name(const record_files *self);
void files_free(record_files *self);

// ---- record.c and recorder.c ----

extern const option_spec RECORD_OPTIONS[];

typedef struct {
    target target;
    record_files files;
    // PERFEV_WRITER_*.
    uint64_t writer_flags;
    bool quiet, uses_no_cache, tracks_no_bpf;
} recording;

// Whether the option was one of RECORD_OPTIONS, TARGET_OPTIONS or TABLE_OPTIONS.
bool record_option(recording *self, int option);
int record_run(recording *self, char **command);

#endif
