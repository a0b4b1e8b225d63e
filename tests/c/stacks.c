// Unwinding and naming this program's own stacks, and writers that change or split a recording.
#include "check.h"

#define FUNCTION __attribute__((noinline, used))
// Keeps the call before it from becoming a jump.
#define NO_TAIL_CALL() __asm__ volatile("" ::: "memory")

static volatile char *target_pages;
static size_t next_page;

FUNCTION void stack_leaf(void) {
    target_pages[next_page++ * page_bytes()] = 1;
}

FUNCTION void stack_left(void) {
    stack_leaf();
    NO_TAIL_CALL();
}

FUNCTION void stack_right(void) {
    for (volatile int i = 0; i < 3; i++) stack_leaf();
    NO_TAIL_CALL();
}

// Causes one fault through stack_left and three through stack_right, each this many times.
FUNCTION void stack_root(int rounds) {
    target_pages = fresh_pages(4 * rounds);
    next_page = 0;
    for (volatile int i = 0; i < rounds; i++) stack_left(), stack_right();
    NO_TAIL_CALL();
}

static perfev_monitor *sample_stacks(uint64_t flags) {
    need_no_sanitizer();
#if defined(__riscv)
    skip("unwinding", "RISC-V's stacks are not unwound");
#endif
    return OPEN("faults/period=1/u", .flags = PERFEV_SYNTHESIZE | PERFEV_KERNEL_CHAINS | flags,
                .stack_bytes = 2048, .sample = PERFEV_SAMPLE_CALLCHAIN | PERFEV_SAMPLE_REGS_USER,
                .ring_bytes = 512 << 10);
}

static void run_rounds(perfev_monitor *monitor, int rounds) {
    OK(perfev_enable(monitor));
    stack_root(rounds);
    OK(perfev_disable(monitor));
}

// What a report has made of the samples in stack_leaf.
typedef struct {
    perfev_report *report;
    int left, right, wrong;
} paths;

static int follow(void *context, const perfev_record *record) {
    paths *seen = context;
    OK(perfev_report_add(seen->report, record));
    if (record->type != PERFEV_RECORD_SAMPLE) return 0;
    const perfev_frame *frames;
    int count = perfev_report_stack(seen->report, record, &frames, NULL);
    CHECK(count >= 1);
    if (strcmp(frames[0].symbol, "stack_leaf")) return 0;
    bool is_whole = count >= 4 && !strcmp(frames[2].symbol, "stack_root");
    int *tally = !is_whole                                 ? &seen->wrong
                 : !strcmp(frames[1].symbol, "stack_left") ? &seen->left
                                                           : &seen->right;
    ++*tally;
    return 0;
}

static paths start_report(perfev_monitor *monitor, uint32_t flags) {
    paths seen = {0};
    OK(perfev_report_open(monitor, &(perfev_report_opts){sizeof(perfev_report_opts), flags, .keys = "sym"},
                          &seen.report));
    return seen;
}

static paths replay(int file, uint32_t flags) {
    perfev_monitor *monitor;
    OK(perfev_open_file(file, NULL, &monitor));
    paths seen = start_report(monitor, flags);
    drain_to_end(monitor, follow, &seen);
    OK(perfev_close(monitor));
    return seen;
}

static size_t rank_of(perfev_report *report, const char *symbol) {
    size_t rank = 0;
    for (const perfev_row *row; CHECK(row = perfev_report_row(report, rank)), strcmp(row->values[0], symbol);)
        rank++;
    return rank;
}

TEST(live_stacks_are_unwound_and_totalled_by_caller) {
    perfev_monitor *monitor = sample_stacks(0);
    paths seen = start_report(monitor, PERFEV_REPORT_CHILDREN);
    run_rounds(monitor, 20);
    drain_all(monitor, follow, &seen);
    CHECK(seen.left == 20 && seen.right == 60 && !seen.wrong);
    const perfev_row *right = perfev_report_row(seen.report, rank_of(seen.report, "stack_right"));
    CHECK(right->samples == 0 && right->total_samples == 60);

    const perfev_node *nodes;
    CHECK(perfev_report_tree(seen.report, rank_of(seen.report, "stack_leaf"), PERFEV_TREE_CALLERS, 0,
                             &nodes) >= 5);
    CHECK(nodes[0].samples == 80 && nodes[1].depth == 1 && nodes[1].samples == 60 &&
          !strcmp(nodes[1].symbol, "stack_right"));

    static char folded[1 << 16];
    int file = scratch_file();
    OK(perfev_report_write(seen.report, PERFEV_FORMAT_FOLDED, file));
    OK(pread(file, folded, sizeof folded - 1, 0));
    CHECK(strstr(folded, ";stack_root;stack_right;stack_leaf 60\n") &&
          strstr(folded, ";stack_root;stack_left;stack_leaf 20\n"));
}

static int note_end(void *context, const perfev_record *record) {
    paths *seen = context;
    const perfev_frame *frames;
    uint32_t end;
    OK(perfev_report_add(seen->report, record));
    if (record->type != PERFEV_RECORD_SAMPLE) return 0;
    OK(perfev_report_stack(seen->report, record, &frames, &end));
    if (!strcmp(frames[0].symbol, "stack_leaf")) ++*(end == PERFEV_STACK_SHORT ? &seen->left : &seen->wrong);
    return 0;
}

TEST(a_stack_whose_copy_is_short_says_so) {
    OK(perfev_close(sample_stacks(0)));
    perfev_monitor *monitor = OPEN("faults/period=1/u", .flags = PERFEV_SYNTHESIZE, .stack_bytes = 8,
                                   .sample = PERFEV_SAMPLE_REGS_USER);
    paths seen = start_report(monitor, 0);
    run_rounds(monitor, 5);
    drain_all(monitor, note_end, &seen);
    CHECK(seen.left == 20 && !seen.wrong);
}

static int write_span(void *writer, const void *bytes, size_t len) {
    OK(perfev_writer_add(writer, bytes, len));
    return 0;
}

static void copy_all(perfev_monitor *monitor, perfev_writer *writer) {
    while (perfev_drain_raw(monitor, 0, write_span, writer) > 0) {
    }
}

static int record_rounds(uint64_t writer_flags, int rounds) {
    perfev_monitor *monitor = sample_stacks(PERFEV_UNORDERED);
    perfev_writer *writer;
    int file = scratch_file();
    OK(perfev_writer_open(file, monitor, writer_flags, &writer));
    run_rounds(monitor, rounds);
    copy_all(monitor, writer);
    OK(perfev_writer_close(writer));
    OK(perfev_close(monitor));
    return file;
}

TEST(unwinding_or_compressing_while_writing_keeps_every_stack_in_less_room) {
    int plain = record_rounds(0, 40);
    for (uint64_t flags = PERFEV_WRITER_COMPRESS; flags <= PERFEV_WRITER_UNWIND; flags <<= 2) {
        int file = record_rounds(flags, 40);
        paths seen = replay(file, 0);
        CHECK(seen.left == 40 && seen.right == 120 && !seen.wrong);
        CHECK(2 * lseek(file, 0, SEEK_END) < lseek(plain, 0, SEEK_END));
    }
}

TEST(each_rotated_file_has_its_own_samples_and_reads_alone) {
    perfev_monitor *monitor = sample_stacks(PERFEV_UNORDERED);
    perfev_writer *writer;
    int files[] = {scratch_file(), scratch_file(), scratch_file()};
    OK(perfev_writer_open(files[0], monitor, PERFEV_WRITER_ROTATE, &writer));
    for (int i = 0; i < 3; i++) {
        if (i) OK(perfev_writer_rotate(writer, files[i]));
        run_rounds(monitor, 5 + i);
        copy_all(monitor, writer);
    }
    FAILS(perfev_writer_rotate(writer, files[0]), ARGUMENT, "");
    OK(perfev_writer_close(writer));
    for (int i = 0; i < 3; i++) {
        paths seen = replay(files[i], 0);
        CHECK(seen.left == 5 + i && seen.right == 3 * (5 + i) && !seen.wrong);
    }
}

TEST(a_comparison_gives_each_row_its_share_in_the_baseline) {
    perfev_report *before = replay(record_rounds(0, 10), PERFEV_REPORT_CHILDREN).report,
                  *after = replay(record_rounds(0, 20), PERFEV_REPORT_CHILDREN).report;
    double share = perfev_report_row(before, rank_of(before, "stack_right"))->total_share;
    OK(perfev_report_compare(after, before));
    const perfev_row *row = perfev_report_row(after, rank_of(after, "stack_right"));
    CHECK(share > 0 && row->baseline_share == share && row->total_samples == 60);
}
