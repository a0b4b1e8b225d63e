// perfev script: its options.
#include "script.h"
#include <unistd.h>

enum { OPT_NS = OPT_FIRST_OWN, OPT_MAX_STACK, OPT_SWITCHES, OPT_TASKS, OPT_MMAPS, OPT_LOST };

static const option_spec OPTIONS[] = {
    {'F', "fields", "FIELDS",
     "print these; +FIELD adds one and -FIELD drops one: comm, pid, tid, cpu,\ntime, period, event, trace, "
     "addr, weight, "
     "phys_addr, ip, sym, symoff, dso,\nsrcline, brstack, stackend. After hw:, sw: or trace:, for those "
     "events only"},
    {'G', "hide-call-graph", NULL, "print only each sample's own address"},
    {OPT_MAX_STACK, "max-stack", "N", "print at most N frames"},
    {OPT_NS, "ns", NULL, "print times in nanoseconds"},
    {OPT_SWITCHES, "show-switch-events", NULL, "also print context switches"},
    {OPT_TASKS, "show-task-events", NULL, "also print forks, exits and new names"},
    {OPT_MMAPS, "show-mmap-events", NULL, "also print new mappings"},
    {OPT_LOST, "show-lost-events", NULL, "also print losses"},
    {0},
};

static const usage USAGE = {
    "usage: perfev script [OPTIONS]\n\n"
    "Prints each sample in time order, in the shape that `perf script` has: name, thread, CPU, time, "
    "period,\n"
    "event, a tracepoint's text, and the address or the stack with symbols.",
    NULL,
    false,
    {OPTIONS, INPUT_OPTIONS, REPLAY_OPTIONS},
};

static uint32_t field_named(const char *name) {
    static const char *const NAMES[] = {"comm",  "pid",    "tid",  "cpu",     "time",      "period",
                                        "event", "trace",  "addr", "weight",  "phys_addr", "ip",
                                        "sym",   "symoff", "dso",  "srcline", "brstack",   "stackend"};
    for (size_t i = 0; i < LENGTH(NAMES); i++)
        if (!strcasecmp(name, NAMES[i])) return 1u << i;
    usage_error("-F has no such field", name);
}

static void parse_fields(script *self, char *list) {
    static const char *const KINDS[N_KINDS] = {"hw", "sw", "trace"};
    const char *kind_name = strchr(list, ':') ? trimmed(strsep(&list, ":")) : NULL;
    uint32_t chosen = 0, added = 0, dropped = 0;
    for (char *word = strtok(list, LIST_SEPARATORS); word; word = strtok(NULL, LIST_SEPARATORS))
        *(*word == '+'   ? &added
          : *word == '-' ? &dropped
                         : &chosen) |= field_named(word + (*word == '+' || *word == '-'));
    if (!chosen == !(added | dropped))
        usage_error("-F takes either plain fields, or fields after + and -", NULL);
    bool is_known = false;
    for (event_kind kind = 0; kind < N_KINDS; kind++) {
        if (kind_name && strcasecmp(kind_name, KINDS[kind])) continue;
        self->fields[kind] = chosen ? chosen : (self->fields[kind] | added) & ~dropped;
        self->named[kind] |= chosen | added;
        is_known = true;
    }
    if (!is_known) usage_error("-F knows the kinds hw, sw and trace", kind_name);
}

static void warn_of_short_stacks(const script *self) {
    uint64_t all = 0, cut = self->ends[PERFEV_STACK_SHORT];
    for (size_t i = 0; i < LENGTH(self->ends); i++) all += self->ends[i];
    if (cut)
        fprintf(stderr,
                "perfev: %" PRIu64 " of %" PRIu64 " stacks end where their copy does\n"
                "  hint: record more of each, as with --call-graph dwarf,32K\n",
                cut, all);
}

int script_main(int argc, char **argv) {
    enum {
        ALWAYS = FIELD_COMM | FIELD_TID | FIELD_CPU | FIELD_TIME | FIELD_EVENT | FIELD_IP | FIELD_SYM |
                 FIELD_SYMOFF | FIELD_DSO
    };
    script self = {.fields = {ALWAYS | FIELD_PERIOD, ALWAYS | FIELD_PERIOD, ALWAYS | FIELD_TRACE},
                   .max_frames = INT32_MAX};
    static char output_buffer[1 << 16];
    if (!isatty(STDOUT_FILENO)) setvbuf(stdout, output_buffer, _IOFBF, sizeof output_buffer);
    replay source = {.show = show_record, .context = &self};
    for (int option; (option = next_option(argc, argv, &USAGE)) != -1;) {
        switch (option) {
        case 'F': parse_fields(&self, optarg); break;
        case 'G': self.hides_chains = true; break;
        case OPT_MAX_STACK:
            self.max_frames = (int)parse_number("--max-stack", optarg, INT32_MAX, false);
            break;
        case OPT_NS: self.in_ns = true; break;
        case OPT_SWITCHES:
            self.shown_records |= 1 << PERFEV_RECORD_SWITCH | 1 << PERFEV_RECORD_SWITCH_CPU_WIDE;
            break;
        case OPT_TASKS:
            self.shown_records |= 1 << PERFEV_RECORD_COMM | 1 << PERFEV_RECORD_FORK | 1 << PERFEV_RECORD_EXIT;
            break;
        case OPT_MMAPS: self.shown_records |= 1 << PERFEV_RECORD_MMAP | 1 << PERFEV_RECORD_MMAP2; break;
        case OPT_LOST: self.shown_records |= 1 << PERFEV_RECORD_LOST; break;
        default: replay_option(&source, option);
        }
    }
    if (optind < argc) usage_error("give the recording with -i", argv[optind]);
    for (event_kind kind = 0; kind < N_KINDS; kind++)
        if (self.fields[kind] & FIELD_SRCLINE) source.opts.flags |= PERFEV_REPORT_LINES;
    int status = replay_open(&source);
    if (!status) status = replay_run(&source, NULL);
    warn_of_short_stacks(&self);
    replay_free(&source);
    free(self.line.bytes);
    return status;
}
