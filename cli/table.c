// A report's rows, as a table or as JSON.
#include "replay.h"
#include <ctype.h>

enum { MAX_COLUMNS = 32, WIDEST_COLUMN = 48 };

// The first value of each row is its event, which is not a column.
typedef struct {
    const char *names[MAX_COLUMNS];
    int widths[MAX_COLUMNS];
    uint32_t count;
} columns;

char *table_keys(const char *keys) {
    return formatted("event,%s", keys);
}

// The next row that is large enough, from *rank on; NULL past the last.
static const perfev_row *next_row(perfev_report *report, size_t *rank, const table_format *format) {
    int count = perfev_report_count(report);
    if (count < 0) exit(library_error(NULL));
    for (; (int)*rank < count; ++*rank) {
        const perfev_row *row = present(perfev_report_row(report, *rank));
        if (row->total_share >= format->least_share || row->baseline_share > format->least_share) return row;
    }
    return NULL;
}

static void put_cells(const columns *layout, const char *const *cells) {
    for (uint32_t i = 1; i < layout->count; i++) {
        fputs("  ", stdout);
        int spare = layout->widths[i] - put_text(stdout, cells[i]);
        if (i + 1 < layout->count && spare > 0) printf("%*s", spare, "");
    }
    putchar('\n');
}

static void put_figures(const perfev_row *row, const table_format *format) {
    if (format->has_baseline) {
        printf("%9.2f%% %+8.2f%%", 100 * row->baseline_share, 100 * (row->total_share - row->baseline_share));
        return;
    }
    if (format->has_children) printf("%9.2f%% ", 100 * row->total_share);
    printf("%7.2f%% %10" PRIu64, 100 * row->share, row->samples);
}

static void put_lines(perfev_report *report, columns *layout, const table_format *format) {
    const perfev_row *row;
    for (size_t rank = 0; (row = next_row(report, &rank, format)); rank++)
        for (uint32_t i = 1; i < layout->count; i++) {
            int width = put_text(NULL, row->values[i]);
            if (width > layout->widths[i]) layout->widths[i] = width < WIDEST_COLUMN ? width : WIDEST_COLUMN;
        }
    const perfev_row *last = NULL;
    for (size_t rank = 0; (row = next_row(report, &rank, format)); rank++, last = row) {
        if (!last || last->event != row->event) {
            fputs(last ? "\n# Event: " : "# Event: ", stdout);
            put_text(stdout, row->values[0]);
            fputs(format->has_baseline   ? "\n# Baseline     Delta"
                  : format->has_children ? "\n# Children     Self    Samples"
                                         : "\n#  Share    Samples",
                  stdout);
            put_cells(layout, layout->names);
        }
        put_figures(row, format);
        put_cells(layout, row->values);
        if (format->tree) put_tree(report, rank, row, format);
    }
    if (!last) puts("# No samples");
}

static bool is_repeated(const columns *layout, uint32_t column) {
    for (uint32_t i = 0; i < column; i++)
        if (!strcmp(layout->names[i], layout->names[column])) return true;
    return false;
}

static void put_objects(perfev_report *report, const columns *layout, const table_format *format) {
    const perfev_row *row;
    for (size_t rank = 0; (row = next_row(report, &rank, format)); rank++) {
        printf("{\"share\":%.6f,\"samples\":%" PRIu64 ",\"period\":%" PRIu64 ",\"weight\":%" PRIu64,
               row->share, row->samples, row->period, row->weight);
        if (format->has_children)
            printf(",\"total_share\":%.6f,\"total_samples\":%" PRIu64 ",\"total_period\":%" PRIu64,
                   row->total_share, row->total_samples, row->total_period);
        if (format->has_baseline)
            printf(",\"baseline_share\":%.6f,\"delta\":%.6f", row->baseline_share,
                   row->total_share - row->baseline_share);
        for (uint32_t i = 0; i < layout->count; i++)
            if (!is_repeated(layout, i)) put_json_member(stdout, layout->names[i], row->values[i]);
        if (format->tree) put_tree(report, rank, row, format);
        puts("}");
    }
}

void put_table(perfev_report *report, const char *all_keys, const table_format *format) {
    char *keys = formatted("%s", all_keys);
    columns layout = {0};
    for (char *at = keys; *at; at++) *at = (char)tolower((unsigned char)*at);
    for (char *key = strtok(keys, LIST_SEPARATORS); key && layout.count < MAX_COLUMNS;
         key = strtok(NULL, LIST_SEPARATORS)) {
        layout.widths[layout.count] = (int)strlen(key);
        layout.names[layout.count++] = key;
    }
    format->json ? put_objects(report, &layout, format) : put_lines(report, &layout, format);
    free(keys);
}

int report_table(replay *self, const char *keys, const table_format *format) {
    char *all_keys = table_keys(keys);
    int status = replay_run(self, all_keys);
    if (self->report) put_table(self->report, all_keys, format);
    free(all_keys);
    return status;
}
