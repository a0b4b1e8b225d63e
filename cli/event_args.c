// -e, --filter and -G, whose order on the command line says which belong together.
#include "target.h"

static void add_filtered(event_args *self, const char *spec, size_t len, const char *filter) {
    self->events = resized(self->events, self->n_events + 1, sizeof *self->events);
    self->events[self->n_events++] =
        (event_arg){formatted("%.*s", (int)len, spec), filter ? formatted("%s", filter) : NULL};
}

void add_event_arg(event_args *self, const char *spec) {
    add_filtered(self, spec, strlen(spec), NULL);
}

void add_filter_arg(event_args *self, const char *filter) {
    if (!self->n_events) usage_error("--filter must follow the -e of its tracepoint", filter);
    char **own = &self->events[self->n_events - 1].filter, *earlier = *own;
    *own = earlier ? formatted("(%s) && (%s)", earlier, filter) : formatted("%s", filter);
    free(earlier);
}

void add_cgroup_arg(event_args *self, const char *names) {
    self->cgroups = resized(self->cgroups, self->n_cgroups + 1, sizeof *self->cgroups);
    self->cgroups[self->n_cgroups++] = (cgroup_arg){formatted("%s", names), self->n_events};
}

char *joined_events(const event_args *self) {
    buffer all = {0};
    for (size_t i = 0; i < self->n_events; i++) {
        add_string(&all, self->events[i].spec);
        add_bytes(&all, i + 1 < self->n_events ? "," : "", 1);
    }
    return all.bytes;
}

void free_event_args(event_args *self) {
    for (size_t i = 0; i < self->n_events; i++) free(self->events[i].spec), free(self->events[i].filter);
    for (size_t i = 0; i < self->n_cgroups; i++) free(self->cgroups[i].names);
    free(self->events);
    free(self->cgroups);
    *self = (event_args){0};
}

// How many events a string has; 0 if it breaks off, and 1 if it is whole but does not resolve here.
static size_t count_events(const char *spec, size_t len, const perfev_host *host) {
    char *text = formatted("%.*s", (int)len, spec);
    perfev_events *events;
    bool resolves = perfev_events_new(host, &events) == 0 && perfev_events_add(events, text) >= 0;
    size_t count =
        resolves ? (size_t)perfev_events_count(events) : perfev_last_error()->reason != PERFEV_REASON_SYNTAX;
    perfev_events_close(events);
    free(text);
    return count;
}

// Appends the events and groups of one -e, one by one. Only the library knows which commas lie between two.
static void add_items(event_args *items, const event_arg *arg, const perfev_host *host) {
    const char *start = arg->spec;
    for (const char *comma = start; (comma = strchr(comma, ',')); comma++) {
        if (!count_events(start, comma - start, host)) continue;
        add_filtered(items, start, comma - start, arg->filter);
        start = comma + 1;
    }
    add_filtered(items, start, strlen(start), arg->filter);
}

// The sets so far.
typedef struct {
    event_set *sets;
    size_t count;
} set_list;

// An empty name means no cgroup.
static void assign(set_list *list, const char *name, const event_arg *events, size_t n) {
    size_t at = 0;
    while (at < list->count && strcmp(list->sets[at].cgroup ? list->sets[at].cgroup : "", name)) at++;
    if (at == list->count) {
        list->sets = resized(list->sets, ++list->count, sizeof *list->sets);
        list->sets[at] = (event_set){.cgroup = *name ? formatted("%s", name) : NULL};
    }
    for (size_t i = 0; i < n; i++)
        add_filtered(&list->sets[at].args, events[i].spec, strlen(events[i].spec), events[i].filter);
}

// The names go to the events in turn, and a group may take one for each member. Spare names repeat the last
// event.
static void assign_in_turn(set_list *list, char *names, const event_args *items, const perfev_host *host) {
    size_t n_names = 1, at = 0;
    for (const char *comma = names; (comma = strchr(comma, ',')); comma++) n_names++;
    for (size_t left = n_names; left; left--, at++) {
        const event_arg *item = &items->events[at < items->n_events ? at : items->n_events - 1];
        const char *name = trimmed(strsep(&names, ","));
        assign(list, name, item, 1);
        size_t members = strchr(item->spec, '{') ? count_events(item->spec, strlen(item->spec), host) : 1;
        for (; members > 1 && left > 1 && at + left > items->n_events; members--, left--)
            if (strcmp(trimmed(strsep(&names, ",")), name))
                usage_error("the members of a group must be in one cgroup", item->spec);
    }
    if (at < items->n_events) assign(list, "", items->events + at, items->n_events - at);
}

size_t split_by_cgroup(const event_args *self, bool for_each, const perfev_host *host, event_set **sets) {
    set_list list = {0};
    // The -e that the current -G follows. One that follows another -G shares its events.
    size_t first = 0, end = 0;
    bool takes_all = for_each || !self->n_cgroups || !self->cgroups[0].after ||
                     (self->n_cgroups == 1 && !strchr(self->cgroups[0].names, ','));
    for (size_t i = 0; i < self->n_cgroups; i++) {
        char *all_names = formatted("%s", self->cgroups[i].names), *names = all_names;
        if (takes_all) end = self->n_events;
        if (!takes_all && self->cgroups[i].after > end) first = end, end = self->cgroups[i].after;
        if (takes_all || !strchr(names, ',')) {
            while (names) assign(&list, trimmed(strsep(&names, ",")), self->events + first, end - first);
        } else {
            event_args items = {0};
            for (size_t event = first; event < end; event++) add_items(&items, &self->events[event], host);
            assign_in_turn(&list, names, &items, host);
            free_event_args(&items);
        }
        free(all_names);
    }
    if (end < self->n_events || !list.count) assign(&list, "", self->events + end, self->n_events - end);
    *sets = list.sets;
    return list.count;
}

int apply_filters(const event_args *self, const perfev_host *host, perfev_monitor *monitor) {
    size_t n_args = self->n_events, index = 0;
    while (n_args && !self->events[n_args - 1].filter) n_args--;
    for (size_t i = 0; i < n_args; i++) {
        const event_arg *arg = &self->events[i];
        event_args items = {0};
        add_items(&items, arg, host);
        size_t end = index, filtered = 0;
        for (size_t item = 0; item < items.n_events; item++)
            end += count_events(items.events[item].spec, strlen(items.events[item].spec), host);
        free_event_args(&items);
        // As in perf, it is for the tracepoints among them. If there is none, the last event's error says so.
        for (; arg->filter && index < end; index++) {
            if (perfev_set_filter(monitor, (uint32_t)index, arg->filter) == 0) {
                filtered++;
            } else if (perfev_last_error()->reason != PERFEV_REASON_UNSUPPORTED ||
                       (index + 1 == end && !filtered)) {
                return library_error(NULL);
            }
        }
        index = end;
    }
    return 0;
}
