// perfev list: the known events, and which of them open here.
#include "cli.h"

static const char HELP[] =
    "usage: perfev list [--json] [--root DIR] [GLOB]\n\n"
    "Lists the events that match GLOB; a plain word matches anywhere in a name. The first column says\n"
    "whether this user can open the event: yes, user (in user mode only), system (with -a only), no,\n"
    "or ? if it needs a parameter. Tracepoints are all judged by the first one.\n\n"
    "  -j, --json            one object a line\n"
    "      --root DIR        describe the machine whose sys/ is in DIR, and open nothing\n\n"
    "The exit status is 1 if nothing matches.\n";

static const char *try_opening(const perfev_event *event) {
    bool needs_system = (event->flags & PERFEV_EVENT_UNCORE) || !strncmp(event->name, "tick-", 5);
    perfev_opts opts = {.size = sizeof opts, .flags = PERFEV_FALLBACK | PERFEV_NO_RING};
    opts.scope = needs_system ? PERFEV_SCOPE_SYSTEM : PERFEV_SCOPE_THREAD;
    perfev_monitor *monitor;
    if (perfev_open(event->name, &opts, &monitor) < 0) return "no";
    uint64_t flags = event_at(perfev_get_events(monitor), 0)->flags;
    perfev_close(monitor);
    if (flags & PERFEV_EVENT_SUBSTITUTED) return "no";
    return needs_system ? "system" : flags & PERFEV_EVENT_USER_ONLY ? "user" : "yes";
}

static const char *opens(const perfev_event *event) {
    static const char *tracepoints; // the kernel takes 50 ms to close each one
    if (*event->params) return "?";
    if (!(event->flags & PERFEV_EVENT_TRACEPOINT)) return try_opening(event);
    return tracepoints = tracepoints ? tracepoints : try_opening(event);
}

static void put_object(const perfev_event *event, const char *verdict) {
    printf("{\"scale\":%.17g", event->scale);
    put_json_member(stdout, "name", event->name);
    put_json_member(stdout, "opens", verdict);
    put_json_member(stdout, "unit", event->unit);
    put_json_member(stdout, "params", event->params);
    put_json_member(stdout, "description", *event->note ? event->note : event->description);
    puts("}");
}

static void put_line(const perfev_event *event, const char *verdict) {
    enum { NAME_COLUMNS = 40 };
    printf("%-7s", verdict);
    int used = put_text(stdout, event->name);
    printf(" %*s%s", used < NAME_COLUMNS ? NAME_COLUMNS - used : 0, "",
           *event->note ? event->note : event->description);
    const char *extras[][2] = {{" [unit: ", event->unit}, {" [needs: ", event->params}};
    for (size_t i = 0; i < LENGTH(extras); i++) {
        if (!*extras[i][1]) continue;
        fputs(extras[i][0], stdout);
        put_text(stdout, extras[i][1]);
        putchar(']');
    }
    putchar('\n');
}

int list_main(int argc, char **argv) {
    bool json;
    perfev_host host;
    parse_json_and_root(argc, argv, HELP, &json, &host);
    if (argc - optind > 1) usage_error("give one pattern, in quotes if it has a star", argv[optind + 1]);
    const char *word = optind < argc ? trimmed(argv[optind]) : "*";
    char *glob = allocated(strlen(word) + 3, 1);
    sprintf(glob, "*%s*", word);
    perfev_events *events;
    int found = perfev_events_new(&host, &events);
    if (found == 0) found = perfev_events_discover(events, strpbrk(word, "*?[") ? word : glob);
    if (found == 0) found = perfev_events_discover(events, word); // another tool's spelling
    free(glob);
    int status = found < 0 ? library_error(NULL) : found == 0;
    if (found == 0) fputs("perfev: no event matches\n", stderr);
    for (int i = 0; i < found; i++) {
        const perfev_event *event = event_at(events, i);
        (json ? put_object : put_line)(event, host.root ? "?" : opens(event));
    }
    perfev_events_close(events);
    return status;
}
