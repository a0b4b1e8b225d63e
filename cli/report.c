// perfev report: totals of a recording's samples.
#include "cli.h"
#include <ctype.h>

static const char HELP[] =
    "usage: perfev report [OPTIONS]\n\n"
    "Totals a recording's samples, event by event.\n\n" REPLAY_HELP
    "  -s, --sort KEYS       total by these (default: comm,dso,sym): comm, pid, tid, cpu, event, sym, dso, "
    "stack,\n"
    "                        local_weight, mem, symbol_daddr, dso_daddr, snoop, tlb, locked, blocked, "
    "phys_daddr,\n"
    "                        data_page_size\n"
    "      --folded          one line for each call chain, with its samples, for flame graphs\n"
    "  -j, --json            one object a line\n\n"
    "A recording that is cut off is reported as far as it goes, and the exit status is then 1.\n";

enum { MAX_COLUMNS = 32, WIDEST_COLUMN = 48, OPT_FOLDED = OPT_FIRST_OWN };

// The first value of each row is its event, which is not a column.
typedef struct {
    char *names[MAX_COLUMNS];
    int widths[MAX_COLUMNS];
    uint32_t count;
} columns;

// NULL past the last.
static const perfev_row *ranked_row(perfev_report *report, size_t rank) {
    return (int)rank < perfev_report_count(report) ? present(perfev_report_row(report, rank)) : NULL;
}

static void put_cells(const columns *layout, const char *const *cells) {
    for (uint32_t i = 1; i < layout->count; i++) {
        fputs("  ", stdout);
        int spare = layout->widths[i] - put_text(stdout, cells[i]);
        if (i + 1 < layout->count && spare > 0) printf("%*s", spare, "");
    }
    putchar('\n');
}

static void put_table(perfev_report *report, columns *layout) {
    const perfev_row *row;
    for (size_t rank = 0; (row = ranked_row(report, rank)); rank++)
        for (uint32_t i = 1; i < layout->count; i++) {
            int width = put_text(NULL, row->values[i]);
            if (width > layout->widths[i]) layout->widths[i] = width < WIDEST_COLUMN ? width : WIDEST_COLUMN;
        }
    const char *event = NULL;
    for (size_t rank = 0; (row = ranked_row(report, rank)); rank++) {
        if (!event || strcmp(event, row->values[0])) {
            fputs(event ? "\n# Event: " : "# Event: ", stdout);
            put_text(stdout, event = row->values[0]);
            fputs("\n#  Share    Samples", stdout);
            put_cells(layout, (const char *const *)layout->names);
        }
        printf("%7.2f%% %10" PRIu64, 100 * row->share, row->samples);
        put_cells(layout, row->values);
    }
    if (!event) puts("# No samples");
}

static void put_objects(perfev_report *report, const columns *layout) {
    const perfev_row *row;
    for (size_t rank = 0; (row = ranked_row(report, rank)); rank++) {
        printf("{\"share\":%.6f,\"samples\":%" PRIu64 ",\"period\":%" PRIu64 ",\"weight\":%" PRIu64,
               row->share, row->samples, row->period, row->weight);
        for (uint32_t i = 0; i < layout->count; i++)
            if (i == 0 || strcmp(layout->names[i], "event"))
                put_json_member(stdout, layout->names[i], row->values[i]);
        puts("}");
    }
}

static void warn_of_loss(perfev_monitor *monitor) {
    perfev_stats stats = {.size = sizeof stats};
    perfev_get_stats(monitor, &stats);
    uint64_t lost = stats.lost_kernel + stats.lost_hardware;
    if (lost) fprintf(stderr, "perfev: %" PRIu64 " records were lost while this was recorded\n", lost);
}

int report_table(replay *self, const char *keys, bool json) {
    char *all_keys = appended(appended(NULL, "event"), keys);
    int status = replay_run(self, all_keys);
    columns layout = {0};
    for (char *at = all_keys; *at; at++) *at = (char)tolower((unsigned char)*at);
    for (char *key = strtok(all_keys, ", \t\r\n"); key && layout.count < MAX_COLUMNS;
         key = strtok(NULL, ", \t\r\n")) {
        layout.widths[layout.count] = (int)strlen(key);
        layout.names[layout.count++] = key;
    }
    if (self->report) json ? put_objects(self->report, &layout) : put_table(self->report, &layout);
    warn_of_loss(self->monitor);
    free(all_keys);
    return status;
}

static int fold(replay *self) {
    int status = replay_run(self, "event,comm,stack");
    const perfev_row *row, *first = ranked_row(self->report, 0);
    bool has_several_events = false;
    for (size_t rank = 0; (row = ranked_row(self->report, rank)); rank++)
        has_several_events |= strcmp(row->values[0], first->values[0]) != 0;
    for (size_t rank = 0; (row = ranked_row(self->report, rank)); rank++) {
        // Each event gets a root of its own, as their samples do not add up.
        for (int i = !has_several_events; i < 2; i++) {
            char *root = appended(NULL, row->values[i]);
            for (char *at = root; (at = strchr(at, ';'));) *at = ':';
            put_text(stdout, root);
            putchar(';');
            free(root);
        }
        put_text(stdout, row->values[2]);
        printf(" %" PRIu64 "\n", row->samples);
    }
    warn_of_loss(self->monitor);
    return status;
}

int report_main(int argc, char **argv) {
    static const struct option OPTIONS[] = {
        {"sort", required_argument, NULL, 's'},
        {"folded", no_argument, NULL, OPT_FOLDED},
        {"json", no_argument, NULL, 'j'},
        REPLAY_OPTIONS,
        {0},
    };
    replay self = {0};
    const char *keys = NULL;
    bool folded = false, json = false;
    for (int option; (option = next_option(argc, argv, "s:j" REPLAY_LETTERS, OPTIONS, HELP)) != -1;) {
        if (option == 's') keys = optarg;
        folded |= option == OPT_FOLDED;
        json |= option == 'j';
        replay_option(&self, option);
    }
    if (optind < argc) usage_error("give the recording with -i", argv[optind]);
    if (folded && (json || keys)) usage_error("--folded excludes --json and --sort", NULL);
    int status = replay_open(&self);
    if (!status) status = folded ? fold(&self) : report_table(&self, keys ? keys : "comm,dso,sym", json);
    replay_close(&self);
    return status;
}
