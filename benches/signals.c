// A signal profiler: every page fault raises a signal, whose handler takes the sample and asks for one more.
#include "bench.h"
#include <perfev.h>
#include <signal.h>

enum { FAULTS = 2000, PAGES = 8 };

static perfev_monitor *monitor;
static int fd;
static struct perf_event_mmap_page *control;
static volatile uint64_t samples, last_ip;

static void take_by_hand(int signal) {
    (void)signal;
    const uint64_t *words = (const uint64_t *)((const char *)control + page_bytes);
    uint64_t tail = control->data_tail, head = __atomic_load_n(&control->data_head, __ATOMIC_ACQUIRE);
    size_t mask = PAGES * page_bytes / 8 - 1;
    while (tail < head) {
        const struct perf_event_header *header = (const void *)&words[tail / 8 & mask];
        if (header->type == PERF_RECORD_SAMPLE) samples++, last_ip = words[(tail / 8 + 1) & mask];
        tail += header->size;
    }
    __atomic_store_n(&control->data_tail, tail, __ATOMIC_RELEASE);
    ioctl(fd, PERF_EVENT_IOC_REFRESH, 1);
}

static void take_with_library(int signal) {
    (void)signal;
    uint64_t buffer[64];
    perfev_record record = {.size = sizeof record};
    while (perfev_take(monitor, &record, buffer, sizeof buffer) == 1)
        if (record.type == PERFEV_RECORD_SAMPLE) samples++, last_ip = record.ip;
    perfev_control(monitor, 0, 0, PERFEV_CONTROL_SHOTS, 1);
}

// The time includes the fault and the signal, which are most of it.
static void time_faults(series *times) {
    fault(FAULTS);
    samples = 0;
    TIME(*times, samples, fault(FAULTS));
    CHECK(samples >= FAULTS && samples < FAULTS + 20);
}

static void profile_by_hand(series *times) {
    struct perf_event_attr attr = sampling_attr(&(sampling){0});
    attr.disabled = 1, attr.watermark = 0;
    signal(SIGPROF, take_by_hand);
    fd = open_event(&attr, 0, -1, -1);
    control = mmap(NULL, (1 + PAGES) * page_bytes, PROT_READ | PROT_WRITE, MAP_SHARED, fd, 0);
    CHECK(control != MAP_FAILED && !fcntl(fd, F_SETFL, O_ASYNC) && !fcntl(fd, F_SETSIG, SIGPROF) &&
          !fcntl(fd, F_SETOWN_EX, &(struct f_owner_ex){F_OWNER_TID, getpid()}) &&
          !ioctl(fd, PERF_EVENT_IOC_REFRESH, 1));
    time_faults(times);
    signal(SIGPROF, SIG_IGN), munmap(control, (1 + PAGES) * page_bytes), close(fd);
}

static void profile_with_library(series *times) {
    perfev_opts opts = {.size = sizeof opts,
                        .flags = PERFEV_RING_PER_THREAD,
                        .period = 1,
                        .ring_bytes = PAGES * page_bytes,
                        .signal = SIGPROF};
    signal(SIGPROF, take_with_library);
    CHECK(!perfev_open("faults:u", &opts, &monitor) &&
          !perfev_control(monitor, 0, 0, PERFEV_CONTROL_SHOTS, 1));
    time_faults(times);
    signal(SIGPROF, SIG_IGN), perfev_close(monitor);
}

void bench_signal(void) {
    series times[MAX_CONTENDERS] = {0};
    for (int round = 0; round < 20; round++)
        profile_by_hand(&times[LIMIT]), profile_with_library(&times[OURS]);
    put_row("a signal profiler's sample", "ns", times);
}
