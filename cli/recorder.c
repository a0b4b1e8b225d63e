// Copying samples into files, until the end.
#include "record.h"
#include <unistd.h>

enum { DEFAULT_FREQ = 4000, PROGRESS_MS = 250, TRACKER_MS = 100, NOT_SWITCHED = INT32_MIN };
static const uint64_t SIDE_BAND = PERFEV_SYNTHESIZE | PERFEV_DATA_MAPS | PERFEV_KERNEL_SYMBOLS;

// One run.
typedef struct {
    recording *how;
    perfev_monitor *sampler;
    // Records names and mappings, if the sampler is at times switched off or overwritten and so would miss
    // some.
    perfev_monitor *tracker;
    perfev_writer *writer;
    bool shows_progress;
} recorder;

static bool has_tracepoint(const char *spec, const perfev_host *host) {
    perfev_events *events;
    bool found = false;
    if (perfev_events_new(host, &events) == 0 && strchr(spec, ':') && perfev_events_add(events, spec) >= 0)
        for (int i = 0; !found && i < perfev_events_count(events); i++)
            found = event_at(events, i)->flags & PERFEV_EVENT_TRACEPOINT;
    perfev_events_close(events);
    return found;
}

static int open_tracker(recorder *self, perfev_opts *opts) {
    const target *aim = &self->how->target;
    if (!opts->clock) opts->clock = PERFEV_CLOCK_MONOTONIC;
    perfev_opts own = {.size = sizeof own,
                       .scope = opts->scope,
                       .pids = opts->pids,
                       .n_pids = opts->n_pids,
                       .cpus = opts->cpus,
                       .cgroup = opts->cgroup,
                       .clock = opts->clock};
    own.flags = opts->flags & ~(PERFEV_OVERWRITE | PERFEV_SWITCHES | PERFEV_KERNEL_CHAINS);
    if (opts->scope == PERFEV_SCOPE_PROCESS && opts->pids == &aim->command_pid) own.flags |= PERFEV_ON_EXEC;
    opts->flags &= ~SIDE_BAND;
    if (perfev_open("dummy:u", &own, &self->tracker) < 0) return library_error(NULL);
    return own.flags & PERFEV_ON_EXEC || perfev_enable(self->tracker) == 0 ? 0 : library_error(NULL);
}

static int open_monitors(recorder *self) {
    enum { UNWIND_QUEUE_BYTES = 256 << 20 };
    recording *how = self->how;
    target *aim = &how->target;
    perfev_opts opts = aim->opts;
    if (!aim->what.n_events) add_event_arg(&aim->what, "cycles");
    if (how->writer_flags & PERFEV_WRITER_OFF_CPU) {
        // A switch happens in the kernel, so in user mode alone there would never be a sample.
        add_event_arg(&aim->what, "context-switches/period=1,name=offcpu-time/k");
        opts.flags |= PERFEV_SWITCHES;
        opts.sample |= PERFEV_SAMPLE_PERIOD | PERFEV_SAMPLE_CALLCHAIN;
    }
    if (aim->what.n_cgroups) opts.cgroup = aim->what.cgroups[0].names, opts.scope = PERFEV_SCOPE_CGROUP;
    opts.flags |= PERFEV_FALLBACK | PERFEV_SYNTHESIZE | PERFEV_UNORDERED |
                  (how->tracks_no_bpf ? 0 : PERFEV_KERNEL_SYMBOLS);
    if (!opts.period && !opts.freq) opts.freq = DEFAULT_FREQ;
    // Reading a large program's unwind tables takes longer than a ring lasts.
    if (how->writer_flags & PERFEV_WRITER_UNWIND && !(opts.flags & PERFEV_OVERWRITE))
        opts.queue_bytes = UNWIND_QUEUE_BYTES;
    if (!how->uses_no_cache) aim->host.build_id_dir = default_build_id_dir();
    char *spec = joined_events(&aim->what);
    if (has_tracepoint(spec, opts.host)) opts.sample |= PERFEV_SAMPLE_RAW;
    int status =
        aim->starts_disabled || aim->control || opts.flags & PERFEV_OVERWRITE ? open_tracker(self, &opts) : 0;
    if (!status && perfev_open(spec, &opts, &self->sampler) < 0) status = library_error(spec);
    free(spec);
    if (status) return status;
    target_add(aim, self->sampler);
    if (!how->quiet) put_compromises(self->sampler);
    return apply_filters(&aim->what, opts.host, self->sampler);
}

static int write_span(void *writer, const void *bytes, size_t len) {
    return perfev_writer_add(writer, bytes, len) < 0;
}

// The file does not know the tracker's ids. With the id 0 in its last word, a record reads as a synthesized
// one.
static int write_tracked(void *writer, const perfev_record *record) {
    static const uint64_t NO_ID;
    static buffer copy;
    copy.len = 0;
    add_bytes(&copy, record->bytes, record->n_bytes - (record->n_trailer ? sizeof NO_ID : 0));
    if (record->n_trailer) add_bytes(&copy, (const char *)&NO_ID, sizeof NO_ID);
    return write_span(writer, copy.bytes, copy.len);
}

static bool overwrites(const recorder *self) {
    return self->how->target.opts.flags & PERFEV_OVERWRITE;
}

// Waits for records and copies them, but leaves those of a ring that is overwritten. Returns the drain's
// result.
static int copy_some(recorder *self, int timeout_ms) {
    int tracked = self->tracker ? perfev_drain(self->tracker, overwrites(self) ? timeout_ms : 0,
                                               write_tracked, self->writer)
                                : 0;
    if (overwrites(self) || (tracked < 0 && tracked != -ENODATA)) return tracked;
    return perfev_drain_raw(self->sampler, timeout_ms, write_span, self->writer);
}

// Copies all that has been recorded so far. It does not chase a target that goes on.
static int copy_all(recorder *self, bool is_last) {
    int drained = 0;
    if (self->tracker) {
        is_last ? perfev_disable(self->tracker) : perfev_flush(self->tracker);
        do drained = perfev_drain(self->tracker, 0, write_tracked, self->writer);
        while (drained > 0 && is_last);
    }
    if (drained < 0 && drained != -ENODATA) return drained;
    is_last ? perfev_disable(self->sampler) : perfev_flush(self->sampler);
    do drained = perfev_drain_raw(self->sampler, 0, write_span, self->writer);
    while (drained > 0 && is_last);
    return drained;
}

static perfev_stats stats_of(perfev_monitor *monitor) {
    perfev_stats stats = {.size = sizeof stats};
    if (monitor) perfev_get_stats(monitor, &stats);
    return stats;
}

static uint64_t put_totals(const recorder *self, const char *start) {
    perfev_stats stats = stats_of(self->sampler);
    uint64_t lost = stats.lost_kernel + stats.lost_queue + stats.lost_queue_other + stats.lost_hardware +
                    stats_of(self->tracker).lost_kernel;
    fprintf(stderr, "%sperfev: %" PRIu64 " samples, %" PRIu64 " lost", start, stats.samples, lost);
    if (stats.flags & PERFEV_STATS_FINAL_LOSS_UNKNOWN) fputs(" or more", stderr);
    if (stats.stacks_cut) fprintf(stderr, ", %" PRIu64 " stacks cut short", stats.stacks_cut);
    if (stats.throttles) fprintf(stderr, ", throttled %" PRIu64 " times", stats.throttles);
    if (stats.aux_gaps) fprintf(stderr, ", %" PRIu64 " gaps in the trace", stats.aux_gaps);
    if (stats.cpu_gaps) fprintf(stderr, ", %" PRIu64 " gaps from CPUs going offline", stats.cpu_gaps);
    return lost;
}

static void clear_progress(const recorder *self) {
    if (self->shows_progress) fputs("\r\033[K", stderr);
}

static int switch_file(recorder *self) {
    record_files *files = &self->how->files;
    int old = files->fd;
    clear_progress(self);
    int status = files_rotate(files, self->writer);
    if (status || files->fd == old || self->how->quiet) return status;
    fputs("perfev: wrote ", stderr);
    put_text(stderr, files_last_name(files));
    fputc('\n', stderr);
    return 0;
}

static int own_timeout(const recorder *self) {
    const record_files *files = &self->how->files;
    if (self->tracker || files->max_seconds) return TRACKER_MS;
    return self->shows_progress ? PROGRESS_MS : -1;
}

// Returns the last drain's result, or NOT_SWITCHED after saying why.
static int copy_to_the_end(recorder *self) {
    target *aim = &self->how->target;
    for (double shown = seconds_now();;) {
        int drained = copy_some(self, target_timeout(aim, own_timeout(self)));
        if (drained < 0 && drained != -EINTR && drained != -ENODATA) return drained;
        request asked = target_attend(aim);
        if (drained == -ENODATA || asked == REQUEST_STOP) return copy_all(self, true);
        if (asked == REQUEST_SNAPSHOT || files_are_due(&self->how->files)) {
            if ((drained = copy_all(self, false)) < 0 && drained != -ENODATA) return drained;
            if (self->how->writer_flags & PERFEV_WRITER_ROTATE && switch_file(self)) return NOT_SWITCHED;
            control_finish();
        }
        if (!self->shows_progress || (seconds_now() - shown) * 1000 < PROGRESS_MS) continue;
        put_totals(self, "\r\033[K");
        shown = seconds_now();
    }
}

static int write_recording(recorder *self) {
    self->shows_progress = !self->how->quiet && isatty(STDERR_FILENO);
    int drained = copy_to_the_end(self);
    control_finish();
    clear_progress(self);
    if (drained == NOT_SWITCHED) return EXIT_FAILURE;
    if (drained < 0 && drained != -ENODATA && drained != -ECANCELED) return library_error(NULL);
    return perfev_writer_finish(self->writer) < 0 ? library_error(NULL) : 0;
}

static void put_summary(const recorder *self) {
    uint64_t lost = put_totals(self, "");
    fputs(", in ", stderr);
    put_text(stderr, files_last_name(&self->how->files));
    fputs(lost ? "\n  hint: a larger -m or a lower rate loses less\n" : "\n", stderr);
}

static void check_options(const recording *how, bool is_piped) {
    const target *aim = &how->target;
    if (is_piped && isatty(STDOUT_FILENO))
        usage_error("a recording is not for a terminal: redirect it", NULL);
    if (aim->opts.period && aim->opts.freq) usage_error("give -c or -F, not both", NULL);
    if (aim->what.n_cgroups > 1 || (aim->what.n_cgroups && strchr(aim->what.cgroups[0].names, ',')))
        usage_error("a recording is of one cgroup, with all that is below it", NULL);
    if (how->files.max_files && !(how->writer_flags & PERFEV_WRITER_ROTATE))
        usage_error("--switch-max-files needs --switch-output", NULL);
}

int record_run(recording *how, char **command) {
    static const int32_t OUTPUT_TO_ERROR[] = {-1, STDERR_FILENO, -1};
    recorder self = {.how = how};
    target *aim = &how->target;
    how->files.fd = -1;
    if (!how->files.path) how->files.path = "perf.data";
    bool is_piped = !strcmp(how->files.path, "-");
    check_options(how, is_piped);
    uint64_t flags = how->writer_flags | (is_piped ? PERFEV_WRITER_PIPE : 0);
    int status = target_settle(aim, *command);
    if (!status) status = target_spawn(aim, command, is_piped ? OUTPUT_TO_ERROR : NULL);
    if (!status) status = open_monitors(&self);
    if (!status) status = files_create(&how->files);
    if (!status && perfev_writer_open(how->files.fd, self.sampler, flags, &self.writer) < 0)
        status = library_error(NULL);
    if (!status) status = target_start(aim, overwrites(&self) ? self.tracker : self.sampler);
    bool has_started = !status;
    if (has_started) status = write_recording(&self);
    perfev_writer_close(self.writer);
    int closed = files_close(&how->files, has_started);
    if (!status && !(status = closed) && !how->quiet) put_summary(&self);
    perfev_close(self.tracker);
    if (!status) status = target_end_command(aim);
    files_free(&how->files);
    target_free(aim);
    return status;
}
