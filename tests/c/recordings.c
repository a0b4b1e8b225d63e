// Writing perf.data, reading it back, and reports.
#include "check.h"
#include <sys/prctl.h>
#include <sys/stat.h>

typedef struct {
    tally all;
    uint64_t sum;
} digest;

static int add_to_digest(void *context, const perfev_record *record) {
    digest *self = context;
    if (record->type == PERFEV_RECORD_SAMPLE)
        self->sum += record->ip + record->addr * (record->event + 1) + record->time + record->period +
                     record->n_callchain;
    return tally_record(&self->all, record);
}

static int write_span(void *writer, const void *bytes, size_t len) {
    return perfev_writer_add(writer, bytes, len) < 0;
}

static perfev_monitor *open_faults(void) {
    return OPEN("{faults/name=first/,minor-faults}:u", .period = 1, .flags = PERFEV_SYNTHESIZE,
                .sample = PERFEV_SAMPLE_ADDR | PERFEV_SAMPLE_CALLCHAIN);
}

// Returns the number of samples.
static uint64_t record_faults(int fd, uint64_t flags, int rounds) {
    perfev_monitor *m = open_faults();
    perfev_writer *writer;
    CHECK(!perfev_writer_open(fd, m, flags, &writer) && !perfev_writer_feature(writer, 200, "own data", 8) &&
          !perfev_enable(m));
    for (int i = 0; i <= rounds; i++) {
        i < rounds ? fault(200) : OK(perfev_disable(m));
        OK(perfev_drain_raw(m, 0, write_span, writer));
    }
    uint64_t samples = stats_of(m).samples;
    CHECK(samples >= 400u * rounds && !perfev_close(m) && !perfev_writer_finish(writer));
    FAILS(perfev_writer_add(writer, "", 0), STATE, "finished");
    OK(perfev_writer_close(writer));
    return samples;
}

static perfev_monitor *replay(int fd, uint64_t flags) {
    perfev_monitor *m;
    OK(perfev_open_file(fd, OPTS(.flags = flags), &m));
    return m;
}

static off_t length_of(int fd) {
    struct stat file;
    OK(fstat(fd, &file));
    return file.st_size;
}

// Dribbles the file into a pipe.
static int piped(int fd) {
    int ends[2];
    CHECK(!pipe(ends));
    if (!fork()) {
        char piece[1001];
        for (ssize_t at = 0, len; (len = pread(fd, piece, sizeof piece, at)) > 0; at += len)
            CHECK(write(ends[1], piece, len) == len);
        _exit(0);
    }
    close(ends[1]);
    return ends[0];
}

TEST(both_formats_read_back_whole_from_a_file_and_through_a_pipe) {
    for (uint64_t format = 0; format <= PERFEV_WRITER_PIPE; format++) {
        int fd = scratch_file();
        uint64_t samples = record_faults(fd, format, 10), first_sum = 0;
        for (int way = 0; way < 4; way++) {
            perfev_monitor *m = replay(way & 1 ? piped(fd) : fd, way & 2 ? PERFEV_UNORDERED : 0);
            digest seen = {0};
            drain_to_end(m, add_to_digest, &seen);
            CHECK(seen.all.samples == samples && stats_of(m).samples == samples &&
                  (way & 2 || !seen.all.steps_back));
            EQUAL(seen.sum, first_sum = way ? first_sum : seen.sum);
            CHECK(!strcmp(event_of(m, 0)->name, "first") && !strcmp(event_of(m, 1)->name, "minor-faults:u") &&
                  event_of(m, 1)->leader == 0);
            const void *data;
            size_t len;
            CHECK(!perfev_get_feature(m, 200, &data, &len) && len == 8 && !memcmp(data, "own data", 8));
            CHECK(!perfev_get_feature(m, PERFEV_FEATURE_OSRELEASE, &data, &len) &&
                  perfev_get_feature(m, 201, &data, &len) == -ENOENT);
            FAILS(perfev_read(m, 0, NULL, 0), STATE, "recording");
            OK(perfev_close(m));
        }
    }
}

static int copy_record(void *writer, const perfev_record *record) {
    return perfev_writer_add(writer, record->bytes, record->n_bytes) < 0;
}

static int keep_cpu(void *cpu, const perfev_record *record) {
    CHECK(record->type != PERFEV_RECORD_SAMPLE || record->cpu == *(int *)cpu);
    return 0;
}

TEST(a_replay_can_be_written_again_and_filtered_by_cpu) {
    int original = scratch_file(), copy = scratch_file(), cpu = sched_getcpu();
    pin_to(cpu);
    uint64_t samples = record_faults(original, 0, 3);
    perfev_monitor *m = replay(original, 0);
    perfev_writer *writer;
    OK(perfev_writer_open(copy, m, 0, &writer));
    FAILS(perfev_writer_add(writer, "\11\0\0\0\0\0\20\0", 8), FORMAT, "within a record");
    drain_to_end(m, copy_record, writer);
    OK(perfev_writer_close(writer));
    for (int wanted = cpu; wanted <= cpu + 1; wanted++) {
        char list[16];
        snprintf(list, sizeof list, "%d", wanted);
        OK(perfev_open_file(copy, OPTS(.cpus = list), &m));
        drain_to_end(m, keep_cpu, &wanted);
        CHECK(stats_of(m).samples == (wanted == cpu ? samples : 0) && !strcmp(event_of(m, 0)->name, "first"));
    }
}

TEST(a_cut_off_file_gives_every_whole_record_and_then_says_so) {
    int fd = scratch_file();
    uint64_t samples = record_faults(fd, 0, 2), before = samples;
    for (off_t len = length_of(fd) - 1; len >= 0; len -= len > 1000 ? 997 : 13) {
        CHECK(!ftruncate(fd, len));
        perfev_monitor *m;
        tally seen = {0};
        int result = perfev_open_file(fd, NULL, &m);
        while (result >= 0) result = perfev_drain(m, -1, tally_record, &seen);
        EQUAL(perfev_last_error()->reason, len ? PERFEV_REASON_TRUNCATED : PERFEV_REASON_FORMAT);
        BETWEEN(before - seen.samples, 0, 997 / 56 + 1);
        before = seen.samples;
        OK(perfev_close(m));
    }
}

TEST(a_killed_writer_leaves_its_records_readable) {
    int fd = scratch_file();
    if (!fork()) {
        perfev_monitor *m = open_faults();
        perfev_writer *writer;
        CHECK(!perfev_writer_open(fd, m, 0, &writer) && !perfev_enable(m));
        fault(100);
        perfev_drain_raw(m, 0, write_span, writer);
        raise(SIGKILL);
    }
    wait(NULL);
    perfev_monitor *m = replay(fd, 0);
    tally seen = {0};
    CHECK(perfev_drain(m, -1, tally_record, &seen) > 0 && seen.samples >= 200 &&
          !strcmp(event_of(m, 0)->name, "page-faults:u"));
    FAILS(perfev_drain(m, -1, tally_record, &seen), TRUNCATED, "killed");
}

TEST(a_full_disk_or_a_closed_pipe_is_an_error_and_no_signal) {
    int fd = scratch_file(), ends[2];
    perfev_monitor *m = open_faults();
    perfev_writer *writer;
    struct rlimit original;
    CHECK(!getrlimit(RLIMIT_FSIZE, &original) &&
          !setrlimit(RLIMIT_FSIZE, &(struct rlimit){50001, original.rlim_max}));
    CHECK(!perfev_writer_open(fd, m, 0, &writer) && !perfev_enable(m));
    do fault(100);
    while (perfev_drain_raw(m, 0, write_span, writer) >= 0);
    CHECK(!setrlimit(RLIMIT_FSIZE, &original));
    FAILS(perfev_writer_close(writer), IO, "readable");
    tally seen = {0};
    drain_to_end(replay(fd, 0), tally_record, &seen);
    CHECK(seen.samples > 50000 / 1200);
    CHECK(!pipe(ends) && !close(ends[0]) && perfev_writer_open(ends[1], m, 0, &writer) == -EPIPE);
    EQUAL(perfev_writer_open(open("/dev/full", O_WRONLY), m, 0, &writer), -ENOSPC);
}

TEST(what_cannot_be_read_is_refused_by_name) {
    const char *cases[][2] = {{"2ELIFREP\0\0\0\0\0\0\0h", "big-endian"},
                              {"#!/bin/sh\nexit 0;", "not a perf.data"},
                              {"PERFFILEh\0\0\0\0\0\0\0", "before Linux 3.4"}};
    perfev_monitor *m;
    for (size_t i = 0; i < LENGTH(cases); i++) {
        int fd = scratch_file();
        EQUAL(write(fd, cases[i][0], 16), 16);
        FAILS(perfev_open_file(fd, NULL, &m), FORMAT, cases[i][1]);
    }
    FAILS(perfev_open_file(open("/", O_RDONLY), NULL, &m), FORMAT, "directory");
}

static int add_to_report(void *report, const perfev_record *record) {
    return perfev_report_add(report, record) < 0;
}

char touched_array[200 << 14];

static void spin_and_touch(void) {
    prctl(PR_SET_THP_DISABLE, 1, 0, 0, 0); // a huge page would take the place of many faults
    touch(touched_array, 200);
    spin_ms(60);
}

static const perfev_row *top_row(const char *spec, const char *keys, uint64_t freq) {
    perfev_monitor *m = OPEN(
        spec, .freq = freq, .flags = PERFEV_FALLBACK | PERFEV_SYNTHESIZE | PERFEV_DATA_MAPS | PERFEV_INHERIT);
    perfev_report *report;
    FAILS(perfev_report_new(m, "comm,symbl", NULL, &report), ARGUMENT, "did you mean 'symbol'?");
    CHECK(!perfev_report_new(m, keys, NULL, &report) && !perfev_enable(m));
    child target = fork_held(spin_and_touch); // which inherits the mappings
    release(target);
    reap(target);
    OK(perfev_disable(m));
    drain_all(m, add_to_report, report);
    const perfev_location *place =
        perfev_report_resolve(report, target.pid, (uintptr_t)touched_array + 100000);
    CHECK(!strcmp(place->symbol, "touched_array") && place->offset == 100000 &&
          strstr(place->file, "c-tests"));
    CHECK(!*perfev_report_resolve(report, target.pid, 8)->file &&
          !strcmp(perfev_report_thread_name(report, target.pid), "c-tests"));
    CHECK(!perfev_close(m) && !perfev_report_row(report, 100000) && perfev_report_row(report, 0));
    return perfev_report_row(report, 0);
}

TEST(a_report_names_the_hot_function) {
    const perfev_row *row = top_row("cpu-clock:u", " Comm, dso ,sym\n", 997);
    CHECK(row->n_values == 3 && !strcmp(row->values[0], "c-tests") && !strcmp(row->values[1], "c-tests") &&
          !strcmp(row->values[2], "hot_function"));
    CHECK(row->share > 0.5 && row->period > 30000000);
}

TEST(a_fault_profile_names_the_array_that_is_touched) {
    perfev_events *events;
    if (!perfev_events_new(NULL, &events) && !perfev_events_add(events, "memory-ops"))
        skip("no-pmu", "this machine samples memory accesses itself");
    const perfev_row *row = top_row("memory-ops:u", "symbol_daddr,dso_daddr,sym,mem", 0);
    CHECK(!strcmp(row->values[0], "touched_array") && !strcmp(row->values[1], "c-tests") &&
          !strcmp(row->values[2], "touch") && !strcmp(row->values[3], "N/A"));
    BETWEEN(row->samples, 198, 200);
}

TEST(a_data_source_is_decoded_by_field) {
    perfev_mem mem = {.size = sizeof mem};
    OK(perfev_mem_decode(PERF_MEM_S(OP, LOAD) | PERF_MEM_S(LVL, HIT) | PERF_MEM_S(LVLNUM, RAM) |
                             PERF_MEM_S(REMOTE, REMOTE) | PERF_MEM_S(SNOOP, HITM) | PERF_MEM_S(TLB, MISS) |
                             PERF_MEM_S(TLB, L2),
                         &mem));
    CHECK(mem.op == PERFEV_MEM_LOAD && mem.level == PERFEV_MEM_RAM &&
          mem.flags == (PERFEV_MEM_HIT | PERFEV_MEM_REMOTE | PERFEV_MEM_SNOOP_HITM | PERFEV_MEM_TLB_MISS));
    CHECK(!strcmp(mem.level_text, "Remote RAM hit") && !strcmp(mem.tlb_text, "L2 miss") &&
          !strcmp(mem.snoop_text, "HitM") && !strcmp(mem.lock_text, "No"));
}

typedef struct {
    perfev_writer *writer;
    perfev_report *report;
} both_ways;

static int write_and_report(void *context, const perfev_record *record) {
    both_ways *to = context;
    return perfev_writer_add(to->writer, record->bytes, record->n_bytes) ||
           perfev_report_add(to->report, record);
}

TEST(decoded_records_are_written_by_rounds_and_reported_event_by_event) {
    perfev_monitor *m = OPEN("cpu-clock/period=1000000/u,faults/period=1/u", .flags = PERFEV_SYNTHESIZE);
    int fd = scratch_file();
    both_ways to;
    CHECK(!perfev_writer_open(fd, m, 0, &to.writer) && !perfev_report_new(m, "pid", NULL, &to.report) &&
          !perfev_enable(m));
    fault(50), spin_ms(20);
    OK(perfev_disable(m));
    drain_all(m, write_and_report, &to);
    OK(perfev_writer_end_round(to.writer));
    tally unfinished = {0};
    for (perfev_monitor *reader = replay(fd, 0); perfev_drain(reader, 0, tally_record, &unfinished) >= 0;) {
    }
    EQUAL(unfinished.samples, stats_of(m).samples);
    for (uint32_t event = 0; event < 2; event++)
        CHECK(perfev_report_row(to.report, event)->event == event &&
              perfev_report_row(to.report, event)->share == 1);
    FAILS(perfev_writer_open(fd, m, 0, &(perfev_writer *){0}), ARGUMENT, "O_TRUNC");
}
