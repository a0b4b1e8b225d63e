// Printing errors and warnings.
#include "cli.h"

void put_json_error(FILE *out, const perfev_error *error) {
    fprintf(out, "{\"reason\":%u,\"code\":%d,\"offset\":%u,\"length\":%u", error->reason, error->code,
            error->offset, error->length);
    put_json_member(out, "message", error->message);
    put_json_member(out, "hint", error->hint);
    fputc('}', out);
}

// Prints some bytes of an event string, and returns their columns.
static int put_piece(const char *start, size_t len) {
    char *piece = formatted("%.*s", (int)len, start);
    int columns = put_text(stderr, piece);
    free(piece);
    return columns;
}

// Of a long string, only the surroundings of the place are shown.
static void put_place(const char *spec, size_t offset, size_t length) {
    enum { AROUND = 60 };
    size_t before = offset < AROUND ? offset : AROUND, marked = length < AROUND ? length : AROUND;
    size_t after = strnlen(spec + offset + marked, AROUND);
    int indent = fprintf(stderr, "  %s", before < offset ? "..." : "");
    indent += put_piece(spec + offset - before, before);
    int columns = put_piece(spec + offset, marked);
    put_piece(spec + offset + marked, after);
    fprintf(stderr, "%s\n%*s^", spec[offset + marked + after] ? "..." : "", indent, "");
    while (columns-- > 1) fputc('~', stderr);
    fputc('\n', stderr);
}

int library_error(const char *spec) {
    const perfev_error *error = perfev_last_error();
    fprintf(stderr, "perfev: %s\n", error->message);
    bool has_place = error->length || error->reason == PERFEV_REASON_SYNTAX;
    if (spec && has_place && (size_t)error->offset + error->length <= strlen(spec))
        put_place(spec, error->offset, error->length);
    if (*error->hint) fprintf(stderr, "  hint: %s\n", error->hint);
    return EXIT_FAILURE;
}

int system_error(const char *action, const char *path) {
    const char *cause = strerror(errno);
    fprintf(stderr, "perfev: cannot %s ", action);
    put_text(stderr, path);
    fprintf(stderr, ": %s\n", cause);
    return EXIT_FAILURE;
}

void put_compromises(perfev_monitor *monitor) {
    const perfev_events *events = perfev_get_events(monitor);
    for (int i = 0; i < perfev_events_count(events); i++) {
        const perfev_event *event = event_at(events, i);
        if (!(event->flags & PERFEV_EVENT_COMPROMISES)) continue;
        fputs("perfev: ", stderr);
        put_text(stderr, event->name);
        fprintf(stderr, ": %s\n", event->note);
    }
}

int finish_output(FILE *out, int status) {
    if (!fflush(out) && !ferror(out)) return status;
    return system_error("write", "the output");
}

const void *present(const void *result) {
    if (!result) exit(library_error(NULL));
    return result;
}

const perfev_event *event_at(const perfev_events *events, size_t index) {
    return present(perfev_events_get(events, index));
}

const perfev_metric *metric_at(const perfev_events *events, size_t index) {
    return present(perfev_events_get_metric(events, index));
}

const char *version_text(void) {
    static char text[32];
    uint32_t version = perfev_version();
    snprintf(text, sizeof text, "%u.%u.%u", version / 10000, version / 100 % 100, version % 100);
    return text;
}
