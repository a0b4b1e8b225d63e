// Every export succeeds with good arguments. With one argument changed at a time, it gives the errno and the
// reason that are listed for that value. misuse.awk generates a test for each function in the header.
//
// The test of a new export fails until each of its parameters has a row in PARAMETERS. Handles, structs and
// callbacks already have one. If it needs something done first, or leaves perfev_last_error alone, also give
// it a row in EXPORTS.
#include "check.h"
#include <linux/bpf.h>

// ---- The objects that are made anew for every call ----

static struct {
    perfev_events *events;
    // It samples, and is disabled.
    perfev_monitor *monitor;
    // It is held before exec.
    perfev_command *command;
    perfev_writer *writer;
    // It has one row.
    perfev_report *report;
    perfev_events *closed;
    // An empty file.
    int file;
    // A BPF program, or -1.
    int program;
    perfev_descriptor descriptor;
    // Where a call puts the handle that it makes.
    void *made;
} fixture;

// Zeroed memory for arguments, which lasts until the next set_up.
enum { BLOCK_BYTES = 8192 };
static uint64_t blocks[32][BLOCK_BYTES / sizeof(uint64_t)];
static size_t n_blocks;

static void *new_block(void) {
    CHECK(n_blocks < LENGTH(blocks));
    return memset(blocks[n_blocks++], 0, BLOCK_BYTES);
}

// It is neither NULL nor a handle, so it shows whether a call has written fixture.made.
#define UNWRITTEN ((void *)&fixture)

static void set_up(void) {
    n_blocks = 0;
    OK(perfev_events_new(NULL, &fixture.events));
    OK(perfev_events_add(fixture.events, "cs/period=1/u"));
    OK(perfev_open_events(fixture.events, OPTS(.ring_bytes = 1), &fixture.monitor));
    OK(perfev_command_spawn((const char *[]){"true", NULL}, NULL, &fixture.command));
    int output = scratch_file();
    OK(perfev_writer_open(output, fixture.monitor, PERFEV_WRITER_ROTATE, &fixture.writer));
    OK(close(output));
    perfev_record sample = {.size = sizeof sample, .type = PERFEV_RECORD_SAMPLE, .period = 1};
    perfev_report_opts opts = {.size = sizeof opts, .keys = "pid", .flags = PERFEV_REPORT_STACKS};
    OK(perfev_report_open(fixture.monitor, &opts, &fixture.report));
    OK(perfev_report_add(fixture.report, &sample));
    OK(perfev_events_new(NULL, &fixture.closed));
    OK(perfev_events_close(fixture.closed));
    fixture.file = scratch_file();
    fixture.program = -1;
    fixture.made = UNWRITTEN;
}

static void tear_down(void) {
    // The kind of fixture.made is not known, and the call may have closed any of the others.
    void *handles[] = {fixture.made,    fixture.writer,  fixture.report,
                       fixture.command, fixture.monitor, fixture.events};
    for (size_t i = 0; i < LENGTH(handles); i++) {
        perfev_writer_close(handles[i]);
        perfev_report_close(handles[i]);
        perfev_command_close(handles[i]);
        perfev_close(handles[i]);
        perfev_events_close(handles[i]);
    }
    OK(close(fixture.file));
    if (fixture.program >= 0) OK(close(fixture.program));
}

// ---- What some exports need done after set_up ----

static void replace_monitor(const char *spec) {
    OK(perfev_close(fixture.monitor));
    fixture.monitor = OPEN(spec, .flags = 0);
}

// Reads of such a monitor take the fast path, which checks its own arguments.
static void count_only(void) {
    replace_monitor("cs:u");
}

static void open_tracepoint(void) {
    need_tracefs();
    replace_monitor("raw_syscalls:sys_enter");
}

static void load_program(void) {
    need_root();
    struct bpf_insn return_one[] = {
        {.code = BPF_ALU64 | BPF_MOV | BPF_K, .dst_reg = BPF_REG_0, .imm = 1},
        {.code = BPF_JMP | BPF_EXIT},
    };
    union bpf_attr *attr = new_block();
    attr->prog_type = BPF_PROG_TYPE_PERF_EVENT;
    attr->insn_cnt = LENGTH(return_one);
    attr->insns = (uintptr_t)return_one;
    attr->license = (uintptr_t) & "Dual MIT/GPL";
    fixture.program = (int)syscall(SYS_bpf, BPF_PROG_LOAD, attr, sizeof *attr);
    if (fixture.program < 0 && (errno == ENOSYS || errno == EPERM)) skip("bpf", strerror(errno));
    OK(fixture.program);
}

// A call with a long timeout then returns at once.
static void interrupt_monitor(void) {
    OK(perfev_interrupt(fixture.monitor));
}

static void start_command(void) {
    OK(perfev_command_start(fixture.command));
}

static void record_to_file(void) {
    perfev_writer *writer;
    OK(perfev_writer_open(fixture.file, fixture.monitor, 0, &writer));
    OK(perfev_writer_close(writer));
}

static void replay_file(void) {
    record_to_file();
    OK(perfev_close(fixture.monitor));
    OK(perfev_open_file(fixture.file, NULL, &fixture.monitor));
}

// The calling thread has a ring of its own, with one record in it.
static void sample_to_own_ring(void) {
    OK(perfev_close(fixture.monitor));
    fixture.monitor = OPEN("faults/period=1/u", .flags = PERFEV_RING_PER_THREAD);
    OK(perfev_enable(fixture.monitor));
    fault(1);
    OK(perfev_disable(fixture.monitor));
}

static void remove_own_thread(void) {
    OK(perfev_remove_target(fixture.monitor, 0));
}

// The list gets the attr as it was opened, and fixture.descriptor one of its descriptors.
static void lend_descriptor(void) {
    OK(perfev_events_close(fixture.events));
    fixture.events = list_of(event_of(fixture.monitor, 0)->parts[0]->attr, 1);
    OK(perfev_get_descriptors(fixture.monitor, &fixture.descriptor, 1));
    fixture.descriptor.flags = 0;
}

static void add_metric(void) {
    OK(perfev_events_add_metrics(fixture.events, "cs:u / 2", 0));
}

// The report gets one warning.
static void sample_a_missing_file(void) {
    perfev_mmap map = {
        .size = sizeof map, .pid = INT32_MAX, .len = 4096, .prot = PROT_EXEC, .path = "/no/such/file"};
    OK(perfev_report_add(fixture.report, &(perfev_record){sizeof(perfev_record), PERFEV_RECORD_MMAP2,
                                                          PERFEV_MISC_USER, .body = &map}));
    CHECK(perfev_report_resolve(fixture.report, map.pid, 1));
}

// How an export differs from the others.
typedef struct {
    const char *name;
    void (*prepare)(void);
    // Its failures leave perfev_last_error as it is.
    bool keeps_last_error;
    // It takes NULL for its handle.
    bool closes;
} export_traits;

static const export_traits EXPORTS[] = {
    {.name = "perfev_events_close", .closes = true},
    {.name = "perfev_events_get_metric", .prepare = add_metric},
    {.name = "perfev_events_evaluate", .prepare = add_metric},
    {.name = "perfev_report_warning", .prepare = sample_a_missing_file},
    {.name = "perfev_wait", .prepare = interrupt_monitor},
    {.name = "perfev_interrupt", .keeps_last_error = true},
    {.name = "perfev_set_filter", .prepare = open_tracepoint},
    {.name = "perfev_attach_bpf", .prepare = load_program},
    {.name = "perfev_close", .closes = true},
    {.name = "perfev_read", .prepare = count_only},
    {.name = "perfev_drain", .prepare = interrupt_monitor},
    {.name = "perfev_drain_raw", .prepare = interrupt_monitor},
    {.name = "perfev_adopt", .prepare = lend_descriptor},
    {.name = "perfev_add_target", .prepare = remove_own_thread},
    {.name = "perfev_control", .keeps_last_error = true},
    {.name = "perfev_take", .prepare = sample_to_own_ring, .keeps_last_error = true},
    {.name = "perfev_command_wait", .prepare = start_command},
    {.name = "perfev_command_close", .closes = true},
    {.name = "perfev_open_file", .prepare = record_to_file},
    {.name = "perfev_get_feature", .prepare = replay_file},
    {.name = "perfev_writer_close", .closes = true},
    {.name = "perfev_report_close", .closes = true},
};

// The export that this process tests.
static export_traits tested;

// ---- The values to try for each kind of parameter ----

// What a wrapper returns for a NULL pointer. Any other pointer gives 0.
#define NULL_RESULT INT64_MIN

// A value for a parameter, and what a call with it must give.
typedef struct {
    uint64_t word;
    // Where it is listed, and its source text.
    int line;
    const char *text;
    // 0 for success, a negative errno value, or NULL_RESULT for a NULL that is no failure.
    int64_t result;
    uint32_t reason;
} argument;

// The functions below each fill this list. The first value is the good one, which is passed while another
// parameter is misused, and at least one more follows.
static argument listed[16];
static size_t n_listed;

static void list(argument value) {
    CHECK(n_listed < LENGTH(listed));
    listed[n_listed++] = value;
}

// A value as a word. It takes two forms, as a pointer may be narrower than a number.
#define NUMBER(value) .word = (uint64_t)(value), .text = #value
#define POINTER(value) .word = (uintptr_t)(value), .text = #value

#define ACCEPTED(value) list((argument){value, .line = __LINE__})
#define GIVES_NULL(value) list((argument){value, .line = __LINE__, .result = NULL_RESULT})
#define REFUSED(value, code, why)                                                                            \
    list((argument){value, .line = __LINE__, .result = -(code), .reason = PERFEV_REASON_##why})

static void handle(void *good, void *of_another_kind) {
    ACCEPTED(POINTER(good));
    if (tested.closes)
        ACCEPTED(POINTER(NULL));
    else
        REFUSED(POINTER(NULL), EBADF, HANDLE);
    REFUSED(POINTER(fixture.closed), EBADF, HANDLE);
    REFUSED(POINTER(of_another_kind), EBADF, HANDLE);
    REFUSED(POINTER(new_block()), EBADF, HANDLE);
    REFUSED(POINTER(1), EBADF, HANDLE);
    REFUSED(POINTER(UINTPTR_MAX), EBADF, HANDLE);
}

static void events_handle(void) {
    handle(fixture.events, fixture.monitor);
}

static void monitor_handle(void) {
    handle(fixture.monitor, fixture.events);
}

static void command_handle(void) {
    handle(fixture.command, fixture.report);
}

static void writer_handle(void) {
    handle(fixture.writer, fixture.command);
}

static void report_handle(void) {
    handle(fixture.report, fixture.writer);
}

static void handle_out(void) {
    ACCEPTED(POINTER(&fixture.made));
    REFUSED(POINTER(NULL), EINVAL, ARGUMENT);
}

static void required_pointer(void) {
    ACCEPTED(POINTER(new_block()));
    REFUSED(POINTER(NULL), EINVAL, ARGUMENT);
}

static void optional_pointer(void) {
    ACCEPTED(POINTER(new_block()));
    ACCEPTED(POINTER(NULL));
}

static void aligned_array(void) {
    required_pointer();
    REFUSED(POINTER((char *)new_block() + 1), EINVAL, ARGUMENT);
}

// How much a later release adds to a struct.
enum { GROWTH = 64 };

// A struct that is zero but for its size.
static void *sized(size_t size) {
    uint32_t *start = new_block();
    *start = (uint32_t)size;
    return start;
}

static void *with_unknown_members(size_t size) {
    char *start = sized(size + GROWTH);
    memset(start + size, 0xff, GROWTH);
    return start;
}

// too_small is the offset of the last member that the struct had in its first release.
static void any_struct(size_t size, size_t too_small) {
    ACCEPTED(POINTER(sized(size)));
    ACCEPTED(POINTER(sized(size + GROWTH)));
    REFUSED(POINTER(sized(0)), EINVAL, ARGUMENT);
    REFUSED(POINTER(sized(too_small)), EINVAL, ARGUMENT);
    REFUSED(POINTER(sized(UINT32_MAX)), E2BIG, ARGUMENT);
}

static void struct_in(size_t size, size_t too_small) {
    any_struct(size, too_small);
    REFUSED(POINTER(with_unknown_members(size)), E2BIG, ARGUMENT);
}

static void struct_out(size_t size, size_t too_small) {
    any_struct(size, too_small);
    ACCEPTED(POINTER(with_unknown_members(size)));
    REFUSED(POINTER(NULL), EINVAL, ARGUMENT);
}

static void host_in(void) {
    struct_in(sizeof(perfev_host), offsetof(perfev_host, pmus));
    ACCEPTED(POINTER(NULL));
}

static void opts_in(void) {
    struct_in(sizeof(perfev_opts), offsetof(perfev_opts, host));
    ACCEPTED(POINTER(NULL));
}

static void command_opts_in(void) {
    struct_in(sizeof(perfev_command_opts), offsetof(perfev_command_opts, stdio));
    ACCEPTED(POINTER(NULL));
}

static void record_in(void) {
    struct_in(sizeof(perfev_record), offsetof(perfev_record, reserved));
    REFUSED(POINTER(NULL), EINVAL, ARGUMENT);
}

static void limits_out(void) {
    struct_out(sizeof(perfev_limits), offsetof(perfev_limits, tracefs));
}

static void stats_out(void) {
    struct_out(sizeof(perfev_stats), offsetof(perfev_stats, aux_gaps));
}

static void mem_out(void) {
    struct_out(sizeof(perfev_mem), offsetof(perfev_mem, block_text));
}

// A software event's attr, with every other byte set to fill.
static void *software_attr(uint32_t size, uint8_t fill) {
    struct perf_event_attr *attr = memset(new_block(), fill, BLOCK_BYTES);
    attr->type = PERF_TYPE_SOFTWARE;
    attr->size = size;
    return attr;
}

static void attr_in(void) {
    ACCEPTED(POINTER(software_attr(sizeof(struct perf_event_attr), 0)));
    ACCEPTED(POINTER(software_attr(0, 0)));
    ACCEPTED(POINTER(software_attr(512, 0)));
    REFUSED(POINTER(NULL), EINVAL, ARGUMENT);
    REFUSED(POINTER(software_attr(8, 0)), EINVAL, ARGUMENT);
    REFUSED(POINTER(software_attr(PERF_ATTR_SIZE_VER0 - 1, 0)), EINVAL, ARGUMENT);
    REFUSED(POINTER(software_attr(512, 0xff)), E2BIG, ARGUMENT);
    REFUSED(POINTER(software_attr(4097, 0)), E2BIG, ARGUMENT);
    REFUSED(POINTER(software_attr(UINT32_MAX, 0)), E2BIG, ARGUMENT);
}

static const char NOT_UTF8[] = "\xff\xfe";
static const char CONTROL_CHARACTERS[] = "\n\x1b[2J%n%s";
static const char PARENT_FOLDERS[] = "../../..";

static const char *too_long_text(void) {
    static char text[PERFEV_MAX_SPEC_BYTES + 2];
    return memset(text, 'a', sizeof text - 1);
}

static void any_text(const char *good) {
    ACCEPTED(POINTER(good));
    REFUSED(POINTER(NOT_UTF8), EINVAL, SYNTAX);
    REFUSED(POINTER(too_long_text()), E2BIG, LIMIT);
}

static void event_string(void) {
    any_text("cs:u");
    REFUSED(POINTER(NULL), EINVAL, ARGUMENT);
    REFUSED(POINTER(""), EINVAL, SYNTAX);
    REFUSED(POINTER(CONTROL_CHARACTERS), EINVAL, SYNTAX);
    REFUSED(POINTER(PARENT_FOLDERS), EINVAL, SYNTAX);
    REFUSED(POINTER("no-such-event"), ENOENT, UNKNOWN_EVENT);
}

// An event's name, or a pattern that need not match any.
static void optional_name(void) {
    any_text("cs");
    ACCEPTED(POINTER(NULL));
    ACCEPTED(POINTER(""));
    ACCEPTED(POINTER(CONTROL_CHARACTERS));
    ACCEPTED(POINTER(PARENT_FOLDERS));
}

static void tracepoint_filter(void) {
    any_text("id == 1");
    REFUSED(POINTER(NULL), EINVAL, ARGUMENT);
    REFUSED(POINTER(""), EINVAL, SYNTAX);
    REFUSED(POINTER("no_such_field == 1"), EINVAL, SYNTAX);
    // The kernel's parser returns -1, which reads as EPERM, for a predicate that starts with no field name.
    REFUSED(POINTER(CONTROL_CHARACTERS), EPERM, SYNTAX);
    REFUSED(POINTER(PARENT_FOLDERS), EPERM, SYNTAX);
}

static void sort_keys(void) {
    any_text("comm,sym");
    ACCEPTED(POINTER(NULL));
    ACCEPTED(POINTER(""));
    REFUSED(POINTER(CONTROL_CHARACTERS), EINVAL, ARGUMENT);
    REFUSED(POINTER(PARENT_FOLDERS), EINVAL, ARGUMENT);
}

static const char **argv_of(const char *program) {
    const char **argv = new_block();
    argv[0] = program;
    return argv;
}

// The program is only looked for when the command starts.
static void command_line(void) {
    ACCEPTED(POINTER(argv_of("true")));
    ACCEPTED(POINTER(argv_of(NOT_UTF8)));
    ACCEPTED(POINTER(argv_of(too_long_text())));
    ACCEPTED(POINTER(argv_of(CONTROL_CHARACTERS)));
    ACCEPTED(POINTER(argv_of(PARENT_FOLDERS)));
    REFUSED(POINTER(NULL), EINVAL, ARGUMENT);
    REFUSED(POINTER(argv_of(NULL)), EINVAL, ARGUMENT);
}

static int on_record(void *context, const perfev_record *record) {
    (void)context;
    (void)record;
    return 0;
}

static int on_span(void *context, const void *bytes, size_t len) {
    (void)context;
    (void)bytes;
    (void)len;
    return 0;
}

static int on_pmu(void *context, const perfev_pmu *pmu) {
    (void)context;
    (void)pmu;
    return 0;
}

static void record_callback(void) {
    ACCEPTED(POINTER(on_record));
    REFUSED(POINTER(NULL), EINVAL, ARGUMENT);
}

static void span_callback(void) {
    ACCEPTED(POINTER(on_span));
    REFUSED(POINTER(NULL), EINVAL, ARGUMENT);
}

static void pmu_callback(void) {
    ACCEPTED(POINTER(on_pmu));
    REFUSED(POINTER(NULL), EINVAL, ARGUMENT);
}

static void any_number(void) {
    ACCEPTED(NUMBER(0));
    ACCEPTED(NUMBER(INT32_MAX));
    ACCEPTED(NUMBER(INT32_MIN));
    ACCEPTED(NUMBER(INT64_MAX));
    ACCEPTED(NUMBER(UINT64_MAX));
}

static void event_index(void) {
    ACCEPTED(NUMBER(0));
    REFUSED(NUMBER(1), EINVAL, ARGUMENT);
    REFUSED(NUMBER(INT32_MAX), EINVAL, ARGUMENT);
    REFUSED(NUMBER(UINT64_MAX), EINVAL, ARGUMENT);
}

static void leader_index(void) {
    ACCEPTED(NUMBER(-1));
    ACCEPTED(NUMBER(0));
    REFUSED(NUMBER(1), EINVAL, ARGUMENT);
    REFUSED(NUMBER(-2), EINVAL, ARGUMENT);
    REFUSED(NUMBER(INT32_MAX), EINVAL, ARGUMENT);
    REFUSED(NUMBER(INT32_MIN), EINVAL, ARGUMENT);
}

static void row_rank(void) {
    ACCEPTED(NUMBER(0));
    GIVES_NULL(NUMBER(1));
    GIVES_NULL(NUMBER(SIZE_MAX));
}

// The export must be prepared with interrupt_monitor.
static void monitor_timeout(void) {
    ACCEPTED(NUMBER(0));
    REFUSED(NUMBER(-1), EINTR, INTERRUPTED);
    REFUSED(NUMBER(INT32_MAX), EINTR, INTERRUPTED);
    REFUSED(NUMBER(INT32_MIN), EINTR, INTERRUPTED);
}

static void command_timeout(void) {
    ACCEPTED(NUMBER(-1));
    ACCEPTED(NUMBER(0));
    ACCEPTED(NUMBER(INT32_MAX));
    ACCEPTED(NUMBER(INT32_MIN));
}

static void signal_number(void) {
    ACCEPTED(NUMBER(SIGKILL));
    ACCEPTED(NUMBER(0));
    REFUSED(NUMBER(-1), EINVAL, SYSTEM);
    REFUSED(NUMBER(INT32_MAX), EINVAL, SYSTEM);
    REFUSED(NUMBER(INT32_MIN), EINVAL, SYSTEM);
}

static void flag_bits(void) {
    ACCEPTED(NUMBER(0));
    REFUSED(NUMBER(1u << 31), E2BIG, ARGUMENT);
    REFUSED(NUMBER(UINT64_MAX), E2BIG, ARGUMENT);
}

static void file_descriptor(void) {
    ACCEPTED(NUMBER(fixture.file));
    REFUSED(NUMBER(-1), EBADF, IO);
    REFUSED(NUMBER(INT32_MAX), EBADF, IO);
    REFUSED(NUMBER(INT32_MIN), EBADF, IO);
}

static void program_descriptor(void) {
    ACCEPTED(NUMBER(fixture.program));
    REFUSED(NUMBER(-1), EBADF, ARGUMENT);
    REFUSED(NUMBER(INT32_MAX), EBADF, ARGUMENT);
    REFUSED(NUMBER(INT32_MIN), EBADF, ARGUMENT);
    REFUSED(NUMBER(fixture.file), EINVAL, UNSUPPORTED);
}

static void feature_to_read(void) {
    ACCEPTED(NUMBER(PERFEV_FEATURE_HOSTNAME));
    REFUSED(NUMBER(255), ENOENT, ARGUMENT);
    REFUSED(NUMBER(UINT32_MAX), ENOENT, ARGUMENT);
}

static void feature_to_write(void) {
    ACCEPTED(NUMBER(255));
    REFUSED(NUMBER(0), EINVAL, ARGUMENT);
    REFUSED(NUMBER(256), EINVAL, ARGUMENT);
    REFUSED(NUMBER(UINT32_MAX), EINVAL, ARGUMENT);
}

// A length that is possible but untrue cannot be caught, so only impossible ones are tried.
static void array_length(void) {
    ACCEPTED(NUMBER(8));
    ACCEPTED(NUMBER(0));
    REFUSED(NUMBER(SIZE_MAX / 2 + 1), EINVAL, ARGUMENT);
    REFUSED(NUMBER(SIZE_MAX), EINVAL, ARGUMENT);
}

// The record is as long as the good value of array_length.
static void whole_records(void) {
    struct perf_event_header *record = new_block();
    record->type = PERFEV_RECORD_FINISHED_ROUND;
    record->size = sizeof *record;
    ACCEPTED(POINTER(record));
    REFUSED(POINTER(NULL), EINVAL, ARGUMENT);
    REFUSED(POINTER(new_block()), EBADMSG, FORMAT);
}

static perfev_descriptor *descriptor_with(size_t offset, int32_t value) {
    char *copy = memcpy(new_block(), &fixture.descriptor, sizeof fixture.descriptor);
    memcpy(copy + offset, &value, sizeof value);
    return (perfev_descriptor *)copy;
}

#define DESCRIPTOR_WITH(member, value) POINTER(descriptor_with(offsetof(perfev_descriptor, member), value))

static void descriptors_in(void) {
    ACCEPTED(POINTER(&fixture.descriptor));
    REFUSED(POINTER(NULL), EINVAL, ARGUMENT);
    REFUSED(POINTER((char *)new_block() + 1), EINVAL, ARGUMENT);
    REFUSED(DESCRIPTOR_WITH(fd, -1), EBADF, ARGUMENT);
    REFUSED(DESCRIPTOR_WITH(fd, fixture.file), EINVAL, ARGUMENT);
    REFUSED(DESCRIPTOR_WITH(leader_fd, fixture.file), EINVAL, ARGUMENT);
    REFUSED(DESCRIPTOR_WITH(cpu, -2), EINVAL, ARGUMENT);
    REFUSED(DESCRIPTOR_WITH(tid, INT32_MIN), EINVAL, ARGUMENT);
    REFUSED(DESCRIPTOR_WITH(event, 1), EINVAL, ARGUMENT);
    REFUSED(DESCRIPTOR_WITH(part, -1), EINVAL, ARGUMENT);
    REFUSED(DESCRIPTOR_WITH(flags, 2), E2BIG, ARGUMENT);
    REFUSED(DESCRIPTOR_WITH(reserved, 1), E2BIG, ARGUMENT);
}

static void descriptor_count(void) {
    ACCEPTED(NUMBER(1));
    REFUSED(NUMBER(0), EINVAL, ARGUMENT);
    REFUSED(NUMBER(1 << 21), E2BIG, LIMIT);
    REFUSED(NUMBER(SIZE_MAX), EINVAL, ARGUMENT);
}

static void thread_to_add_or_remove(void) {
    ACCEPTED(NUMBER(0));
    ACCEPTED(NUMBER(own_tid()));
    REFUSED(NUMBER(INT32_MAX), ESRCH, TARGET);
    REFUSED(NUMBER(-1), EINVAL, ARGUMENT);
    REFUSED(NUMBER(INT32_MIN), EINVAL, ARGUMENT);
}

static void event_to_control(void) {
    ACCEPTED(NUMBER(0));
    ACCEPTED(NUMBER(PERFEV_NO_EVENT));
    REFUSED(NUMBER(1), EINVAL, ARGUMENT);
    REFUSED(NUMBER(INT32_MAX), EINVAL, ARGUMENT);
}

static void thread_to_control(void) {
    ACCEPTED(NUMBER(0));
    ACCEPTED(NUMBER(-1));
    REFUSED(NUMBER(INT32_MAX), ESRCH, TARGET);
    REFUSED(NUMBER(-2), EINVAL, ARGUMENT);
    REFUSED(NUMBER(INT32_MIN), EINVAL, ARGUMENT);
}

static void control_request(void) {
    ACCEPTED(NUMBER(PERFEV_CONTROL_SHOTS));
    ACCEPTED(NUMBER(PERFEV_CONTROL_ENABLE));
    ACCEPTED(NUMBER(PERFEV_CONTROL_DISABLE));
    REFUSED(NUMBER(0), EINVAL, ARGUMENT);
    REFUSED(NUMBER(PERFEV_CONTROL_SHOTS + 1), EINVAL, ARGUMENT);
    REFUSED(NUMBER(UINT32_MAX), EINVAL, ARGUMENT);
}

static void shot_count(void) {
    ACCEPTED(NUMBER(1));
    REFUSED(NUMBER(0), EINVAL, ARGUMENT);
    REFUSED(NUMBER(1ull << 31), EINVAL, ARGUMENT);
    REFUSED(NUMBER(UINT64_MAX), EINVAL, ARGUMENT);
}

static void record_out(void) {
    struct_out(sizeof(perfev_record), offsetof(perfev_record, reserved));
}

static void buffer_length(void) {
    ACCEPTED(NUMBER(BLOCK_BYTES));
    REFUSED(NUMBER(0), ENOBUFS, LIMIT);
    REFUSED(NUMBER(9), ENOBUFS, LIMIT);
    REFUSED(NUMBER(SIZE_MAX), EINVAL, ARGUMENT);
}

static void metric_list(void) {
    any_text("cs:u");
    ACCEPTED(POINTER("ipc"));
    REFUSED(POINTER(NULL), EINVAL, ARGUMENT);
    REFUSED(POINTER(""), EINVAL, SYNTAX);
    REFUSED(POINTER(CONTROL_CHARACTERS), EINVAL, SYNTAX);
    REFUSED(POINTER(PARENT_FOLDERS), ENOENT, UNKNOWN_EVENT);
    REFUSED(POINTER("no_such_metric"), ENOENT, UNKNOWN_EVENT);
}

static void times_in(void) {
    struct_in(sizeof(perfev_times), offsetof(perfev_times, system_ns));
    ACCEPTED(POINTER(NULL));
}

static void value_out(void) {
    struct_out(sizeof(perfev_value), offsetof(perfev_value, reserved));
}

static void report_opts_in(void) {
    struct_in(sizeof(perfev_report_opts), offsetof(perfev_report_opts, reserved));
    ACCEPTED(POINTER(NULL));
}

static void sample_in(void) {
    perfev_record *sample = sized(sizeof *sample);
    sample->type = PERFEV_RECORD_SAMPLE;
    ACCEPTED(POINTER(sample));
    REFUSED(POINTER(sized(sizeof *sample)), EINVAL, ARGUMENT);
    REFUSED(POINTER(sized(0)), EINVAL, ARGUMENT);
    REFUSED(POINTER(with_unknown_members(sizeof *sample)), E2BIG, ARGUMENT);
    REFUSED(POINTER(NULL), EINVAL, ARGUMENT);
}

static void tree_direction(void) {
    ACCEPTED(NUMBER(PERFEV_TREE_CALLERS));
    REFUSED(NUMBER(PERFEV_TREE_FROM_ROOTS + 1), EINVAL, ARGUMENT);
    REFUSED(NUMBER(UINT32_MAX), EINVAL, ARGUMENT);
}

static void profile_format(void) {
    ACCEPTED(NUMBER(PERFEV_FORMAT_FOLDED));
    ACCEPTED(NUMBER(PERFEV_FORMAT_PPROF));
    REFUSED(NUMBER(PERFEV_FORMAT_FIREFOX), EINVAL, STATE);
    REFUSED(NUMBER(0), EINVAL, ARGUMENT);
    REFUSED(NUMBER(UINT32_MAX), EINVAL, ARGUMENT);
}

// The first row that matches a parameter gives its values. It matches by the parameter's name, or by its
// type without const and struct. Strings and numbers never match by type, as their meanings differ.
static const struct {
    // NULL for any.
    const char *function;
    const char *name_or_type;
    void (*list_values)(void);
} PARAMETERS[] = {
    {"perfev_events_add_attr", "name", optional_name},
    {"perfev_events_add_attr", "leader", leader_index},
    {"perfev_events_discover", "glob", optional_name},
    {"perfev_events_get", "index", event_index},
    {"perfev_events_add_metrics", "spec", metric_list},
    {"perfev_events_add_metrics", "flags", flag_bits},
    {"perfev_events_discover_metrics", "glob", optional_name},
    {"perfev_events_get_metric", "index", event_index},
    {"perfev_events_evaluate", "metric", event_index},
    {"perfev_events_evaluate", "n", array_length},
    {"perfev_set_filter", "filter", tracepoint_filter},
    {"perfev_attach_bpf", "prog_fd", program_descriptor},
    {"perfev_read", "by", flag_bits},
    {"perfev_read", "cap", array_length},
    {"perfev_get_descriptors", "out", aligned_array},
    {"perfev_get_descriptors", "cap", array_length},
    {"perfev_adopt", "descriptors", descriptors_in},
    {"perfev_adopt", "n", descriptor_count},
    {"perfev_add_target", "tid", thread_to_add_or_remove},
    {"perfev_remove_target", "tid", thread_to_add_or_remove},
    {"perfev_control", "event", event_to_control},
    {"perfev_control", "tid", thread_to_control},
    {"perfev_control", "what", control_request},
    {"perfev_control", "value", shot_count},
    {"perfev_take", "out", record_out},
    {"perfev_take", "buffer", aligned_array},
    {"perfev_take", "len", buffer_length},
    {"perfev_command_spawn", "argv", command_line},
    {"perfev_command_signal", "signal", signal_number},
    {"perfev_command_wait", "timeout_ms", command_timeout},
    {"perfev_command_wait", "status", optional_pointer},
    {"perfev_open_file", "fd", file_descriptor},
    {"perfev_get_feature", "id", feature_to_read},
    {"perfev_get_feature", "data", required_pointer},
    {"perfev_get_feature", "len", required_pointer},
    {"perfev_writer_open", "fd", file_descriptor},
    {"perfev_writer_open", "flags", flag_bits},
    {"perfev_writer_add", "bytes", whole_records},
    {"perfev_writer_add", "len", array_length},
    {"perfev_writer_feature", "id", feature_to_write},
    {"perfev_writer_feature", "data", required_pointer},
    {"perfev_writer_feature", "len", array_length},
    {"perfev_mem_decode", "data_src", any_number},
    {"perfev_report_new", "keys", sort_keys},
    {"perfev_writer_rotate", "fd", file_descriptor},
    {"perfev_report_stack", "frames", required_pointer},
    {"perfev_report_stack", "end", optional_pointer},
    {"perfev_report_warning", "index", row_rank},
    {"perfev_report_tree", "rank", event_index},
    {"perfev_report_tree", "direction", tree_direction},
    {"perfev_report_tree", "least_share", any_number},
    {"perfev_report_tree", "nodes", required_pointer},
    {"perfev_report_write", "format", profile_format},
    {"perfev_report_write", "fd", file_descriptor},
    {"perfev_report_row", "rank", row_rank},
    {"perfev_report_resolve", "pid", any_number},
    {"perfev_report_resolve", "addr", any_number},
    {"perfev_report_thread_name", "tid", any_number},

    {NULL, "spec", event_string},
    {NULL, "event", event_index},
    {NULL, "timeout_ms", monitor_timeout},
    {NULL, "ctx", optional_pointer},
    {NULL, "sample", sample_in},

    {NULL, "perfev_events *", events_handle},
    {NULL, "perfev_monitor *", monitor_handle},
    {NULL, "perfev_command *", command_handle},
    {NULL, "perfev_writer *", writer_handle},
    {NULL, "perfev_report *", report_handle},
    {NULL, "perfev_events **", handle_out},
    {NULL, "perfev_monitor **", handle_out},
    {NULL, "perfev_command **", handle_out},
    {NULL, "perfev_writer **", handle_out},
    {NULL, "perfev_report **", handle_out},
    {NULL, "perfev_host *", host_in},
    {NULL, "perfev_opts *", opts_in},
    {NULL, "perfev_command_opts *", command_opts_in},
    {NULL, "perfev_record *", record_in},
    {NULL, "perf_event_attr *", attr_in},
    {NULL, "perfev_limits *", limits_out},
    {NULL, "perfev_stats *", stats_out},
    {NULL, "perfev_mem *", mem_out},
    {NULL, "perfev_times *", times_in},
    {NULL, "perfev_value *", value_out},
    {NULL, "perfev_report_opts *", report_opts_in},
    {NULL, "perfev_count *", aligned_array},
    {NULL, "perfev_record_fn", record_callback},
    {NULL, "perfev_span_fn", span_callback},
    {NULL, "perfev_pmu_fn", pmu_callback},
};

// ---- Making the calls ----

// A parameter as the header declares it. A list of them ends with a NULL name.
typedef struct {
    const char *type;
    const char *name;
} parameter;

// A generated function that casts each word to its parameter's type, and calls the export.
typedef int64_t (*wrapper)(const uint64_t *words);

static void list_values_of(const parameter *wanted) {
    n_listed = 0;
    for (size_t i = 0; i < LENGTH(PARAMETERS); i++) {
        if (PARAMETERS[i].function && strcmp(PARAMETERS[i].function, tested.name)) continue;
        const char *key = PARAMETERS[i].name_or_type;
        if (strcmp(key, wanted->name) && strcmp(key, wanted->type)) continue;
        PARAMETERS[i].list_values();
        return;
    }
    fail(__FILE__, __LINE__, "PARAMETERS has no row for %s of %s", wanted->name, tested.name);
}

// Leaves a last error that no misuse gives, so that an earlier one cannot pass for the call's own.
static void mark_last_error(void) {
    CHECK(!perfev_events_get(fixture.events, 987654));
    CHECK(error_says("987654"));
}

static bool last_error_is_marked(void) {
    return error_says("987654");
}

// Returns how the call's outcome differs from what is expected, or NULL if it does not.
static const char *mismatch(const argument *expected, int64_t result, bool makes_handle) {
    const perfev_error *error = perfev_last_error();
    if (expected->reason == PERFEV_REASON_NONE) {
        if (expected->result == NULL_RESULT && result != NULL_RESULT) return "it must give NULL";
        if (expected->result == 0 && result < 0) return "it must succeed";
        if (!last_error_is_marked()) return "it must leave the last error alone";
        if (makes_handle && (!fixture.made || fixture.made == UNWRITTEN)) return "it must make a handle";
        return NULL;
    }
    if (result != expected->result && result != NULL_RESULT) return "that is the wrong result";
    if (makes_handle && fixture.made) return "it must set the handle to NULL";
    if (tested.keeps_last_error) return last_error_is_marked() ? NULL : "it must leave the last error alone";
    if (last_error_is_marked()) return "it must set the last error";
    if (error->code != expected->result) return "the last error has the wrong code";
    if (error->reason != expected->reason) return "the last error has the wrong reason";
    return NULL;
}

// Calls the export with good arguments, except that `changed`, unless it is NULL, gets the value at `index`
// of its list. Returns the length of that list.
static size_t try_call(wrapper call, const parameter *parameters, const parameter *changed, size_t index) {
    int fds = count_fds();
    set_up();
    if (tested.prepare) tested.prepare();

    uint64_t words[8];
    argument expected = {.line = __LINE__, .text = "good"};
    size_t n_values = 0;
    bool makes_handle = false;
    for (size_t i = 0; parameters[i].name; i++) {
        CHECK(i < LENGTH(words));
        list_values_of(&parameters[i]);
        words[i] = listed[0].word;
        if (&parameters[i] == changed) {
            CHECK(index < n_listed);
            expected = listed[index];
            words[i] = expected.word;
            n_values = n_listed;
        }
        makes_handle |= words[i] == (uintptr_t)&fixture.made;
    }

    mark_last_error();
    int64_t result = call(words);
    const char *problem = mismatch(&expected, result, makes_handle);
    if (problem) {
        char given[32] = "NULL";
        if (result != NULL_RESULT) snprintf(given, sizeof given, "%lld", (long long)result);
        fail(__FILE__, expected.line, "%s with %s = %s gave %s, and the last reason is %u: %s", tested.name,
             changed ? changed->name : "all arguments", expected.text, given, perfev_last_error()->reason,
             problem);
    }
    tear_down();
    EQUAL(count_fds(), fds);
    return n_values;
}

static void misuse(const char *name, wrapper call, const parameter *parameters) {
    const char *guest = getenv("PERFEV_GUEST");
    if (guest && !strcmp(guest, "exact")) skip("inexact", "it takes too long while instructions are counted");
    tested.name = name;
    for (size_t i = 0; i < LENGTH(EXPORTS); i++)
        if (!strcmp(EXPORTS[i].name, name)) tested = EXPORTS[i];

    try_call(call, parameters, NULL, 0);
    for (const parameter *changed = parameters; changed->name; changed++) {
        size_t n_values = SIZE_MAX;
        for (size_t index = 1; index < n_values; index++)
            n_values = try_call(call, parameters, changed, index);
    }
}

#include "misuse.inc"

// ---- Structs of other releases ----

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
