// libperfev, through its shared library, beside the limit (hand-written C on raw system calls) and the peers.
// They take turns in one process on the same work, and checksums prove that it is the same.
#ifndef BENCH_H
#define BENCH_H

#define _GNU_SOURCE
#include <fcntl.h>
#include <linux/perf_event.h>
#include <poll.h>
#include <sched.h>
#include <stdint.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/ioctl.h>
#include <sys/mman.h>
#include <sys/prctl.h>
#include <sys/resource.h>
#include <sys/syscall.h>
#include <sys/wait.h>
#include <time.h>
#include <unistd.h>

#define LENGTH(array) ((int)(sizeof(array) / sizeof *(array)))
#define CHECK(condition) ((condition) ? (void)0 : give_up(#condition, __FILE__, __LINE__))
// Adds to a series the time that the statements take, in nanoseconds for each of `count`.
#define TIME(times, count, ...)                                                                              \
    do {                                                                                                     \
        double start_ = now_ns();                                                                            \
        __VA_ARGS__;                                                                                         \
        double took_ = now_ns() - start_;                                                                    \
        note(&(times), took_ / (count));                                                                     \
    } while (0)
// Each contender that can do something.
#define EACH(who, member)                                                                                    \
    for (int who = 0; who < n_contenders; who++)                                                             \
        if (contenders[who]->member)

enum { GROUP = 4, CPUS = 2, RING_BYTES = 512 << 10, STACK_BYTES = 8192, REGS_MASK = 0xff0fff };
#define GROUP_SPEC "{faults,cs,migrations,minor-faults}:u"
enum { LIMIT, OURS, MAX_CONTENDERS = 8 };
// Samples of 48 bytes, and what is added to them.
enum { PLAIN, CALL_CHAIN, STACK, PAYLOAD };

// One contender's measurements in one run. Their median is what counts.
typedef struct {
    int count;
    double values[512];
} series;

// What a callback adds up.
typedef struct {
    uint64_t samples, lost, sum;
} sink;

// What the limit and the peers decode a sample into. peers/crates/lib.rs repeats these structs.
typedef struct {
    uint64_t ip, time;
    uint32_t pid, tid, cpu, n_callchain, n_stack;
    const uint64_t *callchain, *regs;
    const void *stack;
} sample;

// For this struct and for perfev_record, so that every contender's callback does the same.
#define ADD_SAMPLE(to, from)                                                                                 \
    do {                                                                                                     \
        (to)->samples++;                                                                                     \
        (to)->sum += (from)->ip + (from)->tid + !!(from)->time;                                              \
        if ((from)->n_callchain) (to)->sum += (from)->callchain[(from)->n_callchain - 1];                    \
        if ((from)->n_stack) (to)->sum += (from)->n_stack + (from)->regs[8];                                 \
    } while (0)

// Every page fault of a thread, or with PAYLOAD every hit of a tracepoint, into one ring for each CPU.
typedef struct {
    int tid, format, is_ordered;
    uint64_t tracepoint;
    // The peers always take RING_BYTES.
    size_t ring_bytes;
} sampling;

typedef void raw_fn(sink *to, const uint64_t *from_ip);
typedef void sample_fn(sink *to, const sample *decoded);

// Any function may be NULL, and an open may give NULL.
typedef struct {
    const char *name;
    // A disabled group of the first members of GROUP_EVENTS, on each thread.
    void *(*open)(int members, const int *tids, int n_tids);
    // The sum of the group's values.
    uint64_t (*read)(void *group);
    void (*enable)(void *group, int on);
    void (*close)(void *group);
    // -1 on failure. Otherwise, if it is to be checked, the attr's config.
    long (*resolve)(const char *spec, int is_checked);
    // They come enabled.
    void *(*open_rings)(const sampling *what);
    void (*drain_raw)(void *rings, raw_fn *each, sink *to);
    void (*drain_decoded)(void *rings, sample_fn *each, sink *to);
    // Sleeps and drains until the target is gone.
    void (*consume)(void *rings, sample_fn *each, sink *to);
    void (*close_rings)(void *rings);
} contender;

extern const contender limit, ours, *contenders[MAX_CONTENDERS];
extern int n_contenders;
extern size_t page_bytes;

// limit.c
struct perf_event_attr counting_attr(int member);
struct perf_event_attr sampling_attr(const sampling *what);
int open_event(struct perf_event_attr *attr, int tid, int cpu, int leader);
// Hands each ring's bytes to the callback, as perfev_drain_raw does.
void drain_spans(void *rings, int (*each)(void *context, const void *bytes, size_t len), void *context);

// workloads.c
raw_fn on_raw;
sample_fn on_sample;
void pin_to(int cpu);
void *shared_memory(size_t bytes);
void fault(long count);
// A child with this many sleeping threads, the first of which has its pid.
int *start_sleepers(int count);
void end_child(pid_t pid);
// 0 where the C library does not tell.
long heap_bytes(void);

// main.c
_Noreturn void give_up(const char *what, const char *file, int line);
double now_ns(void);
void note(series *to, double value);
// One series for each contender; an empty one where it took no part.
void put_row(const char *work, const char *unit, series *each);
// For work with a peer of its own. `bound`, which is the limit's, and `theirs` may be NULL.
void put_figures(const char *work, const char *unit, series *own, series *bound, const char *peer,
                 series *theirs);
void put_skipped(const char *work, const char *why);

void bench_count(void);
void bench_instructions(void);
void bench_open(void);
void bench_resolve(void);
void bench_vendor(void);
void bench_scale(void);
void bench_drain(void);
void bench_order(void);
void bench_stream(void);
void bench_signal(void);
void bench_commands(void);
void bench_reports(void);

#endif
