// Every export, with each argument misused in turn, gives an error or a result, and never a crash.
// misuse.awk generates the calls from the header.
#include "check.h"

static struct {
    perfev_events *events;
    perfev_monitor *monitor;
    perfev_command *command;
    perfev_writer *writer;
    perfev_report *report;
    void *closed;
} good;
static uint64_t room[1024];
static void *made;
static int variant;

static int on_record(void *context, const perfev_record *record) {
    return (void)context, (void)record, 0;
}
static int on_span(void *context, const void *bytes, size_t len) {
    return (void)context, (void)bytes, (void)len, 0;
}
static int on_pmu(void *context, const perfev_pmu *pmu) {
    return (void)context, (void)pmu, 0;
}

static void set_up(void) {
    CHECK(!perfev_events_new(NULL, &good.events) && !perfev_events_add(good.events, "cs/period=1/u"));
    CHECK(!perfev_open_events(good.events, OPTS(.ring_bytes = 1), &good.monitor));
    CHECK(!perfev_command_spawn((const char *[]){"true", NULL}, NULL, &good.command) &&
          !perfev_command_start(good.command));
    int fd = scratch_file();
    CHECK(!perfev_writer_open(fd, good.monitor, 0, &good.writer) && !close(fd) &&
          !perfev_report_new(good.monitor, "sym", NULL, &good.report));
    CHECK(!perfev_events_new(NULL, (perfev_events **)&good.closed) && !perfev_events_close(good.closed));
    // It ends any wait that a huge timeout would make long.
    CHECK(!perfev_interrupt(good.monitor));
}

static void tear_down(void) {
    void *all[] = {made, good.writer, good.report, good.command, good.monitor, good.events};
    for (size_t i = 0; i < LENGTH(all); i++)
        perfev_writer_close(all[i]), perfev_report_close(all[i]), perfev_command_close(all[i]),
            perfev_close(all[i]), perfev_events_close(all[i]);
    made = NULL;
}

// Each struct has room of its own, so that misusing one leaves the others good.
static void *sized(size_t size, uint8_t fill) {
    static uint64_t structs[4][1024];
    static int next;
    uint32_t *start = memset(structs[next++ % 4], fill, sizeof *structs);
    *start = (uint32_t)size;
    return start;
}

static void *bad_handle(void *of_another_kind) {
    void *bad[] = {NULL, good.closed, of_another_kind, room, (void *)1, (void *)-1};
    return bad[variant];
}

static void *bad_struct(size_t size) {
    size_t sizes[] = {0, size - 4, UINT32_MAX, size, size + 64};
    return variant == 5 ? NULL : sized(sizes[variant], variant == 4 ? 0xff : 0);
}

static const char *bad_text(void) {
    static char endless[100000];
    memset(endless, 'a', sizeof endless - 1);
    return (const char *[]){NULL, "", "\xff\xfe", endless, "\n\x1b[2J%n%s", "../../.."}[variant];
}

static uint64_t bad_number(void) {
    return (const uint64_t[]){UINT64_MAX,           INT64_MAX,       INT32_MAX, (uint64_t)INT32_MIN,
                              1ull << 40 | 1 << 20, SIZE_MAX / 2 + 1}[variant];
}

// For each kind of parameter: a good value, a bad one by variant, and the variants that must be refused.
enum { VARIANTS = 6, ALL = 0x3f, NONE = 0 };
// clang-format off
#define GOOD_events_pointer good.events
#define BAD_events_pointer bad_handle(good.monitor)
#define GOOD_monitor_pointer good.monitor
#define BAD_monitor_pointer bad_handle(good.events)
#define GOOD_command_pointer good.command
#define BAD_command_pointer bad_handle(good.report)
#define GOOD_writer_pointer good.writer
#define BAD_writer_pointer bad_handle(good.command)
#define GOOD_report_pointer good.report
#define BAD_report_pointer bad_handle(good.writer)
enum { REFUSED_events_pointer = ALL, REFUSED_monitor_pointer = ALL, REFUSED_command_pointer = ALL, REFUSED_writer_pointer = ALL, REFUSED_report_pointer = ALL };

#define GOOD_host_pointer NULL
#define BAD_host_pointer bad_struct(sizeof(perfev_host))
#define GOOD_opts_pointer NULL
#define BAD_opts_pointer bad_struct(sizeof(perfev_opts))
#define GOOD_command_opts_pointer NULL
#define BAD_command_opts_pointer bad_struct(sizeof(perfev_command_opts))
#define GOOD_record_pointer sized(sizeof(perfev_record), 0)
#define BAD_record_pointer bad_struct(sizeof(perfev_record))
enum { REFUSED_host_pointer = 0x17, REFUSED_opts_pointer = 0x17, REFUSED_command_opts_pointer = 0x17, REFUSED_record_pointer = 0x37 };

#define GOOD_limits_pointer sized(sizeof(perfev_limits), 0)
#define BAD_limits_pointer bad_struct(sizeof(perfev_limits))
#define GOOD_stats_pointer sized(sizeof(perfev_stats), 0)
#define BAD_stats_pointer bad_struct(sizeof(perfev_stats))
#define GOOD_mem_pointer sized(sizeof(perfev_mem), 0)
#define BAD_mem_pointer bad_struct(sizeof(perfev_mem))
enum { REFUSED_limits_pointer = 0x27, REFUSED_stats_pointer = 0x27, REFUSED_mem_pointer = 0x27 };

#define GOOD_perf_event_attr_pointer sized(PERF_TYPE_SOFTWARE, 0)
#define BAD_perf_event_attr_pointer variant ? memcpy(sized(0, 0xff), (uint32_t[]){1, (uint32_t[]){0, 8, 63, 512, 4097, ~0u}[variant]}, 8) : NULL
#define GOOD_char_pointer "cs:u"
#define BAD_char_pointer bad_text()
#define GOOD_argv (const char *[]){"true", NULL}
#define BAD_argv variant ? (const char *[]){variant == 1 ? NULL : bad_text(), NULL} : NULL
enum { REFUSED_perf_event_attr_pointer = ALL, REFUSED_char_pointer = 0x0c, REFUSED_argv = 0x03 };

#define GOOD_handle_out (void *)&made
#define BAD_handle_out NULL
#define GOOD_data_out (void *)room
#define BAD_data_out NULL
#define GOOD_size_t_pointer (void *)room
#define BAD_size_t_pointer NULL
#define GOOD_count_pointer (void *)room
#define BAD_count_pointer variant ? (void *)((char *)room + 1) : NULL
#define GOOD_int_pointer (void *)room
#define BAD_int_pointer NULL
#define GOOD_void_pointer (void *)room
#define BAD_void_pointer NULL
enum { REFUSED_handle_out = ALL, REFUSED_data_out = ALL, REFUSED_size_t_pointer = ALL, REFUSED_count_pointer = ALL, REFUSED_int_pointer = NONE, REFUSED_void_pointer = NONE };

#define GOOD_record_fn on_record
#define BAD_record_fn NULL
#define GOOD_span_fn on_span
#define BAD_span_fn NULL
#define GOOD_pmu_fn on_pmu
#define BAD_pmu_fn NULL
enum { REFUSED_record_fn = ALL, REFUSED_span_fn = ALL, REFUSED_pmu_fn = ALL };

#define GOOD_int -1
#define BAD_int (int)bad_number()
#define GOOD_int32_t 1
#define BAD_int32_t (int32_t)bad_number()
#define GOOD_uint32_t 0
#define BAD_uint32_t (uint32_t)bad_number()
#define GOOD_uint64_t 0
#define BAD_uint64_t bad_number()
// A length that is possible but untrue cannot be caught, so only impossible ones are tried.
#define GOOD_size_t 1
#define BAD_size_t SIZE_MAX - variant
enum { REFUSED_int = NONE, REFUSED_int32_t = NONE, REFUSED_uint32_t = NONE, REFUSED_uint64_t = NONE, REFUSED_size_t = ALL };
// clang-format on

#define NUMBER(call) (call)
#define POINTER(call) ((call) ? 0 : -1)
#define MISUSE(name, position, kind, call)                                                                   \
    for (variant = 0; variant < VARIANTS; variant++, tried++) {                                              \
        set_up();                                                                                            \
        judge(#name, position, REFUSED_##kind >> variant & 1, call);                                         \
        tear_down();                                                                                         \
    }

static void judge(const char *name, int position, bool must_be_refused, int result) {
    bool closes_null = strstr(name, "_close") && variant == 0;
    if (result == -ENOTRECOVERABLE || (closes_null ? result != 0 : must_be_refused && result >= 0))
        fail(__FILE__, __LINE__, "%s gave %d for variant %d of argument %d", name, result, variant, position);
}

TEST(every_export_survives_every_misuse) {
    if (getenv("PERFEV_GUEST") && !strcmp(getenv("PERFEV_GUEST"), "exact"))
        skip("inexact", "it takes too long while instructions are counted");
    int tried = 0, fds = count_fds();
#include "misuse.inc"
    EQUAL(count_fds(), fds);
    printf("%d misuses\n", tried);
}

TEST(newer_structs_work_unless_they_use_what_is_unknown) {
    struct {
        perfev_opts known;
        uint64_t newer;
    } opts = {{.size = sizeof opts}, 0};
    perfev_monitor *m;
    OK(perfev_open("cs:u", &opts.known, &m));
    opts.newer = 1;
    EQUAL(perfev_open("cs:u", &opts.known, &(perfev_monitor *){0}), -E2BIG);
    EQUAL(perfev_open("cs:u", OPTS(.flags = 1ull << 60), &(perfev_monitor *){0}), -E2BIG);
    EQUAL(perfev_open("cs:u", &(perfev_opts){.size = 8}, &(perfev_monitor *){0}), -EINVAL);
    EQUAL(perfev_read(m, 16, NULL, 0), -E2BIG);
    struct {
        perfev_stats known;
        uint64_t newer, beyond;
    } stats = {{.size = sizeof(perfev_stats) + 8}, 7, 7};
    CHECK(!perfev_get_stats(m, &stats.known) && stats.known.n_fds == 1 && stats.newer == 0 &&
          stats.beyond == 7);
}

TEST(a_struct_of_a_later_release_says_how_much_of_it_was_filled) {
    struct {
        perfev_limits known;
        uint64_t later;
    } limits = {.known.size = sizeof limits, .later = 1};
    OK(perfev_get_limits(NULL, &limits.known));
    CHECK(limits.known.size == sizeof limits.known && !limits.later);
}
