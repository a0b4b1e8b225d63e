// The limit: only the system calls that nobody can avoid, and no check of bounds.
#include "bench.h"

int open_event(struct perf_event_attr *attr, int tid, int cpu, int leader) {
    int fd = (int)syscall(SYS_perf_event_open, attr, tid, cpu, leader, PERF_FLAG_FD_CLOEXEC);
    CHECK(fd >= 0);
    return fd;
}

struct perf_event_attr counting_attr(int member) {
    static const int GROUP_EVENTS[GROUP] = {PERF_COUNT_SW_PAGE_FAULTS, PERF_COUNT_SW_CONTEXT_SWITCHES,
                                            PERF_COUNT_SW_CPU_MIGRATIONS, PERF_COUNT_SW_PAGE_FAULTS_MIN};
    return (struct perf_event_attr){.type = PERF_TYPE_SOFTWARE,
                                    .size = sizeof(struct perf_event_attr),
                                    .config = GROUP_EVENTS[member],
                                    .read_format =
                                        PERF_FORMAT_TOTAL_TIME_ENABLED | PERF_FORMAT_TOTAL_TIME_RUNNING,
                                    .disabled = !member,
                                    .exclude_kernel = 1,
                                    .exclude_hv = 1};
}

typedef struct {
    int members, n_fds, fds[];
} group;

static void *open_group(int members, const int *tids, int n_tids) {
    group *self = malloc(sizeof *self + sizeof(int) * members * n_tids);
    *self = (group){members, members * n_tids};
    for (int *fds = self->fds; n_tids--; fds += members, tids++)
        for (int i = 0; i < members; i++) {
            struct perf_event_attr attr = counting_attr(i);
            if (!i && members > 1) attr.read_format |= PERF_FORMAT_GROUP;
            fds[i] = open_event(&attr, *tids, -1, i ? fds[0] : -1);
        }
    return self;
}

static uint64_t read_group(void *opened) {
    group *self = opened;
    uint64_t words[3 + GROUP];
    CHECK(read(self->fds[0], words, sizeof words) > 0);
    return self->members == 1 ? words[0] : words[3] + words[4] + words[5] + words[6];
}

static void enable_group(void *opened, int on) {
    CHECK(!ioctl(((group *)opened)->fds[0], on ? PERF_EVENT_IOC_ENABLE : PERF_EVENT_IOC_DISABLE, 0));
}

static void close_group(void *opened) {
    for (group *self = opened; self->n_fds--;) close(self->fds[self->n_fds]);
    free(opened);
}

static long number_in(const char *path, size_t offset) {
    char text[64] = "";
    int fd = open(path, O_RDONLY);
    return fd < 0 || read(fd, text, sizeof text - 1) <= 0 || close(fd) ? -1 : strtol(text + offset, NULL, 0);
}

#define MSR "/sys/bus/event_source/devices/msr/"

static long resolve(const char *spec, int is_checked) {
    (void)is_checked;
    if (strcmp(spec, "msr/tsc/")) return number_in("/sys/kernel/tracing/events/sched/sched_switch/id", 0);
    number_in(MSR "type", 0), number_in(MSR "format/event", 0);
    return number_in(MSR "events/tsc", strlen("event="));
}

struct perf_event_attr sampling_attr(const sampling *what) {
    static const uint64_t FIELDS[] = {[CALL_CHAIN] = PERF_SAMPLE_CALLCHAIN,
                                      [STACK] = PERF_SAMPLE_REGS_USER | PERF_SAMPLE_STACK_USER,
                                      [PAYLOAD] = PERF_SAMPLE_RAW};
    struct perf_event_attr attr = {.type = PERF_TYPE_SOFTWARE,
                                   .size = sizeof attr,
                                   .config = PERF_COUNT_SW_PAGE_FAULTS,
                                   .sample_period = 1,
                                   .sample_type = PERF_SAMPLE_IP | PERF_SAMPLE_TID | PERF_SAMPLE_TIME |
                                                  PERF_SAMPLE_CPU | PERF_SAMPLE_PERIOD | FIELDS[what->format],
                                   .exclude_kernel = 1,
                                   .exclude_hv = 1,
                                   .watermark = 1};
    if (what->format == STACK) attr.sample_regs_user = REGS_MASK, attr.sample_stack_user = STACK_BYTES;
    if (what->format == PAYLOAD) attr.type = PERF_TYPE_TRACEPOINT, attr.config = what->tracepoint;
    return attr;
}

typedef struct {
    uint64_t fields;
    size_t bytes;
    struct pollfd fds[CPUS];
    struct perf_event_mmap_page *controls[CPUS];
} rings;

static void *open_rings(const sampling *what) {
    rings *self = malloc(sizeof *self);
    struct perf_event_attr attr = sampling_attr(what);
    self->fields = attr.sample_type, self->bytes = what->ring_bytes;
    for (int cpu = 0; cpu < CPUS; cpu++) {
        self->fds[cpu] = (struct pollfd){.fd = open_event(&attr, what->tid, cpu, -1), .events = POLLIN};
        self->controls[cpu] =
            mmap(NULL, page_bytes + self->bytes, PROT_READ | PROT_WRITE, MAP_SHARED, self->fds[cpu].fd, 0);
        CHECK(self->controls[cpu] != MAP_FAILED);
    }
    return self;
}

// One test for each field, in the kernel's order.
static inline void decode(uint64_t fields, const uint64_t *at, sample *into) {
    if (fields & PERF_SAMPLE_IDENTIFIER) at++;
    if (fields & PERF_SAMPLE_IP) into->ip = *at++;
    if (fields & PERF_SAMPLE_TID) into->pid = (uint32_t)*at, into->tid = (uint32_t)(*at >> 32), at++;
    if (fields & PERF_SAMPLE_TIME) into->time = *at++;
    if (fields & PERF_SAMPLE_ADDR) at++;
    if (fields & PERF_SAMPLE_ID) at++;
    if (fields & PERF_SAMPLE_STREAM_ID) at++;
    if (fields & PERF_SAMPLE_CPU) into->cpu = (uint32_t)*at++;
    if (fields & PERF_SAMPLE_PERIOD) at++;
    if (fields & PERF_SAMPLE_CALLCHAIN)
        into->n_callchain = (uint32_t)*at, into->callchain = at + 1, at += 1 + *at;
    if (fields & PERF_SAMPLE_RAW) at += (*(const uint32_t *)at + 4) / 8;
    if (fields & PERF_SAMPLE_REGS_USER && *at++) into->regs = at, at += __builtin_popcount(REGS_MASK);
    if (fields & PERF_SAMPLE_STACK_USER)
        into->stack = at + 1, into->n_stack = *at ? (uint32_t)at[1 + *at / 8] : 0;
}

static inline __attribute__((always_inline)) void walk(rings *self, raw_fn *raw, sample_fn *decoded,
                                                       int decodes, sink *to) {
    static uint64_t scratch[8192];
    sample one = {0};
    for (int cpu = 0; cpu < CPUS; cpu++) {
        struct perf_event_mmap_page *control = self->controls[cpu];
        const char *data = (const char *)control + page_bytes;
        uint64_t tail = control->data_tail, head = __atomic_load_n(&control->data_head, __ATOMIC_ACQUIRE),
                 fields = self->fields, bytes = self->bytes;
        while (tail < head) {
            size_t at = tail & (bytes - 1);
            const struct perf_event_header *header = (const void *)(data + at);
            tail += header->size;
            // Where sizes vary, no header can be loaded before the last one has come from memory.
            for (int line = 0; fields & PERF_SAMPLE_CALLCHAIN && line < 4; line++)
                __builtin_prefetch(data + at + 2048 + 64 * line);
            if (at + header->size > bytes) {
                memcpy(mempcpy(scratch, header, bytes - at), data, at + header->size - bytes);
                header = (const void *)scratch;
            }
            const uint64_t *body = (const uint64_t *)(header + 1);
            if (header->type == PERF_RECORD_SAMPLE)
                decodes ? (decode(fields, body, &one), decoded(to, &one)) : raw(to, body);
            else if (header->type == PERF_RECORD_LOST)
                to->lost += body[1];
        }
        __atomic_store_n(&control->data_tail, tail, __ATOMIC_RELEASE);
    }
}

static void drain_raw(void *self, raw_fn *each, sink *to) {
    walk(self, each, NULL, 0, to);
}

static void drain_decoded(void *self, sample_fn *each, sink *to) {
    walk(self, NULL, each, 1, to);
}

void drain_spans(void *opened, int (*each)(void *context, const void *bytes, size_t len), void *context) {
    for (int cpu = 0; cpu < CPUS; cpu++) {
        struct perf_event_mmap_page *control = ((rings *)opened)->controls[cpu];
        uint64_t tail = control->data_tail, head = __atomic_load_n(&control->data_head, __ATOMIC_ACQUIRE);
        CHECK(head <= control->data_size);
        each(context, (const char *)control + page_bytes + tail, head - tail);
        __atomic_store_n(&control->data_tail, head, __ATOMIC_RELEASE);
    }
}

static void consume(void *opened, sample_fn *each, sink *to) {
    rings *self = opened;
    do poll(self->fds, CPUS, -1), drain_decoded(self, each, to);
    while (!(self->fds[0].revents & POLLHUP));
}

static void close_rings(void *opened) {
    rings *self = opened;
    for (int cpu = 0; cpu < CPUS; cpu++)
        munmap(self->controls[cpu], page_bytes + self->bytes), close(self->fds[cpu].fd);
    free(self);
}

const contender limit = {"limit",    open_group, read_group,    enable_group, close_group, resolve,
                         open_rings, drain_raw,  drain_decoded, consume,      close_rings};
