// perfev record: samples into a perf.data file.
#include "cli.h"
#include <fcntl.h>
#include <sys/stat.h>
#include <unistd.h>

static const char HELP[] =
    "usage: perfev record [OPTIONS] [--] [COMMAND...]\n\n"
    "Samples until the command or the targets end, or Ctrl-C.\n\n"
    "  -e, --event EVENTS    what to sample; may be repeated (default: cycles, or a clock if there are "
    "none)\n"
    "  -F, --freq HZ         samples a second, or max (default: 4000)\n"
    "  -c, --count N         one sample in N occurrences\n"
    "  -g                    record call chains, by frame pointers\n"
    "      --call-graph HOW  fp, dwarf[,BYTES] or lbr\n"
    "  -d, --data            record data addresses and mappings; --phys-data and --data-page-size add "
    "more\n" TARGET_HELP "  -m, --mmap-pages N    each ring's size in pages, or in bytes with K, M or G\n"
    "  -k, --clockid CLOCK   monotonic, monotonic_raw, realtime, boottime, tai or perf\n"
    "  -o, --output FILE     where to write; - is standard output (default: perf.data). An old one becomes "
    "FILE.old\n"
    "  -q, --quiet           print only errors\n\n"
    "The exit status is the command's.\n";

enum { DEFAULT_FREQ = 4000, MAX_RING_BYTES = 1 << 30 };

static void parse_call_graph(perfev_opts *opts, char *how) {
    enum { USER_CALL_STACK_WITHOUT_FLAGS_OR_CYCLES = 1 << 0 | 1 << 11 | 1 << 14 | 1 << 15 };
    char *size = strchr(how, ',');
    if (size) *size++ = 0;
    how = trimmed(how);
    opts->sample |= PERFEV_SAMPLE_CALLCHAIN;
    if (!strcasecmp(how, "dwarf")) {
        opts->sample |= PERFEV_SAMPLE_REGS_USER | PERFEV_SAMPLE_STACK_USER;
        opts->flags |= PERFEV_DATA_MAPS; // unwind tables lie in mappings that are not executable
        if (size) opts->stack_bytes = (uint32_t)parse_number("the stack size", size, 65528, true);
    } else if (!strcasecmp(how, "fp")) {
        if (size) opts->max_frames = (uint32_t)parse_number("the depth", size, UINT16_MAX, false);
    } else if (!strcasecmp(how, "lbr") && !size) {
        opts->branch = USER_CALL_STACK_WITHOUT_FLAGS_OR_CYCLES;
    } else {
        usage_error("--call-graph takes fp, dwarf[,BYTES] or lbr", how);
    }
}

static uint32_t parse_clock(char *name) {
    static const char *const CLOCKS[] = {"perf", "monotonic", "monotonic_raw", "realtime", "boottime", "tai"};
    name = trimmed(name);
    const char *bare = strncasecmp(name, "clock_", 6) ? name : name + 6;
    if (!strcasecmp(bare, "mono")) return PERFEV_CLOCK_MONOTONIC;
    for (uint32_t i = 0; i < LENGTH(CLOCKS); i++)
        if (!strcasecmp(bare, CLOCKS[i])) return PERFEV_CLOCK_PERF + i;
    usage_error("-k takes monotonic, monotonic_raw, realtime, boottime, tai or perf", name);
}

static uint64_t parse_freq(char *text) {
    perfev_limits limits = {.size = sizeof limits};
    if (!strcasecmp(trimmed(text), "max") && perfev_get_limits(NULL, &limits) == 0) return limits.max_freq;
    return parse_number("-F", text, UINT32_MAX, false);
}

static uint32_t parse_ring_size(char *text) {
    uint64_t page = (uint64_t)sysconf(_SC_PAGESIZE);
    bool in_bytes = strpbrk(text, "kKmMgG");
    return (uint32_t)(in_bytes ? parse_number("-m", text, MAX_RING_BYTES, true)
                               : page * parse_number("-m", text, MAX_RING_BYTES / page, false));
}

bool record_option(recording *self, int option) {
    perfev_opts *opts = &self->target.opts;
    switch (option) {
    case 'e': self->events = appended(self->events, optarg); return true;
    case 'F': opts->freq = parse_freq(optarg); return true;
    case 'c': opts->period = parse_number("-c", optarg, INT64_MAX, false); return true;
    case 'g': opts->sample |= PERFEV_SAMPLE_CALLCHAIN; return true;
    case OPT_CALL_GRAPH: parse_call_graph(opts, optarg); return true;
    case 'm': opts->ring_bytes = parse_ring_size(optarg); return true;
    case 'k': opts->clock = parse_clock(optarg); return true;
    case 'o': self->path = optarg; return true;
    case 'd':
        opts->sample |= PERFEV_SAMPLE_ADDR | PERFEV_SAMPLE_DATA_SRC, opts->flags |= PERFEV_DATA_MAPS;
        return true;
    case OPT_PHYS_DATA: opts->sample |= PERFEV_SAMPLE_PHYS_ADDR; return true;
    case OPT_PAGE_SIZE: opts->sample |= PERFEV_SAMPLE_DATA_PAGE_SIZE; return true;
    case 'q': self->quiet = true; return true;
    default: return target_option(&self->target, option);
    }
}

static bool has_tracepoint(const char *spec) {
    perfev_events *events;
    bool found = false;
    if (perfev_events_new(NULL, &events) == 0 && strchr(spec, ':') && perfev_events_add(events, spec) >= 0)
        for (int i = 0; !found && i < perfev_events_count(events); i++)
            found = event_at(events, i)->flags & PERFEV_EVENT_TRACEPOINT;
    perfev_events_close(events);
    return found;
}

static int open_sampler(recording *self) {
    const char *spec = self->events ? self->events : "cycles";
    perfev_opts *opts = &self->target.opts;
    opts->flags |= PERFEV_FALLBACK | PERFEV_SYNTHESIZE | PERFEV_UNORDERED;
    if (!opts->period && !opts->freq) opts->freq = DEFAULT_FREQ;
    if (has_tracepoint(spec)) opts->sample |= PERFEV_SAMPLE_RAW;
    if (perfev_open(spec, opts, &self->target.monitor) < 0) return library_error(spec);
    if (!self->quiet) put_compromises(self->target.monitor);
    return 0;
}

// Returns the descriptor, or -1. If there was a file, *old is its new name, and otherwise NULL.
static int create_output(const char *path, char **old) {
    struct stat before;
    *old = NULL;
    if (!strcmp(path, "-")) return fcntl(STDOUT_FILENO, F_DUPFD_CLOEXEC, 0);
    if (!stat(path, &before) && S_ISREG(before.st_mode) && before.st_size) {
        sprintf(*old = allocated(strlen(path) + sizeof ".old", 1), "%s.old", path);
        if (rename(path, *old)) return -1;
    }
    // Samples can hold addresses and stack contents that are nobody else's business.
    return open(path, O_WRONLY | O_CREAT | O_TRUNC | O_CLOEXEC, 0600);
}

static int write_span(void *writer, const void *bytes, size_t len) {
    return perfev_writer_add(writer, bytes, len) < 0;
}

static uint64_t put_totals(perfev_monitor *monitor, const char *start) {
    perfev_stats stats = {.size = sizeof stats};
    perfev_get_stats(monitor, &stats);
    uint64_t lost = stats.lost_kernel + stats.lost_hardware;
    fprintf(stderr, "%sperfev: %" PRIu64 " samples, %" PRIu64 " lost", start, stats.samples, lost);
    if (stats.flags & PERFEV_STATS_FINAL_LOSS_UNKNOWN) fputs(" or more", stderr);
    if (stats.throttles) fprintf(stderr, ", throttled %" PRIu64 " times", stats.throttles);
    if (stats.aux_gaps) fprintf(stderr, ", %" PRIu64 " gaps in the trace", stats.aux_gaps);
    if (stats.cpu_gaps) fprintf(stderr, ", %" PRIu64 " gaps from CPUs going offline", stats.cpu_gaps);
    return lost;
}

// Returns the drain's last result.
static int copy_records(recording *self, perfev_writer *writer, bool shows_progress) {
    perfev_monitor *monitor = self->target.monitor;
    double shown = seconds_now();
    int drained;
    while ((drained = perfev_drain_raw(monitor, shows_progress ? 250 : -1, write_span, writer)) >= 0 ||
           (drained == -EINTR && !target_is_stopped(&self->target))) {
        if (!shows_progress || seconds_now() - shown < 0.25) continue;
        put_totals(monitor, "\r\033[K");
        shown = seconds_now();
    }
    if (drained != -EINTR) return drained;
    perfev_disable(monitor);
    while ((drained = perfev_drain_raw(monitor, 0, write_span, writer)) > 0) {
    }
    return drained;
}

static int write_recording(recording *self, perfev_writer *writer) {
    bool shows_progress = !self->quiet && isatty(STDERR_FILENO);
    int drained = copy_records(self, writer, shows_progress);
    if (shows_progress) fputs("\r\033[K", stderr);
    if (drained < 0 && drained != -ENODATA && drained != -ECANCELED) return library_error(NULL);
    if (perfev_writer_finish(writer) < 0) return library_error(NULL);
    if (self->quiet) return 0;
    uint64_t lost = put_totals(self->target.monitor, "");
    fputs(", in ", stderr);
    put_text(stderr, strcmp(self->path, "-") ? self->path : "standard output");
    fputs(lost ? "\n  hint: a larger -m or a lower rate loses less\n" : "\n", stderr);
    return 0;
}

int record_run(recording *self, char **command) {
    static const int32_t OUTPUT_TO_ERROR[] = {-1, STDERR_FILENO, -1};
    if (!self->path) self->path = "perf.data";
    bool is_piped = !strcmp(self->path, "-");
    if (is_piped && isatty(STDOUT_FILENO))
        usage_error("a recording is not for a terminal: redirect it", NULL);
    if (self->target.opts.period && self->target.opts.freq) usage_error("give -c or -F, not both", NULL);
    int status = target_prepare(&self->target, command, is_piped ? OUTPUT_TO_ERROR : NULL), fd = -1;
    char *old = NULL;
    perfev_writer *writer = NULL;
    if (!status) status = open_sampler(self);
    if (!status && (fd = create_output(self->path, &old)) < 0) status = system_error("create", self->path);
    if (!status &&
        perfev_writer_open(fd, self->target.monitor, is_piped ? PERFEV_WRITER_PIPE : 0, &writer) < 0)
        status = library_error(NULL);
    if (!status) status = target_start(&self->target);
    // Nothing was recorded, so the last recording keeps its name.
    if (status && old) rename(old, self->path);
    if (!status) status = write_recording(self, writer);
    perfev_writer_close(writer);
    if (fd >= 0 && close(fd) && !status) status = system_error("write", self->path);
    free(old);
    free(self->events);
    return target_finish(&self->target, status);
}

int record_main(int argc, char **argv) {
    static const struct option OPTIONS[] = {RECORD_OPTIONS, {0}};
    recording self = {0};
    for (int option;
         (option = next_option(argc, argv, "+i" RECORD_LETTERS TARGET_LETTERS, OPTIONS, HELP)) != -1;)
        record_option(&self, option);
    return record_run(&self, argv + optind);
}
