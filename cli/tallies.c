// Reading counts, adding up the CPUs of a core or a socket, and averaging runs.
#include "counts.h"
#include <dirent.h>
#include <math.h>

static const char *const TIME_EVENTS[] = {"duration_time", "user_time", "system_time"};

void add_to_average(average *self, double value) {
    double step = value - self->mean;
    self->mean += step / ++self->count;
    self->squares += step * (value - self->mean);
}

double spread_of(const average *self) {
    return self->count < 2 ? 0 : sqrt(self->squares / (self->count - 1) / self->count);
}

char *with_time_events(char *spec) {
    buffer changed = {0};
    for (const char *at = spec; at && *at;) {
        size_t len = strcspn(at, LIST_SEPARATORS "{}:"), kind = 0;
        while (kind < LENGTH(TIME_EVENTS) &&
               (strlen(TIME_EVENTS[kind]) != len || strncasecmp(at, TIME_EVENTS[kind], len)))
            kind++;
        if (kind < LENGTH(TIME_EVENTS) && (at == spec || at[-1] != ':')) {
            add_string(&changed, "dummy/name=");
            add_string(&changed, TIME_EVENTS[kind]);
            add_string(&changed, at[len] == ':' ? "/" : "/u");
        } else {
            add_bytes(&changed, at, len += !len);
        }
        at += len;
    }
    if (spec) add_bytes(&changed, "", 1);
    free(spec);
    return changed.bytes;
}

// Its index in TIME_EVENTS, or -1.
static int time_kind(const perfev_event *event) {
    enum { TYPE_SOFTWARE = 1, SW_DUMMY = 9 };
    const uint32_t *words = event->n_parts ? (const uint32_t *)event->parts[0]->attr : NULL;
    for (size_t i = 0; words && words[0] == TYPE_SOFTWARE && words[2] == SW_DUMMY && i < LENGTH(TIME_EVENTS);
         i++)
        if (!strcmp(event->name, TIME_EVENTS[i])) return (int)i;
    return -1;
}

bool is_time_event(const perfev_event *event) {
    return time_kind(event) >= 0;
}

// 0 if the kernel does not tell.
static int topology_id(int cpu, const char *file) {
    char path[96];
    int id = 0;
    snprintf(path, sizeof path, "/sys/devices/system/cpu/cpu%d/topology/%s", cpu, file);
    FILE *in = fopen(path, "re");
    if (in && fscanf(in, "%d", &id) != 1) id = 0;
    if (in) fclose(in);
    return id < 0 ? 0 : id;
}

static int node_of(int cpu) {
    char path[64];
    int node = 0;
    snprintf(path, sizeof path, "/sys/devices/system/cpu/cpu%d", cpu);
    DIR *folder = opendir(path);
    for (struct dirent *entry;
         folder && (entry = readdir(folder)) && sscanf(entry->d_name, "node%d", &node) != 1;) {
    }
    if (folder) closedir(folder);
    return node;
}

// What one CPU belongs to. A run has one grouping, so it is looked up once.
typedef struct {
    char name[48];
    int first_cpu;
} cpu_group;

static const cpu_group *group_of(cpu_grouping grouping, int cpu) {
    static cpu_group *known;
    static int n_known;
    for (; n_known <= cpu; n_known++) {
        known = resized(known, n_known + 1, sizeof *known);
        cpu_group *next = &known[n_known];
        char *end =
            next->name + (grouping == PER_NODE
                              ? sprintf(next->name, "N%d", node_of(n_known))
                              : sprintf(next->name, "S%d", topology_id(n_known, "physical_package_id")));
        if (grouping <= PER_DIE) end += sprintf(end, "-D%d", topology_id(n_known, "die_id"));
        if (grouping == PER_CORE) sprintf(end, "-C%d", topology_id(n_known, "core_id"));
        for (next->first_cpu = 0; strcmp(known[next->first_cpu].name, next->name);) next->first_cpu++;
    }
    return &known[cpu];
}

void name_cpus(char *name, size_t room, cpu_grouping grouping, int cpu) {
    if (grouping == PER_CPU || cpu < 0) {
        snprintf(name, room, "CPU%d", cpu);
    } else {
        snprintf(name, room, "%s", group_of(grouping, cpu)->name);
    }
}

static int by_event_cpu_and_thread(const void *left, const void *right) {
    const perfev_count *a = left, *b = right;
    return a->event != b->event ? (a->event < b->event ? -1 : 1)
           : a->cpu != b->cpu   ? a->cpu - b->cpu
                                : a->tid - b->tid;
}

const tally *find_tally(const tallies *self, uint32_t event, const perfev_count *beside) {
    perfev_count key = {.event = event, .cpu = beside->cpu, .tid = beside->tid};
    return bsearch(&key, self->rows, self->n_rows, sizeof *self->rows, by_event_cpu_and_thread);
}

static bool has_value(const perfev_count *row) {
    return row->status != PERFEV_COUNT_NOT_OPENED && row->status != PERFEV_COUNT_NEVER_RAN;
}

// The status of a sum or a mean. A part that should have counted and never did makes it a lower bound.
static uint32_t joined_status(const perfev_count *a, const perfev_count *b) {
    if (has_value(a) == has_value(b)) return a->status > b->status ? a->status : b->status;
    const perfev_count *counted = has_value(a) ? a : b, *other = has_value(a) ? b : a;
    return other->enabled_ns ? PERFEV_COUNT_INCOMPLETE : counted->status;
}

// Adds up the rows of each group of CPUs in place, and returns how many are left. It counts the CPUs in
// `part`.
static size_t join_cpus(perfev_count *rows, size_t n, cpu_grouping grouping) {
    for (size_t i = 0; i < n; i++) {
        rows[i].part = 1;
        if (grouping > PER_CPU && rows[i].cpu >= 0) rows[i].cpu = group_of(grouping, rows[i].cpu)->first_cpu;
    }
    if (grouping <= PER_CPU) return n;
    qsort(rows, n, sizeof *rows, by_event_cpu_and_thread);
    size_t kept = 0;
    for (const perfev_count *row = rows; row < rows + n; row++) {
        perfev_count *sum = kept ? &rows[kept - 1] : NULL;
        if (!sum || by_event_cpu_and_thread(sum, row)) {
            rows[kept++] = *row;
            continue;
        }
        sum->status = joined_status(sum, row);
        sum->value += row->value, sum->raw += row->raw, sum->part++;
        sum->enabled_ns += row->enabled_ns, sum->running_ns += row->running_ns;
    }
    return kept;
}

// The times are the whole run's, so only an event's first row gets them.
static void fill_in_times(const tallies *self, perfev_count *rows, size_t n, const perfev_times *times) {
    const uint64_t values[] = {times->elapsed_ns, times->user_ns, times->system_ns};
    for (size_t i = 0; i < n; i++) {
        int kind = time_kind(event_at(perfev_get_events(self->monitor), rows[i].event));
        if (kind < 0) continue;
        bool is_known =
            (!i || rows[i - 1].event != rows[i].event) && (!kind || times->user_ns || times->system_ns);
        rows[i].status = is_known ? PERFEV_COUNT_EXACT : PERFEV_COUNT_NEVER_RAN;
        rows[i].value = rows[i].raw = rows[i].enabled_ns = rows[i].running_ns = is_known ? values[kind] : 0;
    }
}

// A double cannot hold every count, so a single run's stays as it is.
static uint64_t averaged(average *mean, uint64_t value) {
    add_to_average(mean, (double)value);
    return mean->count == 1 ? value : (uint64_t)(mean->mean + 0.5);
}

static void add_run(tally *self, const perfev_count *row, bool restart) {
    uint32_t status = restart ? row->status : joined_status(&self->count, row);
    if (restart) self->value = self->raw = self->enabled = self->running = (average){0};
    self->count = *row;
    self->count.status = status;
    self->count.value = averaged(&self->value, row->value);
    self->count.raw = averaged(&self->raw, row->raw);
    self->count.enabled_ns = averaged(&self->enabled, row->enabled_ns);
    self->count.running_ns = averaged(&self->running, row->running_ns);
    self->n_cpus = row->part;
}

int read_tallies(tallies *self, uint32_t by, cpu_grouping grouping, const perfev_times *times, bool restart) {
    int n = perfev_read(self->monitor, by, NULL, 0);
    perfev_count *rows = allocated(n > 0 ? n : 0, sizeof *rows);
    int status = n < 0 || perfev_read(self->monitor, by, rows, n) < 0 ? library_error(NULL) : 0;
    size_t kept = status ? 0 : join_cpus(rows, n, grouping);
    if (!status && !self->rows) self->rows = allocated(self->n_rows = kept, sizeof *self->rows);
    if (!status && kept != self->n_rows) {
        fputs("perfev: the CPUs or the events have changed from one run to the next\n", stderr);
        status = EXIT_FAILURE;
    }
    if (!status) fill_in_times(self, rows, kept, times);
    for (size_t i = 0; !status && i < kept; i++) add_run(&self->rows[i], &rows[i], restart);
    free(rows);
    return status;
}

void read_thread_names(tallies *self) {
    for (tally *row = self->rows; row < self->rows + self->n_rows; row++) {
        char path[32], name[17] = "";
        snprintf(path, sizeof path, "/proc/%d/comm", row->count.tid);
        FILE *file = fopen(path, "re");
        size_t len = file ? fread(name, 1, sizeof name - 1, file) : 0;
        if (file) fclose(file);
        if (len) name[len - 1] = 0;
        snprintf(row->thread, sizeof row->thread, "%s-%d", name, row->count.tid);
    }
}
