// libperfev, through its shared library, beside the limit: hand-written C on raw system calls.
// The two take turns in one process on the same work, and the least time of each counts.
#ifndef BENCH_H
#define BENCH_H

#define _GNU_SOURCE
#include <fcntl.h>
#include <linux/perf_event.h>
#include <perfev.h>
#include <sched.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/ioctl.h>
#include <sys/mman.h>
#include <sys/syscall.h>
#include <sys/wait.h>
#include <time.h>
#include <unistd.h>

#define CHECK(condition) ((condition) ? (void)0 : give_up(#condition, __FILE__, __LINE__))
// Keeps the least time, in nanoseconds for each of `count`, that the statements have taken.
#define TIME(best, count, ...)                                                                               \
    do {                                                                                                     \
        double start_ = now_ns();                                                                            \
        __VA_ARGS__;                                                                                         \
        double each_ = (now_ns() - start_) / (count);                                                        \
        if (!(best) || each_ < (best)) (best) = each_;                                                       \
    } while (0)

_Noreturn void give_up(const char *what, const char *file, int line);
double now_ns(void);
void pin_to(int cpu);
int open_event(struct perf_event_attr *attr, int tid, int cpu, int leader);
void put_row(const char *work, double limit_ns, double ours_ns);

void bench_count(void);
void bench_open(void);
void bench_resolve(void);
void bench_drain(void);

#endif
