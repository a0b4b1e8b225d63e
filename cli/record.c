// perfev record: its options.
#include "record.h"
#include <ctype.h>
#include <unistd.h>

enum {
    OPT_CALL_GRAPH = OPT_FIRST_SHARED,
    OPT_UNWIND,
    OPT_PHYS_DATA,
    OPT_PAGE_SIZE,
    OPT_SWITCH_EVENTS,
    OPT_OFF_CPU,
    OPT_SWITCH_OUTPUT,
    OPT_MAX_FILES,
    OPT_STAMP,
    OPT_OVERWRITE,
    OPT_NO_BPF
};
enum { MAX_RING_BYTES = 1 << 30 };

const option_spec RECORD_OPTIONS[] = {
    {'F', "freq", "HZ", "samples a second, or max (default: 4000)"},
    {'c', "count", "N", "one sample in N occurrences"},
    {'g', NULL, NULL, "record call chains, by frame pointers"},
    {OPT_CALL_GRAPH, "call-graph", "HOW", "fp[,DEPTH], dwarf[,BYTES] or lbr"},
    {OPT_UNWIND, "unwind", NULL, "as --call-graph dwarf, but unwind at once and store only the chains"},
    {'d', "data", NULL, "record data addresses and mappings"},
    {OPT_PHYS_DATA, "phys-data", NULL, "record physical addresses"},
    {OPT_PAGE_SIZE, "data-page-size", NULL, "record the size of the data's page"},
    {'W', "weight", NULL, "record each sample's weight"},
    {'R', "raw-samples", NULL, "record raw payloads, as for any tracepoint"},
    {'b', "branch-any", NULL, "record the last taken branches"},
    {'j', "branch-filter", "KINDS", "only those of any_call, any_ret, ind_call, cond, ind_jmp, call, u or k"},
    {OPT_SWITCH_EVENTS, "switch-events", NULL, "record context switches"},
    {OPT_OFF_CPU, "off-cpu", NULL, "also record how long threads are off the CPU, by stack"},
    {'m', "mmap-pages", "N", "each ring's size in pages, or in bytes with K, M or G"},
    {'k', "clockid", "CLOCK", "monotonic, monotonic_raw, realtime, boottime, tai or perf"},
    {'o', "output", "FILE",
     "where to write; - is standard output (default: perf.data).\nAn old one becomes FILE.old"},
    {'z', "compression-level", "[N]", "compress with zstd; there is only level 1"},
    {OPT_SWITCH_OUTPUT, "switch-output", "[WHEN]",
     "start a new file at SIGUSR2, and at a size (100M) or an age (30s, 5m, 1h)"},
    {OPT_MAX_FILES, "switch-max-files", "N", "keep only the last N of those files"},
    {OPT_STAMP, "timestamp-filename", NULL, "put the time into the file's name"},
    {OPT_OVERWRITE, "overwrite", NULL,
     "keep only the newest samples, and write them at SIGUSR2 and at the end"},
    {'N', "no-buildid-cache", NULL, "keep no copies of the mapped files in $PERF_BUILDID_DIR or ~/.debug"},
    {'B', "no-buildid", NULL, "do not read the mapped files at all"},
    {OPT_NO_BPF, "no-bpf-event", NULL, "do not record the names of BPF programs"},
    {'q', "quiet", NULL, "print only errors"},
    // Every sample has these anyway.
    {'T', "timestamp", NULL, NULL},
    {'P', "period", NULL, NULL},
    {OPT_NO_EFFECT, "sample-cpu", NULL, NULL},
    {OPT_NO_EFFECT, "sample-identifier", NULL, NULL},
    {0},
};

static const usage USAGE = {
    "usage: perfev record [OPTIONS] [--] [COMMAND...]\n\n"
    "Samples until the command or the targets end, or Ctrl-C. The default event is cycles, or else a clock.",
    "The exit status is the command's.",
    true,
    {TARGET_OPTIONS, RECORD_OPTIONS, TABLE_OPTIONS},
};

static void sample_stacks(perfev_opts *opts) {
    opts->sample |= PERFEV_SAMPLE_CALLCHAIN | PERFEV_SAMPLE_REGS_USER | PERFEV_SAMPLE_STACK_USER;
    // perf looks for unwind tables in mappings that are not executable, and would show the kernel's chain
    // too.
    opts->flags |= PERFEV_DATA_MAPS | PERFEV_KERNEL_CHAINS;
}

static void parse_call_graph(perfev_opts *opts, char *how) {
    enum { USER_CALL_STACK_WITHOUT_FLAGS_OR_CYCLES = 1 << 0 | 1 << 11 | 1 << 14 | 1 << 15 };
    char *size = strchr(how, ',');
    if (size) *size++ = 0;
    how = trimmed(how);
    opts->sample |= PERFEV_SAMPLE_CALLCHAIN;
    if (!strcasecmp(how, "dwarf")) {
        sample_stacks(opts);
        if (size) opts->stack_bytes = (uint32_t)parse_number("the stack size", size, 65528, true);
    } else if (!strcasecmp(how, "fp")) {
        if (size) opts->max_frames = (uint32_t)parse_number("the depth", size, UINT16_MAX, false);
    } else if (!strcasecmp(how, "lbr") && !size) {
        opts->branch = USER_CALL_STACK_WITHOUT_FLAGS_OR_CYCLES;
        opts->flags |= PERFEV_KERNEL_CHAINS;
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

// By the bits of PERF_SAMPLE_BRANCH_*.
static uint64_t parse_branch_filter(char *list) {
    static const char *const KINDS[] = {
        "u",     "k",    "hv",    "any",     "any_call", "any_ret",  "ind_call",  "abort_tx", "in_tx",
        "no_tx", "cond", "stack", "ind_jmp", "call",     "no_flags", "no_cycles", "save_type"};
    enum { MODES = 7, ANY = 8 };
    uint64_t bits = 0;
    for (char *word = strtok(list, LIST_SEPARATORS); word; word = strtok(NULL, LIST_SEPARATORS)) {
        size_t bit = 0;
        while (bit < LENGTH(KINDS) && strcasecmp(word, KINDS[bit])) bit++;
        if (bit == LENGTH(KINDS)) usage_error("-j knows no such kind of branch", word);
        bits |= 1ull << bit;
    }
    return bits & ~(uint64_t)MODES ? bits : bits | ANY;
}

// As in perf, the unit's letter case tells minutes from megabytes.
static void parse_switch_output(record_files *files, char *list) {
    static const char UNITS[] = "smhdBKMG";
    static const uint64_t FACTORS[] = {1, 60, 3600, 86400, 1, 1 << 10, 1 << 20, 1 << 30};
    for (char *word = list ? strtok(list, LIST_SEPARATORS) : NULL; word;
         word = strtok(NULL, LIST_SEPARATORS)) {
        if (!strcasecmp(word, "signal")) continue;
        char *last = word + strlen(word) - 1;
        const char *unit = strchr(UNITS, strchr("bkg", *last)   ? toupper(*last)
                                         : strchr("SHD", *last) ? tolower(*last)
                                                                : *last);
        if (!unit || !isdigit((unsigned char)last[last > word ? -1 : 0]))
            usage_error("--switch-output takes signal, a size in B, K, M or G, or a time in s, m, h or d",
                        word);
        *last = 0;
        uint64_t *limit = islower(*unit) ? &files->max_seconds : &files->max_bytes;
        *limit = parse_number("--switch-output", word, UINT32_MAX, false) * FACTORS[unit - UNITS];
    }
}

bool record_option(recording *self, int option) {
    perfev_opts *opts = &self->target.opts;
    switch (option) {
    case 'F': opts->freq = parse_freq(optarg); return true;
    case 'c': opts->period = parse_number("-c", optarg, INT64_MAX, false); return true;
    case 'g': opts->sample |= PERFEV_SAMPLE_CALLCHAIN; return true;
    case OPT_CALL_GRAPH: parse_call_graph(opts, optarg); return true;
    case OPT_UNWIND: sample_stacks(opts), self->writer_flags |= PERFEV_WRITER_UNWIND; return true;
    case 'd':
        opts->sample |= PERFEV_SAMPLE_ADDR | PERFEV_SAMPLE_DATA_SRC, opts->flags |= PERFEV_DATA_MAPS;
        return true;
    case OPT_PHYS_DATA: opts->sample |= PERFEV_SAMPLE_PHYS_ADDR; return true;
    case OPT_PAGE_SIZE: opts->sample |= PERFEV_SAMPLE_DATA_PAGE_SIZE; return true;
    case 'W': opts->sample |= PERFEV_SAMPLE_WEIGHT; return true;
    case 'R': opts->sample |= PERFEV_SAMPLE_RAW; return true;
    case 'b': opts->sample |= PERFEV_SAMPLE_BRANCH_STACK; return true;
    case 'j': opts->branch = parse_branch_filter(optarg); return true;
    case OPT_SWITCH_EVENTS: opts->flags |= PERFEV_SWITCHES; return true;
    case OPT_OFF_CPU: self->writer_flags |= PERFEV_WRITER_OFF_CPU; return true;
    case 'm': opts->ring_bytes = parse_ring_size(optarg); return true;
    case 'k': opts->clock = parse_clock(optarg); return true;
    case 'o': self->files.path = optarg; return true;
    case 'z':
        if (optarg && strcmp(trimmed(optarg), "1")) usage_error("-z has only level 1", optarg);
        self->writer_flags |= PERFEV_WRITER_COMPRESS;
        return true;
    case OPT_SWITCH_OUTPUT:
        parse_switch_output(&self->files, optarg);
        self->writer_flags |= PERFEV_WRITER_ROTATE, self->files.is_stamped = true;
        return true;
    case OPT_MAX_FILES:
        self->files.max_files = parse_number("--switch-max-files", optarg, INT32_MAX, false);
        return true;
    case OPT_STAMP: self->files.is_stamped = true; return true;
    case OPT_OVERWRITE: opts->flags |= PERFEV_OVERWRITE; return true;
    case 'N': self->uses_no_cache = true; return true;
    case 'B': self->writer_flags |= PERFEV_WRITER_NO_BUILD_IDS; return true;
    case OPT_NO_BPF: self->tracks_no_bpf = true; return true;
    case 'q': self->quiet = true; return true;
    case 'T':
    case 'P': opts->sample |= option == 'P' ? PERFEV_SAMPLE_PERIOD : 0; return true;
    default: return target_option(&self->target, option);
    }
}

int record_main(int argc, char **argv) {
    recording self = {0};
    for (int option; (option = next_option(argc, argv, &USAGE)) != -1;) record_option(&self, option);
    return record_run(&self, argv + optind);
}
