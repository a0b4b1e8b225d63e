// --header: what a recording says of itself.
#include "replay.h"

// Prints one of perf's strings, which is a length and padded text, and returns its bytes; 0 if it is cut off.
static size_t put_string(const char *data, size_t len) {
    uint32_t bytes;
    if (len < sizeof bytes) return 0;
    memcpy(&bytes, data, sizeof bytes);
    if (bytes > len - sizeof bytes || bytes > INT32_MAX) return 0;
    char *text = formatted("%.*s", (int)bytes, data + sizeof bytes);
    putchar(' ');
    put_text(stdout, text);
    free(text);
    return sizeof bytes + bytes;
}

void put_header(perfev_monitor *monitor) {
    static const struct {
        uint32_t id;
        const char *title;
    } FEATURES[] = {{PERFEV_FEATURE_HOSTNAME, "hostname"},
                    {PERFEV_FEATURE_OSRELEASE, "os release"},
                    {PERFEV_FEATURE_ARCH, "arch"},
                    {PERFEV_FEATURE_CPUDESC, "cpudesc"},
                    {PERFEV_FEATURE_CMDLINE, "cmdline"}};
    puts("# ========");
    for (size_t i = 0; i < LENGTH(FEATURES); i++) {
        const void *data;
        size_t len, at = FEATURES[i].id == PERFEV_FEATURE_CMDLINE ? sizeof(uint32_t) : 0;
        if (perfev_get_feature(monitor, FEATURES[i].id, &data, &len) < 0) continue;
        printf("# %s :", FEATURES[i].title);
        for (size_t used = 1; used && at < len; at += used)
            used = put_string((const char *)data + at, len - at);
        putchar('\n');
    }
    const perfev_events *events = perfev_get_events(monitor);
    for (int i = 0; i < perfev_events_count(events); i++) {
        fputs("# event : name = ", stdout);
        put_text(stdout, event_at(events, i)->name);
        puts(",");
    }
    puts("# ========\n#");
}
