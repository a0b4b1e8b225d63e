// The lines of perfev script. Flame graph tools parse them, so their shape is perf's.
#include "script.h"
#include <sys/mman.h>

enum { COMM_COLUMNS = 16, ADDRESS_COLUMNS = 16 };
static const uint64_t STACK_FIELDS = PERFEV_SAMPLE_CALLCHAIN | PERFEV_SAMPLE_STACK_USER;

static void add_id(buffer *line, int32_t id, size_t width) {
    if (id < 0) add_string(line, width ? "     -" : "-");
    add_number(line, id < 0 ? -(int64_t)id : id, 10, id < 0 ? 0 : width, ' ');
}

static void add_comm(buffer *line, perfev_report *report, int32_t tid, bool is_padded) {
    char number[16];
    const char *name = present(perfev_report_thread_name(report, tid));
    if (!*name) snprintf(number, sizeof number, tid ? ":%d" : "swapper", tid), name = number;
    for (int spare = is_padded ? COMM_COLUMNS - put_text(NULL, name) : 0; spare > 0; spare--)
        add_string(line, " ");
    add_text(line, name);
    add_string(line, " ");
}

// Who, where and when.
static void add_start(script *self, perfev_report *report, const perfev_record *record, uint32_t fields,
                      bool is_padded) {
    buffer *line = &self->line;
    if (fields & FIELD_COMM) add_comm(line, report, record->tid, is_padded);
    if (fields & FIELD_PID) add_id(line, record->pid, 7), add_string(line, fields & FIELD_TID ? "/" : " ");
    if (fields & FIELD_TID) add_id(line, record->tid, fields & FIELD_PID ? 0 : 7), add_string(line, " ");
    if (fields & FIELD_CPU && record->fields & PERFEV_SAMPLE_CPU)
        add_string(line, "["), add_number(line, (uint32_t)record->cpu, 10, 3, '0'), add_string(line, "] ");
    if (!(fields & FIELD_TIME)) return;
    add_number(line, record->time / 1000000000, 10, 5, ' ');
    add_string(line, ".");
    add_number(line, record->time % 1000000000 / (self->in_ns ? 1 : 1000), 10, self->in_ns ? 9 : 6, '0');
    add_string(line, ": ");
}

static void add_frame(buffer *line, const perfev_frame *frame, uint32_t fields) {
    add_number(line, frame->addr, 16, ADDRESS_COLUMNS, ' ');
    if (fields & FIELD_SYM) {
        add_string(line, " ");
        add_text(line, *frame->symbol ? frame->symbol : "[unknown]");
        if (*frame->symbol && fields & FIELD_SYMOFF)
            add_string(line, "+0x"), add_number(line, frame->offset, 16, 0, 0);
    }
    if (frame->flags & PERFEV_FRAME_INLINED) {
        add_string(line, " (inlined)");
    } else if (fields & FIELD_DSO) {
        add_string(line, " (");
        add_text(line, *frame->file ? frame->file : "[unknown]");
        add_string(line, ")");
    }
    if (fields & FIELD_SRCLINE) {
        const char *slash = strrchr(frame->source, '/');
        add_string(line, "\n  ");
        add_text(line, slash ? slash + 1 : *frame->source ? frame->source : "??");
        add_string(line, ":"), add_number(line, frame->line, 10, 0, 0);
    }
}

static void add_stack(script *self, perfev_report *report, const perfev_record *sample, uint32_t fields,
                      bool is_chain) {
    static const char *const ENDS[] = {"recorded", "root", "short", "no-rule", "no-file", "deep"};
    buffer *line = &self->line;
    perfev_record alone;
    if (!is_chain) {
        alone = *sample;
        alone.n_callchain = alone.n_stack = alone.n_regs = alone.n_branches = 0;
        sample = &alone;
    }
    const perfev_frame *frames;
    uint32_t end;
    int count = perfev_report_stack(report, sample, &frames, &end);
    if (count < 0) exit(library_error(NULL));
    if (!is_chain) {
        add_string(line, " ");
        add_frame(line, &frames[count - 1], fields);
        return;
    }
    for (int i = 0; i < count && i < self->max_frames; i++)
        add_string(line, "\n\t"), add_frame(line, &frames[i], fields);
    if (end < LENGTH(ENDS)) self->ends[end]++;
    if (fields & FIELD_STACK_END)
        add_string(line, "\n# stack end: "), add_string(line, end < LENGTH(ENDS) ? ENDS[end] : "other");
    add_string(line, "\n");
}

static void add_branches(buffer *line, const perfev_record *sample) {
    enum { MISPREDICTED = 1, PREDICTED = 2, IN_TRANSACTION = 4, ABORTED = 8, CYCLES_SHIFT = 4 };
    for (const perfev_branch *branch = sample->branches; branch < sample->branches + sample->n_branches;
         branch++) {
        add_string(line, " 0x"), add_number(line, branch->from, 16, 0, 0);
        add_string(line, "/0x"), add_number(line, branch->to, 16, 0, 0);
        add_string(line, branch->flags & MISPREDICTED ? "/M" : branch->flags & PREDICTED ? "/P" : "/-");
        add_string(line, branch->flags & IN_TRANSACTION ? "/X" : "/-");
        add_string(line, branch->flags & ABORTED ? "/A/" : "/-/");
        add_number(line, (uint16_t)(branch->flags >> CYCLES_SHIFT), 10, 0, 0);
        add_string(line, " ");
    }
}

static event_kind kind_of(const perfev_event *event) {
    uint64_t flags = event ? event->flags : 0;
    return flags & PERFEV_EVENT_TRACEPOINT ? KIND_TRACEPOINT
           : flags & PERFEV_EVENT_HARDWARE ? KIND_HARDWARE
                                           : KIND_SOFTWARE;
}

static void add_sample(script *self, perfev_report *report, const perfev_event *event,
                       const perfev_record *sample) {
    buffer *line = &self->line;
    event_kind kind = kind_of(event);
    uint32_t fields = self->fields[kind];
    bool is_chain = sample->fields & STACK_FIELDS && !self->hides_chains;
    // A tracepoint is always at the same address.
    if (kind == KIND_TRACEPOINT && !is_chain && !(self->named[kind] & FIELD_IP)) fields &= ~FIELD_IP;
    add_start(self, report, sample, fields, !is_chain);
    if (fields & FIELD_PERIOD) add_number(line, sample->period, 10, 10, ' '), add_string(line, " ");
    if (fields & FIELD_EVENT) add_text(line, event ? event->name : "[unknown]"), add_string(line, ": ");
    if (fields & FIELD_TRACE) add_text(line, present(perfev_report_trace_text(report, sample)));
    if (fields & FIELD_ADDR) add_number(line, sample->addr, 16, ADDRESS_COLUMNS, ' ');
    if (fields & FIELD_WEIGHT) add_number(line, sample->weight, 10, ADDRESS_COLUMNS, ' ');
    if (fields & FIELD_PHYS_ADDR) add_number(line, sample->phys_addr, 16, ADDRESS_COLUMNS, ' ');
    if (fields & FIELD_IP) add_stack(self, report, sample, fields, is_chain);
    if (fields & FIELD_BRSTACK) add_branches(line, sample);
}

// The caller frees it. Names from the measured program are still as they came.
static char *describe(const perfev_record *record) {
    const perfev_switch *change = record->body;
    const perfev_task *task = record->body;
    const perfev_comm *comm = record->body;
    const perfev_mmap *map = record->body;
    switch (record->type) {
    case PERFEV_RECORD_SWITCH:
        return formatted("SWITCH %s %s", change->out ? "OUT" : "IN ",
                         change->preempted ? "preempt" : "       ");
    case PERFEV_RECORD_SWITCH_CPU_WIDE:
        return formatted("SWITCH_CPU_WIDE %s %s  %s pid/tid: %5d/%-5d", change->out ? "OUT" : "IN ",
                         change->preempted ? "preempt" : "       ", change->out ? "next" : "prev",
                         change->other_pid, change->other_tid);
    case PERFEV_RECORD_FORK:
    case PERFEV_RECORD_EXIT:
        return formatted("%s(%d:%d):(%d:%d)", record->type == PERFEV_RECORD_FORK ? "FORK" : "EXIT", task->pid,
                         task->tid, task->ppid, task->ptid);
    case PERFEV_RECORD_COMM:
        return formatted("COMM%s: %s:%d/%d", comm->exec ? " exec" : "", comm->name, comm->pid, comm->tid);
    case PERFEV_RECORD_LOST:
        return formatted("LOST lost %" PRIu64, ((const perfev_lost *)record->body)->lost);
    default:
        return formatted("MMAP%s %d/%d: [%#" PRIx64 "(%#" PRIx64 ") @ %#" PRIx64 " %02x:%02x %" PRIu64
                         " %" PRIu64 "]: %c%c%c%c %s",
                         record->type == PERFEV_RECORD_MMAP2 ? "2" : "", map->pid, map->tid, map->addr,
                         map->len, map->pgoff, map->major, map->minor, map->inode, map->inode_generation,
                         map->prot & PROT_READ ? 'r' : '-', map->prot & PROT_WRITE ? 'w' : '-',
                         map->prot & PROT_EXEC ? 'x' : '-', map->flags & MAP_SHARED ? 's' : 'p', map->path);
    }
}

static bool is_in_time(const perfev_report_opts *opts, const perfev_record *record) {
    return record->time >= opts->begin_ns && (!opts->end_ns || record->time <= opts->end_ns);
}

void show_record(replay *source, const perfev_record *record) {
    script *self = source->context;
    self->line.len = 0;
    if (record->type == PERFEV_RECORD_SAMPLE) {
        const perfev_event *event = record->event == PERFEV_NO_EVENT
                                        ? NULL
                                        : event_at(perfev_get_events(source->monitor), record->event);
        add_sample(self, source->report, event, record);
    } else if (record->type < 64 && self->shown_records >> record->type & 1 && record->body &&
               is_in_time(&source->opts, record)) {
        char *text = describe(record);
        add_start(self, source->report, record, self->fields[KIND_SOFTWARE], true);
        add_string(&self->line, "PERF_RECORD_");
        add_text(&self->line, text);
        free(text);
    } else {
        return;
    }
    add_string(&self->line, "\n");
    fwrite(self->line.bytes, 1, self->line.len, stdout);
}
