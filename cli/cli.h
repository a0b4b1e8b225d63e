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
// What separates the items of a list, so that "$(pgrep NAME)" and "a, b" work.
#define LIST_SEPARATORS ", \t\r\n"

enum { EXIT_USAGE = 2, EXIT_CANNOT_RUN = 126, EXIT_NOT_FOUND = 127 };

int list_main(int argc, char **argv);
int resolve_main(int argc, char **argv);
int doctor_main(int argc, char **argv);
int stat_main(int argc, char **argv);
int record_main(int argc, char **argv);
int report_main(int argc, char **argv);
int diff_main(int argc, char **argv);
int script_main(int argc, char **argv);
int mem_main(int argc, char **argv);

// ---- options.c ----

// The codes of options that have no letter. Each table has a range of its own.
enum {
    OPT_NO_EFFECT = 256,
    OPT_FIRST_HOST = 300,
    OPT_FIRST_TARGET = 400,
    OPT_FIRST_SHARED = 500,
    OPT_FIRST_OWN = 600
};

// One option. A table of them ends with {0}, and serves both the parser and --help.
typedef struct {
    // Its letter, or one of the codes above.
    int code;
    // NULL if it has only a letter.
    const char *name;
    // What its value is called; NULL if it takes none. In brackets, the value is optional.
    const char *value;
    // NULL leaves it out of --help.
    const char *help;
} option_spec;

// How a subcommand is called.
typedef struct {
    // The text before and after the options in --help.
    const char *start, *end;
    // Whether its options end where the measured command begins.
    bool takes_command;
    // If two have a letter or a name, the first wins.
    const option_spec *tables[6];
} usage;

// The next option's code, with its value in optarg; -1 at the end. It answers --help and a bad option itself.
int next_option(int argc, char **argv, const usage *how);
// Whether the last option, which has a value, was given by its letter and not by its name.
bool was_a_letter(char **argv);
_Noreturn void usage_error(const char *problem, const char *argument);

// --event-tables and --cpu-id, and apart from them --root.
extern const option_spec TABLE_OPTIONS[], ROOT_OPTIONS[];
// Whether the option was one of those.
bool host_option(perfev_host *host, int option);
// perf's: $PERF_BUILDID_DIR, or else ~/.debug. NULL if there is no home.
const char *default_build_id_dir(void);

// ---- values.c ----

// Drops blanks at both ends, in place.
char *trimmed(char *text);
// A whole number from 1 to max. With suffixes, it may end in K, M or G.
uint64_t parse_number(const char *option, char *text, uint64_t max, bool suffixes);
// A percentage, as a share from 0 to 1.
double parse_percent(const char *option, char *text);
// Joins with a comma, for options that may be repeated. Frees list.
char *appended(char *list, const char *more);
// These exit when memory runs out.
void *allocated(size_t count, size_t size);
void *resized(void *array, size_t count, size_t size);
__attribute__((format(printf, 1, 2))) char *formatted(const char *format, ...);
double seconds_now(void);

// ---- text.c ----

// Text that is put together before it is written.
typedef struct {
    char *bytes;
    size_t len, room;
} buffer;

// Inline, as most calls add a character or two.
static inline void add_bytes(buffer *self, const char *bytes, size_t len) {
    if (!self->bytes || self->room - self->len < len)
        self->bytes = resized(self->bytes, self->room = 2 * (self->len + len), 1);
    memcpy(self->bytes + self->len, bytes, len);
    self->len += len;
}
static inline void add_string(buffer *self, const char *text) {
    add_bytes(self, text, strlen(text));
}
// A number in base 10 or 16, filled on the left to a width.
void add_number(buffer *self, uint64_t number, unsigned base, size_t width, char fill);

// Text from users and from measured programs stays text: on a terminal, in JSON, and in CSV.
// These two return the columns that it takes. With NULL for out, put_text only measures.
int add_text(buffer *self, const char *text);
int put_text(FILE *out, const char *text);
// The same with blanks after it: at least one, and enough to fill the columns.
void put_padded(FILE *out, const char *text, int columns);
void put_json(FILE *out, const char *text);
void put_csv(FILE *out, const char *text, const char *separator);
// Prints `,"key":"text"`.
void put_json_member(FILE *out, const char *key, const char *text);

// ---- output.c ----

void put_json_error(FILE *out, const perfev_error *error);
// Prints the library's last error, with a caret under its place in spec, and returns EXIT_FAILURE.
int library_error(const char *spec);
// These exit with that error instead of giving NULL.
const void *present(const void *result);
const perfev_event *event_at(const perfev_events *events, size_t index);
const perfev_metric *metric_at(const perfev_events *events, size_t index);
int system_error(const char *action, const char *path);
// The running library's version, as in "1.1.0".
const char *version_text(void);
// Says what the open gave up, for each event.
void put_compromises(perfev_monitor *monitor);
// Returns status, or EXIT_FAILURE if the output could not be written.
int finish_output(FILE *out, int status);

#endif
