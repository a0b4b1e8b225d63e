// perfev diff: how the shares of a recording differ from those of an earlier one.
#include "replay.h"

enum { OPT_CHILDREN = OPT_FIRST_OWN, OPT_LIMIT };

static const option_spec OPTIONS[] = {
    {'s', "sort", "KEYS", "total by these, as in `perfev report` (default: dso,sym)"},
    {OPT_CHILDREN, "children", NULL, "give each caller the samples of its callees too"},
    {OPT_LIMIT, "percent-limit", "N", "leave out the rows that are below this percentage in both"},
    {'j', "json", NULL, "one object a line"},
    // In perf diff, -C names threads, and -c is something else again.
    {'C', NULL, "NAMES", NULL},
    {'c', NULL, "HOW", NULL},
    {0},
};

static const usage USAGE = {
    "usage: perfev diff [OPTIONS] [[BASELINE] RECORDING]\n\n"
    "Shows each row's share in the baseline (default: perf.data.old), and by how many points it differs in "
    "the\n"
    "recording (default: perf.data). The largest changes come first. Events are paired by name.",
    NULL,
    false,
    {OPTIONS, REPLAY_OPTIONS},
};

static int read_whole(replay *self, const char *keys) {
    int status = replay_open(self);
    return status ? status : replay_run(self, keys);
}

int diff_main(int argc, char **argv) {
    replay self = {0};
    table_format format = {.has_baseline = true};
    const char *keys = "dso,sym";
    for (int option; (option = next_option(argc, argv, &USAGE)) != -1;) {
        if (option == 'c' && was_a_letter(argv))
            usage_error("diff computes only deltas, so it has no such option", "-c");
        if (option == 'C' && was_a_letter(argv)) option = 'c';
        if (option == 's') keys = optarg;
        if (option == OPT_CHILDREN) self.opts.flags |= PERFEV_REPORT_CHILDREN;
        if (option == OPT_LIMIT) format.least_share = parse_percent("--percent-limit", optarg);
        format.json |= option == 'j';
        replay_option(&self, option);
    }
    if (argc - optind > 2) usage_error("give two recordings at most", argv[optind + 2]);
    replay baseline = self;
    baseline.path = argc - optind == 2 ? argv[optind] : "perf.data.old";
    self.path = optind < argc ? argv[argc - 1] : "perf.data";
    char *all_keys = table_keys(keys);
    int status = read_whole(&baseline, all_keys);
    if (!status) status = read_whole(&self, all_keys);
    if (!status && perfev_report_compare(self.report, baseline.report) < 0) status = library_error(NULL);
    if (!status) put_table(self.report, all_keys, &format);
    free(all_keys);
    replay_close(&baseline);
    replay_free(&self);
    return status;
}
