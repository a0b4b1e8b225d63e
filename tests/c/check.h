// The C tests' harness. Each test runs in a process of its own, so it may drop rights, mount, or crash.
#ifndef CHECK_H
#define CHECK_H

#define _GNU_SOURCE
#include <errno.h>
#include <fcntl.h>
#include <linux/perf_event.h>
#include <perfev.h>
#include <pthread.h>
#include <sched.h>
#include <semaphore.h>
#include <signal.h>
#include <stdatomic.h>
#include <stdbool.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/mman.h>
#include <sys/resource.h>
#include <sys/syscall.h>
#include <sys/wait.h>
#include <unistd.h>

#define LENGTH(array) (sizeof(array) / sizeof *(array))

// ---- runner.c ----

void add_test(const char *file, const char *name, void (*run)(void));
_Noreturn void fail(const char *file, int line, const char *format, ...)
    __attribute__((format(printf, 3, 4)));
// need is one word, which PERFEV_MAY_SKIP can list.
_Noreturn void skip(const char *need, const char *why);

#define TEST(name)                                                                                           \
    static void name(void);                                                                                  \
    __attribute__((constructor)) static void add_##name(void) {                                              \
        add_test(__FILE__, #name, name);                                                                     \
    }                                                                                                        \
    static void name(void)

#define CHECK(condition) ((condition) ? (void)0 : fail(__FILE__, __LINE__, "%s", #condition))
#define BETWEEN(value, low, high)                                                                            \
    do {                                                                                                     \
        long long value_ = (long long)(value), low_ = (long long)(low), high_ = (long long)(high);           \
        if (value_ < low_ || value_ > high_)                                                                 \
            fail(__FILE__, __LINE__, "%s is %lld, not %lld to %lld", #value, value_, low_, high_);           \
    } while (0)
#define EQUAL(value, expected)                                                                               \
    do {                                                                                                     \
        long long expected_ = (long long)(expected);                                                         \
        BETWEEN(value, expected_, expected_);                                                                \
    } while (0)
#define OK(call) CHECK((call) >= 0)
// The call fails for this reason, and its message or its hint has this text.
#define FAILS(call, why, text)                                                                               \
    do {                                                                                                     \
        int result_ = (call);                                                                                \
        CHECK(result_ < 0 && result_ == perfev_last_error()->code);                                          \
        EQUAL(perfev_last_error()->reason, PERFEV_REASON_##why);                                             \
        CHECK(error_says(text));                                                                             \
    } while (0)

// ---- needs.c: each skips the test if it cannot be met ----

void need_root(void);
void need_kernel_mode(void);
void need_tracefs(void);
// Returns two CPUs that this process may run on.
void need_two_cpus(int cpus[2]);
// The emulated Arm machine, whose settings tests may change; with exact, one whose counts are.
void need_guest(bool exact);
// A sanitizer takes page faults, memory and threads of its own.
void need_no_sanitizer(void);
// Continues as an ordinary user at paranoid level 2.
void become_user(void);

// ---- workloads.c ----

#define OPTS(...) (&(perfev_opts){.size = sizeof(perfev_opts), __VA_ARGS__})
#define ON_PID(pid)                                                                                          \
    .n_pids = 1, .pids = (int32_t[]) {                                                                       \
        pid                                                                                                  \
    }
#define OPEN(spec, ...) open_or_fail(__FILE__, __LINE__, spec, OPTS(__VA_ARGS__))
#define OPEN_FAILS(spec, opts, why, text) FAILS(perfev_open(spec, opts, &(perfev_monitor *){0}), why, text)

perfev_monitor *open_or_fail(const char *file, int line, const char *spec, const perfev_opts *opts);
bool error_says(const char *text);
const perfev_event *event_of(perfev_monitor *monitor, size_t index);
perfev_count total_of(perfev_monitor *monitor, size_t event);
perfev_stats stats_of(perfev_monitor *monitor);

typedef struct {
    uint64_t samples, others, lost, last_time, steps_back, by_type[32];
} tally;
// A callback, whose context is a tally.
int tally_record(void *context, const perfev_record *record);
// Drains what a disable or a flush has released.
void drain_all(perfev_monitor *monitor, perfev_record_fn callback, void *context);
void drain_to_end(perfev_monitor *monitor, perfev_record_fn callback, void *context);

size_t page_bytes(void);
char *fresh_pages(size_t count);
void touch(volatile char *pages, size_t count);
// Causes this many page faults.
void fault(size_t count);
// Runs for this much CPU time, nearly all of it in hot_function.
void spin_ms(int ms);
bool is_in_hot_function(uint64_t address);
void pin_to(int cpu);
int own_tid(void);
uint64_t now_ms(void);
void write_file(const char *path, const char *text);
int count_fds(void);
int count_ring_mappings(void);
int count_threads(void);
long mapped_kib(void);
long resident_kib(void);
// An empty file without a name.
int scratch_file(void);

// A forked child that runs work once it is released, and then exits.
typedef struct {
    pid_t pid;
    int gate;
} child;
child fork_held(void (*work)(void));
void release(child held);
void reap(child held);

// Threads that wait until wake_threads, cause this many faults each, and exit.
void start_threads(int count, size_t faults);
void wake_threads(void);

// ---- breakpoints.c ----

// Breakpoints on these count n writes as exactly n events, whatever else the thread does.
extern volatile uint32_t watched[2][2];
void write_watched(int which, int count);
// The event string for a breakpoint on one of them, with terms such as "/period=1/". It skips without
// breakpoints.
const char *watch_spec(int which, const char *terms);
// The same as an attr.
struct perf_event_attr watch_attr(int which, uint64_t period);
int bare_open(const struct perf_event_attr *attr, int tid, int cpu, int leader);
// A list of raw attrs, each in a group of its own.
perfev_events *list_of(const struct perf_event_attr *attrs, size_t count);

// A thread that writes to watched[0] whenever it is told to.
typedef struct {
    pthread_t thread;
    sem_t go, done;
    int32_t tid;
    int writes;
} worker;
void start_worker(worker *w);
// Returns when the writes are done.
void run_worker(worker *w, int writes);
// Returns when the thread has exited.
void end_worker(worker *w);

#endif
