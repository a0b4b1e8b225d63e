// perfev list: the known events, and which of them open here.
#include "cli.h"

static const option_spec OPTIONS[] = {
    {'j', "json", NULL, "one object a line; it has the metrics only after that word"},
    {0},
};

static const usage USAGE = {
    "usage: perfev list [OPTIONS] [metrics] [GLOB]\n\n"
    "Lists the events and metrics that match GLOB. A plain word matches anywhere in a name, and in the\n"
    "descriptions of the vendors' events and of metrics. The first column says whether this user can open "
    "it: yes,\n"
    "user (in user mode only), system (with -a only), no, or ? if it needs a parameter or --root is given.\n"
    "Tracepoints are all judged by the first one, and a table's events by the first of each PMU.",
    "The exit status is 1 if nothing matches.",
    false,
    {OPTIONS, ROOT_OPTIONS, TABLE_OPTIONS},
};

enum { NAME_COLUMNS = 40 };

// Closes the list. A metric is only as good as the worst of its events.
static const char *try_opening(perfev_events *events, bool is_resolved) {
    uint64_t flags = 0;
    bool is_tick = false;
    for (int i = 0; i < perfev_events_count(events); i++) {
        flags |= event_at(events, i)->flags;
        is_tick |= !strncmp(event_at(events, i)->name, "tick-", 5);
    }
    bool needs_system = flags & PERFEV_EVENT_UNCORE || is_tick;
    perfev_opts opts = {.size = sizeof opts,
                        .flags = PERFEV_FALLBACK | PERFEV_NO_SUBSTITUTE | PERFEV_NO_RING};
    opts.scope = needs_system ? PERFEV_SCOPE_SYSTEM : PERFEV_SCOPE_THREAD;
    perfev_monitor *monitor = NULL;
    bool is_open = is_resolved && perfev_open_events(events, &opts, &monitor) == 0;
    for (int i = 0; is_open && i < perfev_events_count(events); i++)
        flags |= event_at(perfev_get_events(monitor), i)->flags;
    perfev_close(monitor);
    perfev_events_close(events);
    return !is_open ? "no" : needs_system ? "system" : flags & PERFEV_EVENT_USER_ONLY ? "user" : "yes";
}

static const char *try_name(const char *name, const perfev_host *host, bool is_metric) {
    perfev_events *events;
    if (perfev_events_new(host, &events) < 0) return "no";
    return try_opening(events, (is_metric ? perfev_events_add_metrics(events, name, 0)
                                          : perfev_events_add(events, name)) >= 0);
}

// The verdict for one of many alike. The kernel takes 50 ms to close a tracepoint, and a table has thousands
// of events.
static const char *try_once(const char *kind, const char *name, const perfev_host *host) {
    static struct { const char *kind, *verdict; } known[256];
    size_t at = 0;
    while (at + 1 < LENGTH(known) && known[at].kind && strcmp(known[at].kind, kind)) at++;
    if (!known[at].kind || strcmp(known[at].kind, kind))
        known[at].kind = kind, known[at].verdict = try_name(name, host, false);
    return known[at].verdict;
}

static const char *opens(const perfev_event *event, const perfev_host *host) {
    if (*event->params || host->root) return "?";
    if (!event->n_parts) return "no";
    bool is_one_of_many = event->flags & (PERFEV_EVENT_TRACEPOINT | PERFEV_EVENT_VENDOR);
    return is_one_of_many ? try_once(event->parts[0]->pmu, event->name, host)
                          : try_name(event->name, host, false);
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
    printf("%-7s", verdict);
    put_padded(stdout, event->name, NAME_COLUMNS);
    put_text(stdout, *event->note ? event->note : event->description);
    const char *extras[][2] = {{" [unit: ", event->unit}, {" [needs: ", event->params}};
    for (size_t i = 0; i < LENGTH(extras); i++) {
        if (!*extras[i][1]) continue;
        fputs(extras[i][0], stdout);
        put_text(stdout, extras[i][1]);
        putchar(']');
    }
    putchar('\n');
}

static void put_metric(const perfev_metric *metric, const perfev_host *host, bool json) {
    const char *verdict = metric->error ? "no" : host->root ? "?" : try_name(metric->name, host, true);
    const char *members[][2] = {{"unit", metric->unit}, {"groups", metric->groups}, {"pmu", metric->pmu}};
    if (json) {
        fputs("{\"metric\":true", stdout);
        put_json_member(stdout, "name", metric->name);
        put_json_member(stdout, "opens", verdict);
        put_json_member(stdout, "description", metric->description);
        put_json_member(stdout, "expression", metric->expression);
        if (metric->error) put_json_member(stdout, "note", metric->error->message);
    } else {
        printf("%-7s", verdict);
        put_padded(stdout, metric->name, NAME_COLUMNS);
        put_text(stdout, metric->description);
        fputs(" [metric]", stdout);
    }
    for (size_t i = 0; i < LENGTH(members); i++) {
        if (json) put_json_member(stdout, members[i][0], members[i][1]);
        if (!json && *members[i][1])
            printf(" [%s: ", members[i][0]), put_text(stdout, members[i][1]), putchar(']');
    }
    puts(json ? "}" : "");
}

int list_main(int argc, char **argv) {
    bool json = false;
    perfev_host host = {.size = sizeof host};
    for (int option; (option = next_option(argc, argv, &USAGE)) != -1;) {
        json |= option == 'j';
        host_option(&host, option);
    }
    // The other two are perf's words.
    bool only_metrics =
        optind < argc && (!strcasecmp(argv[optind], "metrics") || !strcasecmp(argv[optind], "metric") ||
                          !strcasecmp(argv[optind], "metricgroup"));
    optind += only_metrics;
    if (argc - optind > 1) usage_error("give one pattern, in quotes if it has a star", argv[optind + 1]);
    const char *word = optind < argc ? trimmed(argv[optind]) : "*";
    char *glob = formatted(strpbrk(word, "*?[") ? "%s" : "*%s*", word);
    perfev_events *events;
    int found = perfev_events_new(&host, &events);
    if (found == 0 && !only_metrics) found = perfev_events_discover(events, glob);
    if (found == 0 && !only_metrics) found = perfev_events_discover(events, word); // another tool's spelling
    // A script that reads JSON takes each name for an event.
    int n_metrics = found < 0 || (json && !only_metrics) ? 0 : perfev_events_discover_metrics(events, glob);
    free(glob);
    int status = found < 0 || n_metrics < 0 ? library_error(NULL) : found + n_metrics == 0;
    if (found == 0 && n_metrics == 0) fputs("perfev: no event matches\n", stderr);
    for (int i = 0; i < found; i++)
        (json ? put_object : put_line)(event_at(events, i), opens(event_at(events, i), &host));
    for (int i = 0; i < n_metrics; i++) put_metric(metric_at(events, i), &host, json);
    perfev_events_close(events);
    return status;
}
