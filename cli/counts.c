// Printing counts and metrics: for people, as perf's CSV, and as JSON.
#include "counts.h"
#include <math.h>

enum { VALUE_COLUMNS = 18, UNIT_COLUMNS = 6, NAME_COLUMNS = 24, CGROUP_COLUMNS = 16 };

// One line of output: an event's count, or a metric's value.
typedef struct {
    const count_format *format;
    // For a metric, a row of the same CPUs and thread.
    const tally *row;
    const char *cgroup;
    double elapsed;
    char value[352], *name;
    const char *unit, *note;
    uint32_t status;
    ratio beside;
    double running_percent;
} line;

static bool has_value(uint32_t status) {
    return status != PERFEV_COUNT_NOT_OPENED && status != PERFEV_COUNT_NEVER_RAN;
}

static const char *status_text(uint32_t status) {
    static const char *const STATUSES[] = {"not supported", "exact", "scaled", "not counted", "incomplete"};
    return status < LENGTH(STATUSES) ? STATUSES[status] : "unknown";
}

static double spread_percent(const line *self) {
    return self->row->value.mean > 0 ? 100 * spread_of(&self->row->value) / self->row->value.mean : 0;
}

static void describe(line *self, const perfev_event *event) {
    const perfev_count *row = &self->row->count;
    self->status = is_unsupported(event) ? PERFEV_COUNT_NOT_OPENED : row->status;
    self->note = event->note;
    bool is_counted = has_value(self->status);
    self->running_percent = !is_counted                         ? 0
                            : row->running_ns < row->enabled_ns ? 100.0 * row->running_ns / row->enabled_ns
                                                                : 100;
    double scale = is_clock(event) ? 1e-6 : event->scale;
    self->unit = is_clock(event) ? "msec" : is_time_event(event) ? "ns" : is_counted ? event->unit : "";
    snprintf(self->value, sizeof self->value, "<%s>", status_text(self->status));
    if (is_counted && scale == 1) snprintf(self->value, sizeof self->value, "%" PRIu64, row->value);
    if (is_counted && scale != 1)
        snprintf(self->value, sizeof self->value, "%.*f", self->format->json ? 6 : 2, row->value * scale);
    self->name =
        formatted("%s%s", event->name, event->flags & PERFEV_EVENT_USER_ONLY && is_counted ? ":u" : "");
}

// When and where a line is for, which comes first in each form.
static void put_place(const line *self) {
    const count_format *format = self->format;
    const perfev_count *row = &self->row->count;
    FILE *out = format->out;
    char cpus[48];
    if (format->grouping) name_cpus(cpus, sizeof cpus, format->grouping, row->cpu);
    if (format->json) {
        static const char *const KEYS[] = {[PER_CORE] = "core", "die", "socket", "node"};
        fprintf(out, "{\"time\":%.9f", self->elapsed);
        if (format->grouping == PER_CPU) fprintf(out, ",\"cpu\":%d", row->cpu);
        if (format->grouping > PER_CPU)
            fprintf(out, ",\"%s\":\"%s\",\"cpus\":%d", KEYS[format->grouping], cpus, self->row->n_cpus);
        if (format->by & PERFEV_BY_THREAD)
            fprintf(out, ",\"tid\":%d", row->tid), put_json_member(out, "thread", self->row->thread);
        if (self->cgroup) put_json_member(out, "cgroup", self->cgroup);
    } else if (format->separator) {
        if (format->has_intervals) fprintf(out, "%.9f%s", self->elapsed, format->separator);
        if (format->grouping) put_csv(out, cpus, format->separator), fputs(format->separator, out);
        if (format->grouping > PER_CPU) fprintf(out, "%d%s", self->row->n_cpus, format->separator);
        if (format->by & PERFEV_BY_THREAD)
            put_csv(out, self->row->thread, format->separator), fputs(format->separator, out);
    } else {
        if (format->has_intervals) fprintf(out, "%10.3f ", self->elapsed);
        if (format->grouping == PER_CPU) fprintf(out, "%-7s", cpus);
        if (format->grouping > PER_CPU) fprintf(out, "%-12s %4d", cpus, self->row->n_cpus);
        if (format->by & PERFEV_BY_THREAD) put_padded(out, self->row->thread, 24);
    }
}

static void put_object(const line *self) {
    const perfev_count *row = &self->row->count;
    FILE *out = self->format->out;
    fprintf(out, ",\"value\":%s", has_value(self->status) ? self->value : "null");
    put_json_member(out, "event", self->name);
    put_json_member(out, "unit", self->unit);
    put_json_member(out, "status", status_text(self->status));
    if (has_value(self->status))
        fprintf(out, ",\"raw\":%" PRIu64 ",\"enabled_ns\":%" PRIu64 ",\"running_ns\":%" PRIu64, row->raw,
                row->enabled_ns, row->running_ns);
    if (self->format->has_repeats)
        fprintf(out, ",\"runs\":%u,\"spread_percent\":%.2f", self->row->value.count, spread_percent(self));
    if (self->beside.unit)
        fprintf(out, ",\"ratio\":%.6f,\"ratio_unit\":\"%s\"", self->beside.value, self->beside.unit);
    if (*self->note) put_json_member(out, "note", self->note);
    fputs("}\n", out);
}

// The columns are perf's. A metric has only the last two.
static void put_fields(const line *self, bool is_metric) {
    const count_format *format = self->format;
    char spread[32] = "", running[32] = "", percent[32] = "", figure[352] = "";
    if (!is_metric) {
        snprintf(spread, sizeof spread, "%.2f%%", spread_percent(self));
        snprintf(running, sizeof running, "%" PRIu64,
                 has_value(self->status) ? self->row->count.running_ns : 0);
        snprintf(percent, sizeof percent, "%.2f", self->running_percent);
    }
    if (self->beside.unit && isfinite(self->beside.value))
        snprintf(figure, sizeof figure, "%.3f", self->beside.value);
    const char *fields[] = {is_metric ? "" : self->value,
                            is_metric ? "" : self->unit,
                            is_metric ? "" : self->name,
                            !format->has_cgroups ? NULL
                            : self->cgroup       ? self->cgroup
                                                 : "",
                            format->has_repeats ? spread : NULL,
                            running,
                            percent,
                            figure,
                            self->beside.unit ? self->beside.unit : ""};
    for (size_t i = 0; i < LENGTH(fields); i++) {
        if (!fields[i]) continue;
        put_csv(format->out, fields[i], format->separator);
        fputs(i + 1 < LENGTH(fields) ? format->separator : "\n", format->out);
    }
}

// The value, its unit, the name and the cgroup.
static void put_columns(const line *self) {
    FILE *out = self->format->out;
    size_t digits = self->format->plain_numbers ? 0 : strspn(self->value, "0123456789"),
           width = strlen(self->value) + (digits ? (digits - 1) / 3 : 0);
    fprintf(out, "%*s", width < VALUE_COLUMNS ? (int)(VALUE_COLUMNS - width) : 0, "");
    for (size_t i = 0; self->value[i]; i++)
        fprintf(out, i && i < digits && (digits - i) % 3 == 0 ? ",%c" : "%c", self->value[i]);
    fputc(' ', out);
    put_padded(out, self->unit, UNIT_COLUMNS);
    put_padded(out, self->name, NAME_COLUMNS);
    if (self->format->has_cgroups) put_padded(out, self->cgroup ? self->cgroup : "", CGROUP_COLUMNS);
}

static void put_aligned(const line *self) {
    FILE *out = self->format->out;
    put_columns(self);
    if (self->beside.unit) fprintf(out, "# %8.3f %s", self->beside.value, self->beside.unit);
    if (self->format->has_repeats && has_value(self->status))
        fprintf(out, "  ( +- %5.2f%% )", spread_percent(self));
    if (has_value(self->status) && self->running_percent < 100)
        fprintf(out, "  (ran %.2f%%)", self->running_percent);
    fputs(self->status == PERFEV_COUNT_INCOMPLETE ? "  (incomplete)\n" : "\n", out);
}

static void put_metric(line *self, const perfev_metric *metric, const perfev_value *found) {
    FILE *out = self->format->out;
    bool is_number = isfinite(found->value),
         is_user_only = is_number && found->compromises & PERFEV_EVENT_USER_ONLY;
    put_place(self);
    if (self->format->json) {
        is_number ? fprintf(out, ",\"value\":%.9g", found->value) : fputs(",\"value\":null", out);
        put_json_member(out, "metric", metric->name);
        put_json_member(out, "unit", metric->unit);
        put_json_member(out, "status", status_text(found->status));
        if (*metric->pmu) put_json_member(out, "pmu", metric->pmu);
        if (found->flags)
            fprintf(out, ",\"past_threshold\":%s",
                    found->flags & PERFEV_VALUE_PAST_THRESHOLD ? "true" : "false");
        if (metric->error || is_user_only)
            put_json_member(out, "note", metric->error ? metric->error->message : "user mode only");
        fputs("}\n", out);
        return;
    }
    self->name = formatted("%s%s%s%s", metric->name, is_user_only ? ":u" : "", *metric->pmu ? " on " : "",
                           metric->pmu);
    if (self->format->separator) {
        char *label = formatted("%s%s%s", metric->unit, *metric->unit ? "  " : "", self->name);
        self->beside = (ratio){found->value, label};
        put_fields(self, true);
        free(label);
    } else {
        self->unit = metric->unit;
        snprintf(self->value, sizeof self->value, "<%s>",
                 has_value(found->status) ? "undefined" : status_text(found->status));
        if (is_number) snprintf(self->value, sizeof self->value, "%.3f", found->value);
        put_columns(self);
        fputs(found->flags & PERFEV_VALUE_PAST_THRESHOLD ? "# past its threshold" : "", out);
        if (is_number && found->status != PERFEV_COUNT_EXACT)
            fprintf(out, "  (%s)", status_text(found->status));
        fputc('\n', out);
    }
    free(self->name);
}

// A metric has a line wherever its first event has one.
static void put_metrics(line model, const tallies *all, const perfev_times *times) {
    const perfev_events *events = perfev_get_events(all->monitor);
    uint32_t n_events = (uint32_t)perfev_events_count(events);
    perfev_count *counts = allocated(n_events, sizeof *counts);
    for (int index = 0; index < perfev_events_count_metrics(events); index++) {
        const perfev_metric *metric = metric_at(events, index);
        for (model.row = all->rows; model.row < all->rows + all->n_rows; model.row++) {
            if (model.row->count.event != (metric->n_events ? metric->events[0] : 0)) continue;
            size_t n = 0;
            // Its threshold may need any of the others.
            for (uint32_t event = 0; event < n_events; event++) {
                const tally *row = find_tally(all, event, &model.row->count);
                if (row) counts[n++] = row->count;
            }
            perfev_value found = {.size = sizeof found};
            if (perfev_events_evaluate(events, index, counts, n, times, &found) < 0)
                exit(library_error(NULL));
            line own = model;
            put_metric(&own, metric, &found);
        }
    }
    free(counts);
}

void put_counts(const count_format *format, const tallies *all, double elapsed, const perfev_times *times) {
    const perfev_events *events = perfev_get_events(all->monitor);
    const line model = {.format = format, .cgroup = all->cgroup, .elapsed = elapsed};
    divisors *known = find_divisors(events);
    for (size_t i = 0; i < all->n_rows && !format->metrics_only; i++) {
        line self = model;
        self.row = &all->rows[i];
        describe(&self, event_at(events, self.row->count.event));
        if (has_value(self.status))
            self.beside = ratio_for(all, known, &self.row->count, times->elapsed_ns / 1e9);
        put_place(&self);
        format->json ? put_object(&self) : format->separator ? put_fields(&self, false) : put_aligned(&self);
        free(self.name);
    }
    free(known);
    bool is_a_table = !format->json && !format->separator && !format->has_intervals && !format->metrics_only;
    if (is_a_table && perfev_events_count_metrics(events) > 0) fputc('\n', format->out);
    put_metrics(model, all, times);
    fflush(format->out);
}

// Events with the same note share a line. In CSV it is a comment, as perf's own are.
void put_notes(const count_format *format, const tallies *all) {
    const uint64_t in_the_row = PERFEV_EVENT_SUBSTITUTED | (format->separator ? PERFEV_EVENT_NOT_OPENED : 0);
    const char *start = format->separator ? "# " : "note: ";
    const perfev_events *events = perfev_get_events(all->monitor);
    const perfev_event *last = NULL;
    FILE *out = format->out;
    for (int i = 0; !format->json && i < perfev_events_count(events); i++) {
        const perfev_event *event = event_at(events, i);
        bool shows_in_name =
            format->separator && (event->flags & PERFEV_EVENT_COMPROMISES) == PERFEV_EVENT_USER_ONLY;
        if (!*event->note || event->flags & in_the_row || shows_in_name) continue;
        if (last && (event->error && last->error ? !strcmp(event->error->hint, last->error->hint)
                                                 : !strcmp(event->note, last->note)))
            continue;
        fputs(start, out);
        if (!event->error) put_text(out, event->name), fputs(": ", out);
        fprintf(out, "%s\n", event->note);
        if (event->error && *event->error->hint) fprintf(out, "      %s\n", event->error->hint);
        last = event;
    }
    for (int i = 0; !format->json && i < perfev_events_count_metrics(events); i++)
        if (metric_at(events, i)->error) fprintf(out, "%s%s\n", start, metric_at(events, i)->error->message);
    for (size_t i = 0; format->separator && i < all->n_rows; i++) {
        if (all->rows[i].count.status != PERFEV_COUNT_INCOMPLETE) continue;
        fputs(start, out);
        put_text(out, event_at(events, all->rows[i].count.event)->name);
        fputs(": the count is incomplete\n", out);
    }
}
