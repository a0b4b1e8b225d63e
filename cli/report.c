// perfev report: totals of a recording's samples, as a table, a tree or a file for another tool.
#include "replay.h"
#include <ctype.h>
#include <fcntl.h>
#include <sys/stat.h>
#include <unistd.h>

// The options for exports are in the order of PERFEV_FORMAT_*.
enum { LAST_FORMAT = PERFEV_FORMAT_FIREFOX };
enum {
    OPT_FOLDED = OPT_FIRST_OWN,
    OPT_FLAME,
    OPT_PPROF,
    OPT_FIREFOX,
    OPT_CHILDREN,
    OPT_NO_CHILDREN,
    OPT_LIMIT
};

static const option_spec OPTIONS[] = {
    {'s', "sort", "KEYS",
     "total by these (default: comm,dso,sym): comm, pid, tid, cpu, event, sym,\ndso, srcline, stack, "
     "local_weight, mem, "
     "symbol_daddr, dso_daddr, snoop,\ntlb, locked, blocked, phys_daddr, data_page_size"},
    {OPT_CHILDREN, "children", NULL, "give each caller the samples of its callees too, and draw them"},
    {OPT_NO_CHILDREN, "no-children", NULL, "do not, which is the default"},
    {'g', "call-graph", "[HOW]",
     "draw each row's tree: caller starts at the outermost, callee at the\ninnermost, and none draws none. A "
     "number is the "
     "least percentage (0.5)"},
    {'G', "inverted", NULL, "the same as -g caller"},
    {OPT_LIMIT, "percent-limit", "N", "leave out the rows below this percentage"},
    {'j', "json", NULL, "one object a line"},
    {OPT_FOLDED, "folded", NULL, "one line for each stack, with the sum of its periods"},
    {OPT_FLAME, "flame", "FILE", "draw a flame graph, as SVG for a browser"},
    {OPT_PPROF, "pprof", "FILE", "write pprof's format, for Pyroscope, Parca and `go tool pprof`"},
    {OPT_FIREFOX, "firefox", "FILE", "write the Firefox Profiler's format"},
    // The table always has the number of samples, and each event apart.
    {'n', "show-nr-samples", NULL, NULL},
    {OPT_NO_EFFECT, "no-group", NULL, NULL},
    {0},
};

static const usage USAGE = {
    "usage: perfev report [OPTIONS]\n\nTotals a recording's samples, event by event.",
    "A recording that is cut off is reported as far as it goes, and the exit status is then 1.",
    false,
    {OPTIONS, INPUT_OPTIONS, REPLAY_OPTIONS},
};

// perf's list, as in "graph,0.5,caller". Its other kinds of output are refused.
static void parse_call_graph(table_format *format, char *list, bool *is_refused) {
    for (char *word = list ? strtok(list, LIST_SEPARATORS) : NULL; word;
         word = strtok(NULL, LIST_SEPARATORS)) {
        if (!strcasecmp(word, "caller") || !strcasecmp(word, "callee")) {
            format->tree = tolower(word[5]) == 'r' ? TREE_CALLER : TREE_CALLEE;
        } else if (!strcasecmp(word, "none")) {
            *is_refused = true;
        } else if (isdigit((unsigned char)*word) || *word == '.') {
            format->least_branch = parse_percent("-g", word);
        } else if (strcasecmp(word, "graph") && strcasecmp(word, "function") && strcasecmp(word, "percent")) {
            usage_error(
                "-g takes graph, caller, callee, none and a percentage; for folded stacks give --folded",
                word);
        }
    }
}

static bool is_same_file(const char *a, const char *b) {
    struct stat first, second;
    return !stat(a, &first) && !stat(b, &second) && first.st_dev == second.st_dev &&
           first.st_ino == second.st_ino;
}

static int write_export(const replay *self, uint32_t format, const char *path) {
    bool is_named = strcmp(path, "-") != 0;
    fflush(stdout);
    int fd = is_named ? open(path, O_WRONLY | O_CREAT | O_TRUNC | O_CLOEXEC, 0666) : STDOUT_FILENO;
    if (fd < 0) return system_error("create", path);
    int status = perfev_report_write(self->report, format, fd) < 0 ? library_error(NULL) : 0;
    return is_named && close(fd) && !status ? system_error("write", path) : status;
}

// paths has one entry for each PERFEV_FORMAT_*, which is NULL if it is not wanted.
static int export_all(replay *self, const char *const *paths) {
    for (uint32_t format = PERFEV_FORMAT_FOLDED; format <= LAST_FORMAT; format++)
        if (paths[format] && strcmp(paths[format], "-") && is_same_file(paths[format], self->path))
            usage_error("that is the recording itself", paths[format]);
    self->opts.flags |= PERFEV_REPORT_STACKS | (paths[PERFEV_FORMAT_FIREFOX] ? PERFEV_REPORT_TIMELINE : 0);
    int status = replay_run(self, NULL);
    for (uint32_t format = PERFEV_FORMAT_FOLDED; self->report && format <= LAST_FORMAT; format++)
        if (paths[format] && write_export(self, format, paths[format])) status = EXIT_FAILURE;
    return status;
}

int report_main(int argc, char **argv) {
    replay self = {0};
    table_format format = {.least_branch = 0.005};
    const char *keys = NULL, *exports[LAST_FORMAT + 1] = {0};
    bool exports_any = false, wants_tree = false, refuses_tree = false;
    for (int option; (option = next_option(argc, argv, &USAGE)) != -1;) {
        switch (option) {
        case 's': keys = optarg; break;
        case OPT_CHILDREN:
        case OPT_NO_CHILDREN: format.has_children = option == OPT_CHILDREN; break;
        case 'g':
            if (!optarg && optind < argc && *argv[optind] != '-') optarg = argv[optind++];
            wants_tree = true, refuses_tree = false;
            parse_call_graph(&format, optarg, &refuses_tree);
            break;
        case 'G': wants_tree = true, format.tree = TREE_CALLER; break;
        case OPT_LIMIT:
            format.least_branch = format.least_share = parse_percent("--percent-limit", optarg);
            break;
        case 'j': format.json = true; break;
        case OPT_FOLDED ... OPT_FOLDED + LAST_FORMAT - PERFEV_FORMAT_FOLDED:
            exports[PERFEV_FORMAT_FOLDED + option - OPT_FOLDED] = option == OPT_FOLDED ? "-" : optarg;
            exports_any = true;
            break;
        default: replay_option(&self, option);
        }
    }
    if (optind < argc) usage_error("give the recording with -i", argv[optind]);
    if (exports_any && (format.json || keys || wants_tree || format.has_children || format.least_share))
        usage_error("--folded, --flame, --pprof and --firefox exclude the options of the table", NULL);
    if (format.json && self.shows_header) usage_error("--header excludes --json", NULL);
    if (!format.tree && (wants_tree || (format.has_children && !format.json)))
        format.tree = format.has_children ? TREE_CALLER : TREE_CALLEE;
    if (refuses_tree) format.tree = TREE_NONE;
    self.opts.flags |=
        (format.has_children ? PERFEV_REPORT_CHILDREN : 0) | (format.tree ? PERFEV_REPORT_STACKS : 0);
    int status = replay_open(&self);
    if (!status)
        status = exports_any ? export_all(&self, exports)
                             : report_table(&self, keys ? keys : "comm,dso,sym", &format);
    replay_free(&self);
    return status;
}
