// Time order alone, on more rings than the machine has CPUs. The library is shown a machine with that many,
// and this file stands in for the C library so as to give it rings of plain memory.
#include "bench.h"
#include <dlfcn.h>
#include <perfev.h>
#include <stdarg.h>

enum { MAX_RINGS = 256, RECORDS = 65536, BYTES = 8 << 20 };
#define EXHAUSTED UINT64_MAX

typedef struct {
    struct perf_event_header header;
    uint64_t id, ip, tid, time, cpu;
} record;

static int is_faking, n_rings;
static struct perf_event_mmap_page *controls[MAX_RINGS];

long syscall(long number, ...) {
    static long (*real)(long, ...);
    if (!real) real = dlsym(RTLD_NEXT, "syscall");
    va_list list;
    long a[6];
    va_start(list, number);
    for (int i = 0; i < 6; i++) a[i] = va_arg(list, long);
    va_end(list);
    return real(number, a[0], a[1], is_faking && number == SYS_perf_event_open ? 0 : a[2], a[3], a[4], a[5]);
}

void *mmap(void *address, size_t len, int prot, int flags, int fd, off_t offset) {
    if (!is_faking || fd < 0) return (void *)syscall(SYS_mmap, address, len, prot, flags, fd, offset);
    return controls[n_rings++] =
               (void *)syscall(SYS_mmap, NULL, len, prot, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0L);
}

static record *records_of(int ring) {
    return (record *)((char *)controls[ring] + page_bytes);
}

static int on_record(void *sum, const perfev_record *sample) {
    *(uint64_t *)sum = *(uint64_t *)sum * 31 + sample->ip;
    return 0;
}

static perfev_record_fn volatile callback = on_record;

// The limit is a loser tree on keys of time and ring, with each ring's next key loaded a step early, and
// runs from one ring passing the tree by. Its rings never wrap, and are each in order.
static struct cursor {
    const record *front, *next, *end;
    uint64_t next_key;
} cursors[MAX_RINGS];

static inline uint64_t key_of(int ring) {
    return cursors[ring].next < cursors[ring].end ? cursors[ring].next->time << 8 | ring : EXHAUSTED;
}

static inline void step(int ring) {
    struct cursor *at = &cursors[ring];
    at->front = at->next;
    if (at->next < at->end) at->next = (const record *)((const char *)at->next + at->next->header.size);
    __builtin_prefetch(at->next + 4);
    at->next_key = key_of(ring);
}

static uint64_t build(uint64_t *tree, int node) {
    if (node >= n_rings) return key_of(node - n_rings);
    uint64_t left = build(tree, 2 * node), right = build(tree, 2 * node + 1);
    tree[node] = left < right ? right : left;
    return left < right ? left : right;
}

static void merge(uint64_t *sum) {
    uint64_t tree[MAX_RINGS], winner = build(tree, 1);
    perfev_record sample = {0};
    perfev_record_fn deliver = callback;
    for (int ring = 0; ring < n_rings; ring++) step(ring);
    for (int streak = 0; winner != EXHAUSTED;) {
        int ring = winner & 255;
        uint64_t runner_up = streak < 4 ? 0 : EXHAUSTED;
        for (unsigned node = (n_rings + ring) / 2; node && runner_up; node /= 2)
            if (tree[node] < runner_up) runner_up = tree[node];
        do {
            const record *front = cursors[ring].front;
            winner = cursors[ring].next_key;
            sample.id = front->id, sample.ip = front->ip, sample.time = front->time,
            sample.cpu = (int32_t)front->cpu;
            sample.pid = (int32_t)front->tid, sample.tid = (int32_t)(front->tid >> 32);
            deliver(sum, &sample), step(ring);
        } while (winner < runner_up);
        for (unsigned node = (n_rings + ring) / 2; node; node /= 2) {
            uint64_t other = tree[node], least = other < winner ? other : winner;
            tree[node] = other ^ winner ^ least, winner = least;
        }
        streak = (streak + 1) * ((int)(winner & 255) == ring);
    }
}

// A kernel's ring is not quite in order, so a merge that is right must first look at every record's time.
static void check_order(void) {
    for (int ring = 0; ring < n_rings; ring++) {
        uint64_t newest = 0;
        for (const record *at = cursors[ring].next; at < cursors[ring].end;
             at = (const record *)((const char *)at + at->header.size))
            CHECK(at->time >= newest), newest = at->time;
    }
}

static perfev_monitor *open_fake(int rings) {
    char root[] = "/tmp/perfev-bench-XXXXXX", script[256];
    CHECK(mkdtemp(root));
    snprintf(script, sizeof script,
             "cd %s; mkdir -p sys/devices/system/cpu; echo 0-%d >sys/devices/system/cpu/online", root,
             rings - 1);
    CHECK(!system(script));
    perfev_monitor *monitor;
    perfev_opts opts = {.size = sizeof opts,
                        .period = 1,
                        .ring_bytes = BYTES,
                        .host = &(perfev_host){.size = sizeof(perfev_host), .root = root}};
    is_faking = 1, n_rings = 0;
    CHECK(!perfev_open("dummy:u", &opts, &monitor) && n_rings == rings);
    is_faking = 0;
    snprintf(script, sizeof script, "rm -r %s", root);
    CHECK(!system(script));
    return monitor;
}

// New records each round, or the branch predictor learns them. Returns their checksum.
static uint64_t fill(uint64_t *time, int burst) {
    uint64_t sum = 0;
    for (int ring = 0; ring < n_rings; ring++)
        cursors[ring].next = cursors[ring].end =
            records_of(ring) + controls[ring]->data_head / sizeof(record);
    for (int i = 0, ring = 0; i < RECORDS; i++) {
        if (rand() % burst == 0) ring = rand() % n_rings;
        *time += 1 + rand() % 2000, sum = sum * 31 + i;
        *(record *)cursors[ring].end++ =
            (record){{PERF_RECORD_SAMPLE, 0, sizeof(record)}, .ip = i, .time = *time};
        controls[ring]->data_head += sizeof(record);
        CHECK(controls[ring]->data_head < BYTES);
    }
    return sum;
}

void bench_order(void) {
    static const int RINGS[] = {8, 64, 256};
    for (int burst = 1; burst <= 64; burst *= 64)
        for (int i = 0; i < LENGTH(RINGS); i++) {
            series times[MAX_CONTENDERS] = {0}, checked = {0};
            for (int set = 0; set < 3; set++) {
                perfev_monitor *monitor = open_fake(RINGS[i]);
                // Whoever comes second finds the records in the cache, so only the first is timed.
                for (uint64_t round = 0, time = 0; round < 9; round++) {
                    uint64_t expected = fill(&time, burst), sums[2] = {0};
                    CHECK(!perfev_flush(monitor));
                    if (round % 3 == 1) TIME(times[LIMIT], RECORDS, merge(&sums[LIMIT]));
                    if (round % 3 == 2) TIME(checked, RECORDS, check_order(), merge(&sums[LIMIT]));
                    TIME(*(round % 3 || !round ? &(series){0} : &times[OURS]), RECORDS,
                         perfev_drain(monitor, 0, on_record, &sums[OURS]));
                    CHECK((round % 3 == 0 || sums[LIMIT] == expected) && sums[OURS] == expected);
                }
                perfev_close(monitor);
            }
            char work[64];
            snprintf(work, sizeof work, "order %d rings, %s", RINGS[i],
                     burst == 1 ? "at random" : "in bursts of 64");
            put_row(work, "ns", times);
            times[LIMIT] = checked;
            put_row("  if the limit first checks each ring's order", "ns", times);
        }
}
