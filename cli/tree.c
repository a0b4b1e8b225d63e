// The callers or callees below a row, drawn as perf draws them.
#include "replay.h"

enum { MARGIN = 12, STEP = 11 };

// One tree that is being drawn.
typedef struct {
    const perfev_node *nodes;
    size_t count;
    // What each line starts with: a bar for each branch that has more to come.
    buffer indent;
} drawing;

static void put_name(const perfev_node *node) {
    *node->symbol ? put_text(stdout, node->symbol) : printf("0x%" PRIx64, node->file_offset);
    puts(node->flags & PERFEV_FRAME_INLINED ? " (inlined)" : "");
}

static void put_indent(const drawing *self) {
    printf("%*s%.*s", MARGIN, "", (int)self->indent.len, self->indent.bytes);
}

// The first node that is not below this one.
static size_t after(const drawing *self, size_t node) {
    size_t next = node + 1;
    while (next < self->count && self->nodes[next].depth > self->nodes[node].depth) next++;
    return next;
}

// Draws the siblings from first up to end. An only child that has all of its parent's samples goes on in its
// column.
static void put_branches(drawing *self, size_t first, size_t end, uint64_t parent_period) {
    while (first < end && after(self, first) == end && self->nodes[first].period == parent_period) {
        put_indent(self);
        put_name(&self->nodes[first++]);
    }
    for (size_t next; first < end; first = next) {
        next = after(self, first);
        put_indent(self), puts("|");
        put_indent(self), printf("%c--%.2f%%--", next < end ? '|' : ' ', 100 * self->nodes[first].share);
        put_name(&self->nodes[first]);
        add_bytes(&self->indent, next < end ? "|          " : "           ", STEP);
        put_branches(self, first + 1, next, self->nodes[first].period);
        self->indent.len -= STEP;
    }
}

static void put_drawn(const perfev_node *nodes, size_t count) {
    drawing self = {nodes, count, {0}};
    add_string(&self.indent, "");
    if (count && after(&self, 0) == count) {
        printf("%*s|\n%*s---", MARGIN, "", MARGIN, "");
        put_name(nodes);
        add_string(&self.indent, "   ");
        put_branches(&self, 1, count, nodes->period);
    } else {
        put_branches(&self, 0, count, UINT64_MAX);
    }
    free(self.indent.bytes);
}

static void put_members(const char *key, const perfev_node *nodes, size_t count) {
    printf(",\"%s\":[", key);
    for (const perfev_node *node = nodes; node < nodes + count; node++) {
        printf("%s{\"depth\":%u,\"share\":%.6f,\"samples\":%" PRIu64 ",\"period\":%" PRIu64,
               node == nodes ? "" : ",", node->depth, node->share, node->samples, node->period);
        put_json_member(stdout, "sym", node->symbol);
        put_json_member(stdout, "dso", node->file);
        putchar('}');
    }
    putchar(']');
}

void put_tree(perfev_report *report, size_t rank, const perfev_row *row, const table_format *format) {
    // Without --children a row has only its own samples, so there is nothing below it.
    uint32_t direction = format->tree == TREE_CALLEE                                 ? PERFEV_TREE_CALLERS
                         : format->has_children && row->total_samples > row->samples ? PERFEV_TREE_CALLEES
                                                                                     : PERFEV_TREE_FROM_ROOTS;
    const perfev_node *nodes = NULL;
    int count = row->total_share < format->least_branch
                    ? 0
                    : perfev_report_tree(report, rank, direction, format->least_branch, &nodes);
    if (count < 0) exit(library_error(NULL));
    if (format->json) {
        put_members(direction == PERFEV_TREE_CALLERS   ? "callers"
                    : direction == PERFEV_TREE_CALLEES ? "callees"
                                                       : "from_roots",
                    nodes, count);
    } else if (count) {
        put_drawn(nodes, count);
        putchar('\n');
    }
}
