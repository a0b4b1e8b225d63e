// Printing foreign text safely, and errors.
#include "cli.h"

// The length of the printable UTF-8 character at text; 0 for a control character or a stray byte.
static int printable_length(const unsigned char *text) {
    int len = *text < 0x80   ? 1
              : *text < 0xc2 ? 0
              : *text < 0xe0 ? 2
              : *text < 0xf0 ? 3
              : *text < 0xf5 ? 4
                             : 0;
    uint32_t code = len == 1 ? *text : *text & (0x7fu >> len);
    for (int i = 1; i < len; i++) {
        if ((text[i] & 0xc0) != 0x80) return 0;
        code = code << 6 | (text[i] & 0x3f);
    }
    static const uint32_t SMALLEST[] = {0, 0x20, 0xa0, 0x800, 0x10000};
    bool turns_direction = (code >= 0x202a && code <= 0x202e) || (code >= 0x2066 && code <= 0x2069);
    bool is_character = code <= 0x10ffff && (code < 0xd800 || code > 0xdfff);
    return code >= SMALLEST[len] && code != 0x7f && is_character && !turns_direction ? len : 0;
}

// Writes text with each unprintable byte as \xNN, and each character of `doubled` after `before`.
static int put_escaped(FILE *out, const char *text, const char *end, const char *doubled, char before) {
    int columns = 0;
    while (*text && text != end) {
        int len = printable_length((const unsigned char *)text);
        if (out && len && strchr(doubled, *text)) putc_unlocked(before, out);
        for (int i = 0; out && i < len; i++) putc_unlocked(text[i], out);
        if (out && !len) fprintf(out, "\\x%02x", (unsigned char)*text);
        columns += len ? 1 : 4;
        text += len ? len : 1;
    }
    return columns;
}

int put_text(FILE *out, const char *text) {
    return put_escaped(out, text, NULL, "", 0);
}

void put_json(FILE *out, const char *text) {
    fputc('"', out);
    for (const unsigned char *at = (const unsigned char *)text; *at;) {
        int len = printable_length(at);
        if (*at == '"' || *at == '\\') fputc('\\', out);
        fwrite(at, 1, len, out);
        if (!len) fprintf(out, "\\u%04x", *at < 0x80 ? *at : 0xfffd);
        at += len ? len : 1;
    }
    fputc('"', out);
}

void put_csv(FILE *out, const char *text, const char *separator) {
    bool quoted = strstr(text, separator) || strchr(text, '"');
    if (quoted) fputc('"', out);
    // A spreadsheet would run it as a formula.
    if (*text && strchr("=+-@", *text)) fputc('\'', out);
    put_escaped(out, text, NULL, "\"", '"');
    if (quoted) fputc('"', out);
}

void put_json_member(FILE *out, const char *key, const char *text) {
    fprintf(out, ",\"%s\":", key);
    put_json(out, text);
}

void put_json_error(FILE *out, const perfev_error *error) {
    fprintf(out, "{\"reason\":%u,\"code\":%d,\"offset\":%u,\"length\":%u", error->reason, error->code,
            error->offset, error->length);
    put_json_member(out, "message", error->message);
    put_json_member(out, "hint", error->hint);
    fputc('}', out);
}

int library_error(const char *spec) {
    const perfev_error *error = perfev_last_error();
    fprintf(stderr, "perfev: %s\n", error->message);
    bool has_place = error->length || error->reason == PERFEV_REASON_SYNTAX;
    if (spec && has_place && (size_t)error->offset + error->length <= strlen(spec)) {
        const char *start = spec + error->offset;
        fputs("  ", stderr);
        put_text(stderr, spec);
        fprintf(stderr, "\n  %*s^", put_escaped(NULL, spec, start, "", 0), "");
        for (int i = put_escaped(NULL, start, start + error->length, "", 0); i > 1; i--) fputc('~', stderr);
        fputc('\n', stderr);
    }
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

const char *version_text(void) {
    static char text[32];
    uint32_t version = perfev_version();
    snprintf(text, sizeof text, "%u.%u.%u", version / 10000, version / 100 % 100, version % 100);
    return text;
}
