// perfev stat: counts events.
#include "counts.h"
#include "target.h"
#include <sys/resource.h>
#include <unistd.h>

enum {
    OPT_PER_CORE = OPT_FIRST_OWN,
    OPT_PER_DIE,
    OPT_PER_SOCKET,
    OPT_PER_NODE,
    OPT_PER_THREAD,
    OPT_EACH_CGROUP,
    OPT_TOPDOWN,
    OPT_METRIC_ONLY,
    OPT_NO_GROUP,
    OPT_NO_THRESHOLD,
    OPT_INTERVAL_COUNT,
    OPT_APPEND,
    OPT_LOG_FD,
    OPT_NO_BIG_NUM
};

static const option_spec OPTIONS[] = {
    {OPT_EACH_CGROUP, "for-each-cgroup", "NAMES", "count every event in each of these cgroups"},
    {'d', "detailed", NULL, "also count cache events; twice or three times adds more"},
    {'M', "metrics", "METRICS", "metrics, metric groups, or [NAME=]EXPRESSION"},
    {OPT_TOPDOWN, "topdown", NULL, "top-down level 1"},
    {OPT_METRIC_ONLY, "metric-only", NULL, "print the metrics without their events"},
    {OPT_NO_GROUP, "metric-no-group", NULL, "put the metrics' events in no groups"},
    {OPT_NO_THRESHOLD, "metric-no-threshold", NULL, "count no events for thresholds"},
    {'r', "repeat", "N", "run the command N times, and print the means with their spread"},
    {'I', "interval-print", "MS", "print each interval's counts"},
    {OPT_INTERVAL_COUNT, "interval-count", "N", "stop after N intervals"},
    {'A', "no-aggr", NULL, "a row for each CPU"},
    {OPT_PER_CORE, "per-core", NULL, "a row for each core"},
    {OPT_PER_DIE, "per-die", NULL, "a row for each die"},
    {OPT_PER_SOCKET, "per-socket", NULL, "a row for each socket"},
    {OPT_PER_NODE, "per-node", NULL, "a row for each NUMA node"},
    {OPT_PER_THREAD, "per-thread", NULL, "a row for each thread that exists at the start"},
    {'x', "field-separator", "SEP",
     "CSV: [time,][CPU,|core,CPUs,][thread,]value,unit,event,[cgroup,][spread,]\nrunning ns,running "
     "%,ratio,its unit"},
    {'j', "json", NULL, "one object a line"},
    {'j', "json-output", NULL, NULL},
    {OPT_NO_BIG_NUM, "no-big-num", NULL, "no commas in numbers"},
    {'B', "big-num", NULL, NULL},
    {'o', "output", "FILE", "print to this file; - is standard output"},
    {OPT_APPEND, "append", NULL, "add to that file"},
    {OPT_LOG_FD, "log-fd", "N", "print to this descriptor"},
    {0},
};

static const usage USAGE = {
    "usage: perfev stat [OPTIONS] [--] [COMMAND...]\n\n"
    "Counts until the command or the targets end, or Ctrl-C, and prints to standard error.",
    "duration_time, user_time and system_time are events too. The exit status is the command's.",
    true,
    {TARGET_OPTIONS, OPTIONS, TABLE_OPTIONS},
};

static const char DEFAULT_EVENTS[] =
    "task-clock,context-switches,cpu-migrations,page-faults,cycles,instructions,branches,branch-misses";
// What each -d adds.
static const char *const DETAILS[] = {
    "L1-dcache-loads,L1-dcache-load-misses,LLC-loads,LLC-load-misses",
    "L1-icache-loads,L1-icache-load-misses,dTLB-loads,dTLB-load-misses,iTLB-loads,iTLB-load-misses",
    "L1-dcache-prefetches,L1-dcache-prefetch-misses",
};

// One call of perfev stat.
typedef struct {
    target target;
    count_format format;
    char *metrics;
    uint32_t metric_flags;
    uint64_t runs, interval_ms, max_intervals;
    const char *path;
    bool appends, each_cgroup;
    int log_fd;
    // One of each for a cgroup, or for none.
    event_set *sets;
    tallies *counts;
    size_t n_sets;
    // In nanoseconds, over the runs.
    average elapsed, user, system;
} counting;

// Returns the library's result. On failure, *at_fault is the text that the error points into.
static int open_with_metrics(const counting *self, const char *spec, const perfev_opts *opts,
                             perfev_monitor **monitor, const char **at_fault) {
    *at_fault = spec;
    if (!self->metrics) return perfev_open(spec, opts, monitor);
    perfev_events *events;
    int result = perfev_events_new(opts->host, &events);
    if (result >= 0 && spec) result = perfev_events_add(events, spec);
    if (result >= 0 && (result = perfev_events_add_metrics(events, self->metrics, self->metric_flags)) < 0)
        *at_fault = self->metrics;
    // A formula may use nothing but times.
    if (result >= 0 && !perfev_events_count(events))
        result = perfev_events_add(events, "dummy/name=duration_time/u");
    if (result >= 0) result = perfev_open_events(events, opts, monitor);
    perfev_events_close(events);
    return result;
}

static bool counts_anything(perfev_monitor *monitor) {
    const perfev_events *events = perfev_get_events(monitor);
    for (int i = 0; i < perfev_events_count(events); i++)
        if (!is_unsupported(event_at(events, i))) return true;
    return false;
}

static int open_set(counting *self, const event_set *set, tallies *counts) {
    perfev_opts opts = self->target.opts;
    opts.flags |= PERFEV_FALLBACK | PERFEV_PARTIAL | PERFEV_NO_RING;
    if ((opts.cgroup = counts->cgroup = set->cgroup)) opts.scope = PERFEV_SCOPE_CGROUP;
    char *spec = with_time_events(joined_events(&set->args));
    const char *at_fault;
    int result = open_with_metrics(self, spec, &opts, &counts->monitor, &at_fault);
    if (result >= 0 && !counts_anything(counts->monitor)) {
        // A clock is no answer to a question about cycles. The plain open says why there are none.
        perfev_close(counts->monitor);
        opts.flags &= ~PERFEV_FALLBACK;
        result = open_with_metrics(self, spec, &opts, &counts->monitor, &at_fault);
    }
    int status = result < 0 ? library_error(at_fault) : 0;
    free(spec);
    if (status) return status;
    target_add(&self->target, counts->monitor);
    return apply_filters(&set->args, opts.host, counts->monitor);
}

static int open_output(counting *self) {
    count_format *format = &self->format;
    if (self->log_fd) format->out = fdopen(self->log_fd, "w");
    if (self->path)
        format->out = strcmp(self->path, "-") ? fopen(self->path, self->appends ? "ae" : "we") : stdout;
    if (!format->out)
        return self->path ? system_error("create", self->path) : system_error("use", "--log-fd");
    // Unbuffered, a row would be torn by the command's own output.
    if (format->out == stderr) setvbuf(stderr, NULL, _IOLBF, BUFSIZ);
    return 0;
}

static int read_all(counting *self, uint32_t reset, const perfev_times *times, bool restart) {
    for (size_t i = 0; i < self->n_sets; i++)
        if (read_tallies(&self->counts[i], self->format.by | reset, self->format.grouping, times, restart))
            return EXIT_FAILURE;
    return 0;
}

static void put_all(const counting *self, double elapsed, const perfev_times *times) {
    for (size_t i = 0; i < self->n_sets; i++) put_counts(&self->format, &self->counts[i], elapsed, times);
}

// The CPU time of the commands that have been waited for.
static perfev_times childrens_times(void) {
    struct rusage used = {0};
    getrusage(RUSAGE_CHILDREN, &used);
    return (perfev_times){.size = sizeof(perfev_times),
                          .user_ns = used.ru_utime.tv_sec * 1000000000ull + used.ru_utime.tv_usec * 1000ull,
                          .system_ns =
                              used.ru_stime.tv_sec * 1000000000ull + used.ru_stime.tv_usec * 1000ull};
}

// Waits for the end, and prints each whole interval. Sets *last to the start of the one that is left.
static int count_to_the_end(counting *self, double *last) {
    target *aim = &self->target;
    *last = aim->started;
    for (uint64_t intervals = 1, printed = 0;;) {
        double left_ms = (aim->started - seconds_now()) * 1000 + (double)(intervals * self->interval_ms);
        int own_ms = !self->interval_ms ? -1 : left_ms > 0 ? (int)left_ms + 1 : 0;
        int ended = perfev_wait(aim->monitors[0], target_timeout(aim, own_ms));
        if (ended < 0 && ended != -EINTR) return library_error(NULL);
        request asked = target_attend(aim);
        control_finish();
        if (ended == 1 || asked == REQUEST_STOP) return 0;
        double now = seconds_now();
        if (!self->interval_ms || (now - aim->started) * 1000 < (double)(intervals * self->interval_ms))
            continue;
        if ((aim->is_cut_short = ++printed == self->max_intervals)) return 0;
        perfev_times times = {.size = sizeof times, .elapsed_ns = (uint64_t)((now - *last) * 1e9)};
        if (read_all(self, PERFEV_AND_RESET, &times, true)) return EXIT_FAILURE;
        put_all(self, now - aim->started, &times);
        *last = now;
        intervals = (uint64_t)((now - aim->started) * 1000 / self->interval_ms) + 1;
    }
}

// Leaves the monitors open. Returns an exit status of our own, or 0; *command_status gets the command's.
static int run_once(counting *self, char **command, int *command_status) {
    target *aim = &self->target;
    bool is_first = !self->elapsed.count;
    target_close(aim);
    perfev_times before = childrens_times(), times = {.size = sizeof times};
    int status = target_spawn(aim, command, NULL);
    for (size_t i = 0; !status && i < self->n_sets; i++)
        status = open_set(self, &self->sets[i], &self->counts[i]);
    if (!status && is_first) status = open_output(self);
    if (!status) status = target_start(aim, aim->monitors[0]);
    if (!status && self->format.by & PERFEV_BY_THREAD && !(status = read_all(self, 0, &times, true)))
        read_thread_names(&self->counts[0]);
    double last;
    if (status || (status = count_to_the_end(self, &last))) return status;
    for (size_t i = 0; i < self->n_sets; i++) perfev_disable(self->counts[i].monitor);
    double now = seconds_now();
    *command_status = target_end_command(aim);
    // A command that only sets the duration has no times worth showing, and neither has the last interval.
    if (aim->opts.pids == &aim->command_pid && !self->interval_ms) {
        times = childrens_times();
        times.user_ns -= before.user_ns, times.system_ns -= before.system_ns;
    }
    times.elapsed_ns = (uint64_t)((now - (self->interval_ms ? last : aim->started)) * 1e9);
    add_to_average(&self->elapsed, (now - aim->started) * 1e9);
    add_to_average(&self->user, (double)times.user_ns);
    add_to_average(&self->system, (double)times.system_ns);
    status = read_all(self, 0, &times, is_first);
    if (!status && self->interval_ms) put_all(self, now - aim->started, &times);
    return status;
}

static void put_summary(const counting *self) {
    const count_format *format = &self->format;
    FILE *out = format->out;
    bool is_for_people = !format->json && !format->separator;
    perfev_times times = {sizeof times, 0, (uint64_t)self->elapsed.mean, (uint64_t)self->user.mean,
                          (uint64_t)self->system.mean};
    double seconds = self->elapsed.mean / 1e9, spread = spread_of(&self->elapsed) / 1e9;
    if (is_for_people && !self->interval_ms) fputc('\n', out);
    if (!self->interval_ms) put_all(self, seconds, &times);
    if (is_for_people && format->has_repeats) {
        fprintf(out, "\n%18.9f +- %.9f seconds time elapsed  ( +- %5.2f%% )  (%u runs)\n\n", seconds, spread,
                100 * spread / seconds, self->elapsed.count);
    } else if (is_for_people) {
        fprintf(out, "\n%18.9f seconds time elapsed\n\n", seconds);
    }
    if (is_for_people && (times.user_ns || times.system_ns))
        fprintf(out, "%18.9f seconds user\n%18.9f seconds sys\n\n", times.user_ns / 1e9,
                times.system_ns / 1e9);
    for (size_t i = 0; i < self->n_sets; i++) put_notes(format, &self->counts[i]);
}

static void group_cpus(count_format *format, cpu_grouping grouping) {
    if (format->grouping && format->grouping != grouping)
        usage_error("give one of -A, --per-core, --per-die, --per-socket and --per-node", NULL);
    format->grouping = grouping;
    format->by |= PERFEV_BY_CPU;
}

static void parse_options(counting *self, int argc, char **argv) {
    count_format *format = &self->format;
    size_t details = 0;
    for (int option; (option = next_option(argc, argv, &USAGE)) != -1;) {
        switch (option) {
        case OPT_EACH_CGROUP: self->each_cgroup = true, add_cgroup_arg(&self->target.what, optarg); break;
        case 'd': details++; break;
        case 'M': self->metrics = appended(self->metrics, optarg); break;
        case OPT_TOPDOWN: self->metrics = appended(self->metrics, "TopdownL1"); break;
        case OPT_METRIC_ONLY: format->metrics_only = true; break;
        case OPT_NO_GROUP: self->metric_flags |= PERFEV_METRICS_NO_GROUPS; break;
        case OPT_NO_THRESHOLD: self->metric_flags &= ~PERFEV_METRICS_THRESHOLDS; break;
        case 'r': self->runs = parse_number("-r", optarg, UINT32_MAX, false); break;
        case 'I': self->interval_ms = parse_number("-I", optarg, INT32_MAX - 1, false); break;
        case OPT_INTERVAL_COUNT:
            self->max_intervals = parse_number("--interval-count", optarg, UINT32_MAX, false);
            break;
        case 'A': group_cpus(format, PER_CPU); break;
        case OPT_PER_CORE ... OPT_PER_NODE: group_cpus(format, PER_CORE + (option - OPT_PER_CORE)); break;
        case OPT_PER_THREAD: format->by |= PERFEV_BY_THREAD; break;
        case 'x': format->separator = strcmp(optarg, "\\t") ? optarg : "\t"; break;
        case 'j': format->json = true; break;
        case 'B':
        case OPT_NO_BIG_NUM: format->plain_numbers = option != 'B'; break;
        case 'o': self->path = optarg; break;
        case OPT_APPEND: self->appends = true; break;
        case OPT_LOG_FD: self->log_fd = (int)parse_number("--log-fd", optarg, INT32_MAX, false); break;
        default: target_option(&self->target, option);
        }
    }
    if (format->separator && (!*format->separator || format->json))
        usage_error("-x needs a separator, and excludes --json", NULL);
    if (self->runs > 1 && (optind == argc || self->interval_ms || format->by & PERFEV_BY_THREAD))
        usage_error("-r needs a command, and excludes -I and --per-thread", NULL);
    if (self->max_intervals && !self->interval_ms) usage_error("--interval-count needs -I", NULL);
    if (format->metrics_only && !self->metrics) usage_error("--metric-only needs -M or --topdown", NULL);
    if (self->path && self->log_fd) usage_error("give -o or --log-fd, not both", NULL);
    event_args *what = &self->target.what;
    if (!what->n_events && !self->metrics) add_event_arg(what, DEFAULT_EVENTS);
    for (size_t i = 0; i < details && i < LENGTH(DETAILS); i++) add_event_arg(what, DETAILS[i]);
    format->has_intervals = self->interval_ms != 0;
    format->has_repeats = self->runs > 1;
    format->has_cgroups = what->n_cgroups != 0;
}

int stat_main(int argc, char **argv) {
    counting self = {.format.out = stderr, .runs = 1, .metric_flags = PERFEV_METRICS_THRESHOLDS};
    target *aim = &self.target;
    parse_options(&self, argc, argv);
    int status = target_settle(aim, optind < argc), command_status = 0;
    if (self.format.by & PERFEV_BY_THREAD && aim->opts.scope == PERFEV_SCOPE_SYSTEM)
        usage_error("--per-thread needs -p, -t or a command, without -a", NULL);
    if (aim->opts.scope == PERFEV_SCOPE_SYSTEM && !aim->opts.cpus && !aim->what.n_cgroups &&
        self.format.grouping != PER_CPU)
        self.metric_flags |= PERFEV_METRICS_CORE_WIDE;
    if (self.format.grouping && !aim->opts.cpus) aim->opts.cpus = "all";
    self.n_sets = split_by_cgroup(&aim->what, self.each_cgroup, &aim->host, &self.sets);
    self.counts = allocated(self.n_sets, sizeof *self.counts);
    for (uint64_t run = 0; !status && run < self.runs && !(run && target_is_interrupted()); run++) {
        int own_status = 0;
        status = run_once(&self, argv + optind, &own_status);
        if (own_status) command_status = own_status;
    }
    if (!status) put_summary(&self), status = finish_output(self.format.out, command_status);
    for (size_t i = 0; i < self.n_sets; i++) {
        free(self.counts[i].rows);
        free(self.sets[i].cgroup);
        free_event_args(&self.sets[i].args);
    }
    free(self.counts);
    free(self.sets);
    free(self.metrics);
    target_free(aim);
    return status;
}
