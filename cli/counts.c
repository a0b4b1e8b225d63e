#include "counts.h"

enum {
    HARDWARE = 0,
    SOFTWARE = 1,
    CYCLES = 0,
    INSTRUCTIONS,
    REFERENCES,
    MISSES,
    BRANCHES,
    BRANCH_MISSES,
    FRONTEND = 7,
    BACKEND
};

// An event divided by another, both by their generic hardware numbers.
static const struct {
    uint32_t event, divisor;
    double factor;
    const char *unit;
} RATIOS[] = {
    {INSTRUCTIONS, CYCLES, 1, "insn per cycle"},      {BRANCH_MISSES, BRANCHES, 100, "% of all branches"},
    {MISSES, REFERENCES, 100, "% of all cache refs"}, {FRONTEND, CYCLES, 100, "% frontend cycles idle"},
    {BACKEND, CYCLES, 100, "% backend cycles idle"},
};

typedef struct {
    uint32_t type, config, modes;
} identity;

typedef struct {
    const perfev_count *row;
    const perfev_event *event;
    char value[48], *name;
    const char *unit, *status, *ratio_unit;
    bool has_value;
    double ratio, running_percent;
} line;

bool is_unsupported(const perfev_event *event) {
    return event->flags & (PERFEV_EVENT_NOT_OPENED | PERFEV_EVENT_SUBSTITUTED);
}

static identity identify(const perfev_event *event) {
    enum { CONFIG_WORD = 2, FLAGS_WORD = 10, EXCLUDE_USER_AND_KERNEL = 0x30 };
    if (is_unsupported(event)) return (identity){.type = UINT32_MAX};
    uint32_t words[FLAGS_WORD + 1];
    memcpy(words, event->parts[0]->attr, sizeof words);
    return (identity){words[0], words[CONFIG_WORD], words[FLAGS_WORD] & EXCLUDE_USER_AND_KERNEL};
}

static bool is_clock(identity id) {
    return id.type == SOFTWARE && id.config <= 1;
}

static int by_event_cpu_and_thread(const void *left, const void *right) {
    const perfev_count *a = left, *b = right;
    return a->event != b->event ? (a->event < b->event ? -1 : 1)
           : a->cpu != b->cpu   ? a->cpu - b->cpu
                                : a->tid - b->tid;
}

// The count of a clock, or of a hardware event in the same modes, on the same CPU and thread; 0 if none.
static double partner(const count_table *table, const perfev_count *row, identity wanted) {
    for (int i = 0; i < perfev_events_count(table->events); i++) {
        identity id = identify(event_at(table->events, i));
        if (is_clock(wanted) ? !is_clock(id) : memcmp(&id, &wanted, sizeof id) != 0) continue;
        perfev_count key = {.event = i, .cpu = row->cpu, .tid = row->tid};
        const perfev_count *found =
            bsearch(&key, table->rows, table->n_rows, sizeof key, by_event_cpu_and_thread);
        return found ? (double)found->value : 0;
    }
    return 0;
}

static void find_ratio(const count_table *table, line *self, double seconds) {
    identity id = identify(self->event);
    double value = (double)self->row->value, divisor = 0, factor = 1;
    const char *unit = NULL;
    for (size_t i = 0; i < LENGTH(RATIOS) && id.type == HARDWARE; i++) {
        if (RATIOS[i].event != id.config) continue;
        divisor = partner(table, self->row, (identity){HARDWARE, RATIOS[i].divisor, id.modes});
        factor = RATIOS[i].factor, unit = RATIOS[i].unit;
    }
    if (is_clock(id)) {
        divisor = seconds * 1e9, unit = "CPUs utilized";
    } else if (!divisor && !*self->event->unit &&
               (divisor = partner(table, self->row, (identity){SOFTWARE, 0, 0})) > 0) {
        static const char *const RATES[] = {"/sec", "K/sec", "M/sec", "G/sec"};
        size_t step = 0;
        for (factor = 1e9; step + 1 < LENGTH(RATES) && value * factor / divisor >= 1000; step++)
            factor /= 1000;
        unit = RATES[step];
        if (id.type == HARDWARE && id.config == CYCLES) factor = 1, unit = "GHz";
    }
    if (divisor > 0) self->ratio = value * factor / divisor, self->ratio_unit = unit;
}

static line describe(const count_table *table, const perfev_count *row, double seconds) {
    static const char *const STATUSES[] = {"not supported", "exact", "scaled", "not counted", "incomplete"};
    line self = {.row = row, .event = event_at(table->events, row->event)};
    uint32_t status = is_unsupported(self.event) ? PERFEV_COUNT_NOT_OPENED : row->status;
    self.status = status < LENGTH(STATUSES) ? STATUSES[status] : "unknown";
    self.has_value = status != PERFEV_COUNT_NOT_OPENED && status != PERFEV_COUNT_NEVER_RAN;
    self.running_percent = !self.has_value                     ? 0
                           : row->running_ns < row->enabled_ns ? 100.0 * row->running_ns / row->enabled_ns
                                                               : 100;
    bool in_msec = is_clock(identify(self.event));
    double scale = in_msec ? 1e-6 : self.event->scale;
    self.unit = in_msec ? "msec" : self.has_value ? self.event->unit : "";
    snprintf(self.value, sizeof self.value, "<%s>", self.status);
    if (self.has_value && scale == 1) snprintf(self.value, sizeof self.value, "%" PRIu64, row->value);
    if (self.has_value && scale != 1)
        snprintf(self.value, sizeof self.value, "%.*f", table->json ? 6 : 2, row->value * scale);
    if (self.has_value) find_ratio(table, &self, seconds);
    self.name = allocated(strlen(self.event->name) + sizeof ":u", 1);
    sprintf(self.name, "%s%s", self.event->name,
            self.event->flags & PERFEV_EVENT_USER_ONLY && self.has_value ? ":u" : "");
    return self;
}

static void put_object(const count_table *table, const line *self, const char *thread, double elapsed) {
    const perfev_count *row = self->row;
    fprintf(table->out, "{\"time\":%.9f,\"value\":%s", elapsed, self->has_value ? self->value : "null");
    put_json_member(table->out, "event", self->name);
    put_json_member(table->out, "unit", self->unit);
    put_json_member(table->out, "status", self->status);
    if (table->by & PERFEV_BY_CPU) fprintf(table->out, ",\"cpu\":%d", row->cpu);
    if (thread) fprintf(table->out, ",\"tid\":%d", row->tid), put_json_member(table->out, "thread", thread);
    if (self->has_value)
        fprintf(table->out, ",\"raw\":%" PRIu64 ",\"enabled_ns\":%" PRIu64 ",\"running_ns\":%" PRIu64,
                row->raw, row->enabled_ns, row->running_ns);
    if (self->ratio_unit)
        fprintf(table->out, ",\"ratio\":%.6f,\"ratio_unit\":\"%s\"", self->ratio, self->ratio_unit);
    if (*self->event->note) put_json_member(table->out, "note", self->event->note);
    fputs("}\n", table->out);
}

// The columns are perf's.
static void put_fields(const count_table *table, const line *self, const char *thread, double elapsed) {
    char time[32], cpu[32], running[32], percent[32], ratio[48] = "";
    snprintf(time, sizeof time, "%.9f", elapsed);
    snprintf(cpu, sizeof cpu, "CPU%d", self->row->cpu);
    snprintf(running, sizeof running, "%" PRIu64, self->has_value ? self->row->running_ns : 0);
    snprintf(percent, sizeof percent, "%.2f", self->running_percent);
    if (self->ratio_unit) snprintf(ratio, sizeof ratio, "%.3f", self->ratio);
    const char *fields[] = {table->has_intervals ? time : NULL,
                            table->by & PERFEV_BY_CPU ? cpu : NULL,
                            thread,
                            self->value,
                            self->unit,
                            self->name,
                            running,
                            percent,
                            ratio,
                            self->ratio_unit ? self->ratio_unit : ""};
    for (size_t i = 0; i < LENGTH(fields); i++) {
        if (!fields[i]) continue;
        put_csv(table->out, fields[i], table->separator);
        fputs(i + 1 < LENGTH(fields) ? table->separator : "\n", table->out);
    }
}

static void put_padded(FILE *out, const char *text, int columns) {
    int used = put_text(out, text);
    fprintf(out, " %*s", used < columns ? columns - used : 0, "");
}

static void put_aligned(const count_table *table, const line *self, const char *thread, double elapsed) {
    FILE *out = table->out;
    if (table->has_intervals) fprintf(out, "%10.3f ", elapsed);
    if (table->by & PERFEV_BY_CPU) fprintf(out, "CPU%-4d", self->row->cpu);
    if (thread) put_padded(out, thread, 24);
    size_t digits = strspn(self->value, "0123456789"),
           width = strlen(self->value) + (digits ? (digits - 1) / 3 : 0);
    fprintf(out, "%*s", width < 18 ? (int)(18 - width) : 0, "");
    for (size_t i = 0; self->value[i]; i++)
        fprintf(out, i && i < digits && (digits - i) % 3 == 0 ? ",%c" : "%c", self->value[i]);
    fputc(' ', out);
    put_padded(out, self->unit, 6);
    put_padded(out, self->name, 24);
    if (self->ratio_unit) fprintf(out, "# %8.3f %s", self->ratio, self->ratio_unit);
    if (self->has_value && self->running_percent < 100) fprintf(out, "  (ran %.2f%%)", self->running_percent);
    fputs(self->row->status == PERFEV_COUNT_INCOMPLETE ? "  (incomplete)\n" : "\n", out);
}

void put_counts(const count_table *table, double elapsed, double seconds) {
    for (size_t i = 0; i < table->n_rows; i++) {
        line self = describe(table, &table->rows[i], seconds);
        (table->json        ? put_object
         : table->separator ? put_fields
                            : put_aligned)(table, &self, table->threads ? table->threads[i] : NULL, elapsed);
        free(self.name);
    }
    fflush(table->out);
}
