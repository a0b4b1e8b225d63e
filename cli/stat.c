// perfev stat: counts events.
#include "counts.h"

static const char HELP[] =
    "usage: perfev stat [OPTIONS] [--] [COMMAND...]\n\n"
    "Counts until the command or the targets end, or Ctrl-C, and prints to standard error.\n\n"
    "  -e, --event EVENTS    what to count; may be repeated\n" TARGET_HELP
    "  -I, --interval-print MS   print each interval's counts\n"
    "  -A, --no-aggr         a row for each CPU\n"
    "      --per-thread      a row for each thread that exists at the start\n"
    "  -x, --field-separator SEP   CSV: [time,][CPU,][thread,]value,unit,event,running ns,running "
    "%,ratio,its unit\n"
    "  -j, --json            one object a line\n"
    "  -o, --output FILE     print to this file; - is standard output\n\n"
    "The exit status is the command's.\n";

static const char DEFAULT_EVENTS[] =
    "task-clock,context-switches,cpu-migrations,page-faults,cycles,instructions,branches,branch-misses";

enum { OPT_PER_THREAD = OPT_FIRST_OWN };
static const struct option OPTIONS[] = {
    {"event", required_argument, NULL, 'e'},
    {"interval-print", required_argument, NULL, 'I'},
    {"no-aggr", no_argument, NULL, 'A'},
    {"per-thread", no_argument, NULL, OPT_PER_THREAD},
    {"field-separator", required_argument, NULL, 'x'},
    {"json", no_argument, NULL, 'j'},
    {"output", required_argument, NULL, 'o'},
    TARGET_OPTIONS,
    {0},
};

static int open_counters(target *self, const char *spec) {
    self->opts.flags |= PERFEV_FALLBACK | PERFEV_PARTIAL | PERFEV_NO_RING;
    if (perfev_open(spec, &self->opts, &self->monitor) < 0) return library_error(spec);
    const perfev_events *events = perfev_get_events(self->monitor);
    for (int i = 0; i < perfev_events_count(events); i++)
        if (!is_unsupported(event_at(events, i))) return 0;
    // A clock is no answer to a question about cycles. The plain open says why there are none.
    perfev_close(self->monitor);
    self->opts.flags &= ~PERFEV_FALLBACK;
    return perfev_open(spec, &self->opts, &self->monitor) < 0 ? library_error(spec) : 0;
}

static void read_thread_names(count_table *table) {
    table->threads = allocated(table->n_rows, sizeof *table->threads);
    for (size_t i = 0; i < table->n_rows; i++) {
        char path[32], name[17] = "";
        snprintf(path, sizeof path, "/proc/%d/comm", table->rows[i].tid);
        FILE *file = fopen(path, "re");
        size_t len = file ? fread(name, 1, sizeof name - 1, file) : 0;
        if (file) fclose(file);
        if (len) name[len - 1] = 0;
        snprintf(table->threads[i], sizeof *table->threads, "%s-%d", name, table->rows[i].tid);
    }
}

// Events with the same note share a line.
static void put_notes(const count_table *table, FILE *out) {
    const perfev_event *last = NULL;
    for (int i = 0; i < perfev_events_count(table->events); i++) {
        const perfev_event *event = event_at(table->events, i);
        if (!*event->note || event->flags & PERFEV_EVENT_SUBSTITUTED) continue;
        if (last && (event->error && last->error ? !strcmp(event->error->hint, last->error->hint)
                                                 : !strcmp(event->note, last->note)))
            continue;
        fputs("note: ", out);
        if (!event->error) put_text(out, event->name), fputs(": ", out);
        fprintf(out, "%s\n", event->note);
        if (event->error && *event->error->hint) fprintf(out, "      %s\n", event->error->hint);
        last = event;
    }
}

static int count(target *self, count_table *table, int interval_ms) {
    table->events = perfev_get_events(self->monitor);
    int n_rows = perfev_read(self->monitor, table->by, NULL, 0);
    if (n_rows < 0) return library_error(NULL);
    table->rows = allocated(table->n_rows = n_rows, sizeof *table->rows);
    double started = seconds_now(), last = started;
    int status = target_start(self);
    if (status) return status;
    if (table->by & PERFEV_BY_THREAD && perfev_read(self->monitor, table->by, table->rows, n_rows) >= 0)
        read_thread_names(table);
    bool is_for_people = !table->json && !table->separator;
    for (uint64_t intervals = 1, is_over = false; !is_over;) {
        double left_ms = (started - seconds_now()) * 1000 + (double)intervals * interval_ms;
        int ended = perfev_wait(self->monitor, !interval_ms ? -1 : left_ms > 0 ? (int)left_ms + 1 : 0);
        if (ended < 0 && ended != -EINTR) return library_error(NULL);
        is_over = ended == 1 || target_is_stopped(self);
        if (ended == -EINTR && !is_over) continue;
        if (is_over) perfev_disable(self->monitor);
        if (perfev_read(self->monitor, table->by | PERFEV_AND_RESET, table->rows, n_rows) < 0)
            return library_error(NULL);
        double now = seconds_now();
        if (is_for_people && !interval_ms) fputc('\n', table->out);
        put_counts(table, now - started, now - last);
        last = now;
        if (interval_ms) intervals = (uint64_t)((now - started) * 1000 / interval_ms) + 1;
    }
    if (is_for_people) fprintf(table->out, "\n%18.9f seconds time elapsed\n\n", last - started);
    if (is_for_people) put_notes(table, table->out);
    return 0;
}

int stat_main(int argc, char **argv) {
    target self = {0};
    count_table table = {.out = stderr};
    char *spec = NULL;
    const char *path = NULL;
    int interval_ms = 0;
    for (int option;
         (option = next_option(argc, argv, "+e:I:Ax:jo:i" TARGET_LETTERS, OPTIONS, HELP)) != -1;) {
        switch (option) {
        case 'e': spec = appended(spec, optarg); break;
        case 'I': interval_ms = (int)parse_number("-I", optarg, INT32_MAX - 1, false); break;
        case 'A': table.by |= PERFEV_BY_CPU; break;
        case OPT_PER_THREAD: table.by |= PERFEV_BY_THREAD; break;
        case 'x': table.separator = strcmp(optarg, "\\t") ? optarg : "\t"; break;
        case 'j': table.json = true; break;
        case 'o': path = optarg; break;
        default: target_option(&self, option);
        }
    }
    if (table.separator && (!*table.separator || table.json))
        usage_error("-x needs a separator, and excludes --json", NULL);
    table.has_intervals = interval_ms != 0;
    int status = target_prepare(&self, argv + optind, NULL);
    if (table.by & PERFEV_BY_THREAD && self.opts.scope >= PERFEV_SCOPE_SYSTEM)
        usage_error("--per-thread needs -p, -t or a command, without -a", NULL);
    if (table.by & PERFEV_BY_CPU && !self.opts.cpus) self.opts.cpus = "all";
    if (!status) status = open_counters(&self, spec ? spec : DEFAULT_EVENTS);
    if (!status && path && !(table.out = strcmp(path, "-") ? fopen(path, "we") : stdout))
        status = system_error("create", path);
    // Unbuffered, a row would be torn by the command's own output.
    if (!status && table.out == stderr) setvbuf(stderr, NULL, _IOLBF, BUFSIZ);
    if (!status) status = finish_output(table.out, count(&self, &table, interval_ms));
    free(table.threads);
    free(table.rows);
    free(spec);
    return target_finish(&self, status);
}
