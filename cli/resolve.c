// perfev resolve: the attrs that an event string stands for.
#include "cli.h"

static const option_spec OPTIONS[] = {
    {'M', "metrics", "METRICS", "also the events of these metrics, as `perfev stat` groups them"},
    {'j', "json", NULL, "one object"},
    {0},
};

static const usage USAGE = {
    "usage: perfev resolve [OPTIONS] EVENTS\n\n"
    "Shows each event's parts and their attrs, or points at the fault. It opens nothing.",
    "The exit status is 1 if the string does not resolve.",
    false,
    {OPTIONS, ROOT_OPTIONS, TABLE_OPTIONS},
};

// By byte and bit, as the kernel headers at hand may be older than the attr.
static const struct {
    const char *name;
    unsigned byte, bit, width;
} FIELDS[] = {
    {"type", 0, 0, 32},           {"config", 8, 0, 64},        {"config1", 56, 0, 64},
    {"config2", 64, 0, 64},       {"config3", 128, 0, 64},     {"bp_type", 52, 0, 32},
    {"sample_period", 16, 0, 64}, {"freq", 40, 10, 1},         {"sample_type", 24, 0, 64},
    {"pinned", 40, 2, 1},         {"exclusive", 40, 3, 1},     {"exclude_user", 40, 4, 1},
    {"exclude_kernel", 40, 5, 1}, {"exclude_hv", 40, 6, 1},    {"exclude_idle", 40, 7, 1},
    {"precise_ip", 40, 15, 2},    {"exclude_host", 40, 19, 1}, {"exclude_guest", 40, 20, 1},
};

static void put_attr(const perfev_part *part, bool json) {
    for (size_t i = 0; i < LENGTH(FIELDS); i++) {
        uint64_t value;
        memcpy(&value, (const char *)part->attr + FIELDS[i].byte, sizeof value);
        value = value >> FIELDS[i].bit & UINT64_MAX >> (64 - FIELDS[i].width);
        // Most JSON readers lose the low bits of a large number.
        bool is_hex = FIELDS[i].width == 64 && strcmp(FIELDS[i].name, "sample_period");
        if (json) printf(is_hex ? ",\"%s\":\"0x%" PRIx64 "\"" : ",\"%s\":%" PRIu64, FIELDS[i].name, value);
        if (!json && (value || i < 2))
            printf(is_hex ? " %s=0x%" PRIx64 : " %s=%" PRIu64, FIELDS[i].name, value);
    }
}

static void put_object(const perfev_event *event) {
    printf("{\"leader\":%u,\"scale\":%.17g", event->leader, event->scale);
    put_json_member(stdout, "name", event->name);
    put_json_member(stdout, "unit", event->unit);
    fputs(",\"parts\":[", stdout);
    for (uint32_t i = 0; i < event->n_parts; i++) {
        printf("%s{\"auxiliary\":%s", i ? "," : "",
               event->parts[i]->flags & PERFEV_PART_AUXILIARY ? "true" : "false");
        put_json_member(stdout, "pmu", event->parts[i]->pmu);
        put_json_member(stdout, "cpus", event->parts[i]->cpus);
        put_attr(event->parts[i], true);
        putchar('}');
    }
    fputs("],\"fields\":[", stdout);
    for (uint32_t i = 0; i < event->n_fields; i++) {
        printf("%s{\"offset\":%u,\"size\":%u", i ? "," : "", event->fields[i]->offset,
               event->fields[i]->n_bytes);
        put_json_member(stdout, "name", event->fields[i]->name);
        put_json_member(stdout, "type", event->fields[i]->declaration);
        putchar('}');
    }
    fputs("]}", stdout);
}

static void put_lines(const perfev_event *event, uint32_t index) {
    printf("%u: ", index);
    put_text(stdout, event->name);
    if (event->leader != index) printf(", in the group of %u", event->leader);
    if (event->scale != 1) printf(", times %g", event->scale);
    if (*event->unit) fputs(", in ", stdout), put_text(stdout, event->unit);
    for (uint32_t i = 0; i < event->n_parts; i++) {
        const perfev_part *part = event->parts[i];
        fputs("\n    ", stdout);
        put_text(stdout, part->pmu);
        printf("%s%s%s:", *part->cpus ? " on CPUs " : "", part->cpus,
               part->flags & PERFEV_PART_AUXILIARY ? ", auxiliary" : "");
        put_attr(part, false);
    }
    for (uint32_t i = 0; i < event->n_fields; i++) {
        printf("\n    field at %u: ", event->fields[i]->offset);
        put_text(stdout, event->fields[i]->declaration);
        putchar(' ');
        put_text(stdout, event->fields[i]->name);
    }
    putchar('\n');
}

static void put_metric(const perfev_metric *metric, bool json) {
    if (json) {
        fputs("{\"events\":[", stdout);
    } else {
        put_text(stdout, metric->name);
        printf("%s%s, from events ", *metric->pmu ? " on " : "", metric->pmu);
    }
    for (uint32_t i = 0; i < metric->n_events; i++) printf("%s%u", i ? "," : "", metric->events[i]);
    fputs(json ? "]" : ": ", stdout);
    if (!json) put_text(stdout, metric->error ? metric->error->message : metric->expression);
    const char *members[][2] = {{"name", metric->name},
                                {"pmu", metric->pmu},
                                {"unit", metric->unit},
                                {"expression", metric->expression}};
    for (size_t i = 0; json && i < LENGTH(members); i++)
        put_json_member(stdout, members[i][0], members[i][1]);
    if (json && metric->error) fputs(",\"error\":", stdout), put_json_error(stdout, metric->error);
    putchar(json ? '}' : '\n');
}

static void put_all(const perfev_events *events, bool json) {
    if (json) fputs("{\"events\":[", stdout);
    for (int i = 0; i < perfev_events_count(events); i++) {
        if (json && i) putchar(',');
        json ? put_object(event_at(events, i)) : put_lines(event_at(events, i), i);
    }
    for (int i = 0; i < perfev_events_count_metrics(events); i++) {
        if (json) fputs(i ? "," : "],\"metrics\":[", stdout);
        put_metric(metric_at(events, i), json);
    }
    if (json) puts("]}");
}

int resolve_main(int argc, char **argv) {
    bool json = false;
    char *metrics = NULL;
    perfev_host host = {.size = sizeof host};
    for (int option; (option = next_option(argc, argv, &USAGE)) != -1;) {
        json |= option == 'j';
        if (option == 'M') metrics = appended(metrics, optarg);
        host_option(&host, option);
    }
    if (argc - optind > 1 || (argc == optind && !metrics))
        usage_error("give one event string, in quotes if it has braces", NULL);
    const char *text = argv[optind];
    perfev_events *events;
    bool resolved = perfev_events_new(&host, &events) == 0 &&
                    (!text || perfev_events_add(events, text) >= 0) &&
                    (!metrics || perfev_events_add_metrics(events, text = metrics, 0) >= 0);
    if (resolved) put_all(events, json);
    if (!resolved && json)
        fputs("{\"error\":", stdout), put_json_error(stdout, perfev_last_error()), puts("}");
    if (!resolved && !json) library_error(text);
    perfev_events_close(events);
    free(metrics);
    return !resolved;
}
