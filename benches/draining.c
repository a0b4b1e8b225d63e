// Draining. The same page faults fill every contender's rings, so all must reach the same checksum.
#include "bench.h"
#include <sys/prctl.h>

enum { RING_BYTES = 512 << 10, CPUS = 2, STACK_BYTES = 8192 };
enum { RAW_LIMIT, RAW, DECODED_LIMIT, UNORDERED, ORDERED, CONTENDERS };

typedef struct {
    uint64_t samples, sum;
} sink;

typedef struct {
    int fd;
    struct perf_event_mmap_page *control;
} ring;

static size_t page;
static struct perf_event_attr attr;

static int on_record(void *context, const perfev_record *sample) {
    sink *to = context;
    to->samples++;
    to->sum += sample->ip + sample->tid + !!sample->time;
    if (sample->n_callchain) to->sum += sample->callchain[sample->n_callchain - 1];
    if (sample->n_stack) to->sum += sample->n_stack + sample->regs[sample->n_regs - 1];
    return 0;
}

static void on_raw_record(sink *to, const uint64_t *words) {
    to->samples++;
    to->sum += words[2];
}

// Called through pointers, as a library's callbacks are.
static perfev_record_fn volatile record_callback = on_record;
static void (*volatile raw_callback)(sink *, const uint64_t *) = on_raw_record;

static int on_span(void *to, const void *bytes, size_t len) {
    void (*callback)(sink *, const uint64_t *) = raw_callback;
    for (const char *at = bytes, *end = at + len; at < end;
         at += ((const struct perf_event_header *)at)->size)
        if (((const struct perf_event_header *)at)->type == PERF_RECORD_SAMPLE)
            callback(to, (const uint64_t *)at);
    return 0;
}

// One test for each field, in the kernel's order, and no check of bounds.
static inline void decode(uint64_t type, int n_regs, const uint64_t *at, perfev_record *sample) {
    if (type & PERF_SAMPLE_IDENTIFIER) sample->id = *at++;
    if (type & PERF_SAMPLE_IP) sample->ip = *at++;
    if (type & PERF_SAMPLE_TID) sample->pid = (int32_t)*at, sample->tid = (int32_t)(*at >> 32), at++;
    if (type & PERF_SAMPLE_TIME) sample->time = *at++;
    if (type & PERF_SAMPLE_ADDR) sample->addr = *at++;
    if (type & PERF_SAMPLE_ID) sample->id = *at++;
    if (type & PERF_SAMPLE_STREAM_ID) sample->stream_id = *at++;
    if (type & PERF_SAMPLE_CPU) sample->cpu = (int32_t)*at++;
    if (type & PERF_SAMPLE_PERIOD) sample->period = *at++;
    if (type & PERF_SAMPLE_CALLCHAIN)
        sample->n_callchain = (uint32_t)*at, sample->callchain = at + 1, at += 1 + *at;
    if (type & PERF_SAMPLE_REGS_USER && *at++) sample->regs = at, sample->n_regs = n_regs, at += n_regs;
    if (type & PERF_SAMPLE_STACK_USER)
        sample->stack = at + 1, sample->n_stack = *at ? (uint32_t)at[1 + *at / 8] : 0;
}

static inline __attribute__((always_inline)) void walk(const ring *self, sink *to, int decodes) {
    static uint64_t scratch[8192];
    const char *data = (const char *)self->control + page;
    uint64_t tail = self->control->data_tail,
             head = __atomic_load_n(&self->control->data_head, __ATOMIC_ACQUIRE), type = attr.sample_type;
    perfev_record sample = {0};
    perfev_record_fn on_sample = record_callback;
    void (*on_raw)(sink *, const uint64_t *) = raw_callback;
    int n_regs = __builtin_popcountll(attr.sample_regs_user);
    while (tail < head) {
        size_t at = tail % RING_BYTES;
        const struct perf_event_header *header = (const void *)(data + at);
        tail += header->size;
        if (at + header->size > RING_BYTES) {
            memcpy(mempcpy(scratch, header, RING_BYTES - at), data, at + header->size - RING_BYTES);
            header = (const void *)scratch;
        }
        if (header->type != PERF_RECORD_SAMPLE) continue;
        if (decodes)
            decode(type, n_regs, (const uint64_t *)(header + 1), &sample), on_sample(to, &sample);
        else
            on_raw(to, (const uint64_t *)header);
    }
    __atomic_store_n(&self->control->data_tail, tail, __ATOMIC_RELEASE);
}

// Under 12 to 35 frames, so that call chains vary in length.
__attribute__((noinline)) static void touch(int depth, volatile const char *address) {
    depth ? touch(depth - 1, address) : (void)*address;
    __asm__ volatile("");
}

static void fill_rings(size_t faults) {
    volatile char live_stack[STACK_BYTES] = {0};
    char *area = mmap(NULL, CPUS * faults * page, PROT_READ, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0),
         *next = area;
    madvise(area, CPUS * faults * page, MADV_NOHUGEPAGE);
    for (int cpu = CPUS; cpu--;) {
        pin_to(cpu);
        prctl(PR_TASK_PERF_EVENTS_ENABLE);
        for (size_t i = 0; i < faults; i++, next += page) touch(12 + rand() % 24, next);
        prctl(PR_TASK_PERF_EVENTS_DISABLE);
    }
    munmap(area + live_stack[0], CPUS * faults * page);
}

static void drain_with(int contender, perfev_monitor *monitor, const ring *rings, sink *to) {
    for (int cpu = 0; cpu < CPUS && contender == RAW_LIMIT; cpu++) walk(&rings[cpu], to, 0);
    for (int cpu = 0; cpu < CPUS && contender == DECODED_LIMIT; cpu++) walk(&rings[cpu], to, 1);
    if (contender == RAW) perfev_drain_raw(monitor, 0, on_span, to);
    if (contender >= UNORDERED) perfev_drain(monitor, 0, on_record, to);
}

// New rings in a new order each time, as their place in memory matters as much as the code.
static void run_rounds(uint64_t fields, size_t record_bytes, int first, double *best) {
    perfev_monitor *monitors[CONTENDERS] = {0};
    ring rings[CONTENDERS][CPUS] = {0};
    perfev_opts opts = {
        .size = sizeof opts, .period = 1, .sample = fields, .ring_bytes = RING_BYTES, .cpus = "0-1"};
    CHECK(!perfev_open("faults:u", &opts, &monitors[ORDERED]));
    memcpy(&attr, perfev_events_get(perfev_get_events(monitors[ORDERED]), 0)->parts[0]->attr,
           sizeof attr < 136 ? sizeof attr : 136);
    opts.flags = PERFEV_UNORDERED;
    for (int turn = 0; turn < ORDERED; turn++) {
        int who = (first + turn) % ORDERED;
        if (who == RAW || who == UNORDERED) CHECK(!perfev_open("faults:u", &opts, &monitors[who]));
        for (int cpu = 0; cpu < CPUS && !monitors[who]; cpu++) {
            int fd = open_event(&attr, 0, cpu, -1);
            rings[who][cpu] =
                (ring){fd, mmap(NULL, page + RING_BYTES, PROT_READ | PROT_WRITE, MAP_SHARED, fd, 0)};
            CHECK(rings[who][cpu].control != MAP_FAILED);
        }
    }
    for (int round = 0; round < CONTENDERS; round++) {
        sink sinks[CONTENDERS] = {0};
        fill_rings(RING_BYTES / record_bytes * 9 / 10);
        perfev_flush(monitors[ORDERED]);
        for (int turn = 0; turn < CONTENDERS; turn++) {
            int who = (round + turn) % CONTENDERS;
            TIME(best[who], sinks[who].samples, drain_with(who, monitors[who], rings[who], &sinks[who]));
        }
        for (int who = 0; who < CONTENDERS; who++)
            CHECK(sinks[who].samples &&
                  !memcmp(&sinks[who], &sinks[who <= RAW ? RAW_LIMIT : DECODED_LIMIT], sizeof(sink)));
    }
    for (int who = 0; who < CONTENDERS; who++) {
        for (int cpu = 0; cpu < CPUS && !monitors[who]; cpu++)
            munmap(rings[who][cpu].control, page + RING_BYTES), close(rings[who][cpu].fd);
        perfev_close(monitors[who]);
    }
}

void bench_drain(void) {
    static const struct {
        const char *name;
        uint64_t fields;
        size_t bytes;
    } FORMATS[] = {{"48 bytes", 0, 48},
                   {"call chains", PERFEV_SAMPLE_CALLCHAIN, 320},
                   {"8 KiB stacks", PERFEV_SAMPLE_REGS_USER | PERFEV_SAMPLE_STACK_USER, 8600}};
    static const char *const WAYS[] = {
        [RAW] = "raw spans", [UNORDERED] = "decoded, unordered", [ORDERED] = "decoded, in time order"};
    page = (size_t)sysconf(_SC_PAGESIZE);
    for (size_t format = 0; format < sizeof FORMATS / sizeof *FORMATS; format++) {
        double best[CONTENDERS] = {0};
        for (int set = 0; set < 12; set++)
            run_rounds(FORMATS[format].fields, FORMATS[format].bytes, set, best);
        for (int who = RAW; who < CONTENDERS; who++) {
            char work[64];
            snprintf(work, sizeof work, "drain %s: %s", FORMATS[format].name, WAYS[who] ? WAYS[who] : "");
            if (WAYS[who]) put_row(work, best[who == RAW ? RAW_LIMIT : DECODED_LIMIT], best[who]);
        }
    }
}
