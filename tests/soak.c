// usage: soak SECONDS, as root
// Samples the whole system while threads and processes come and go, and a slow callback now and then forces
// loss. Memory and descriptors must stay flat, and every fault must be delivered or counted as lost, but for
// those that the kernel itself counts and never reports.
#define _GNU_SOURCE
#include <dirent.h>
#include <inttypes.h>
#include <linux/perf_event.h>
#include <perfev.h>
#include <pthread.h>
#include <signal.h>
#include <stdio.h>
#include <stdlib.h>
#include <sys/ioctl.h>
#include <sys/mman.h>
#include <sys/prctl.h>
#include <sys/syscall.h>
#include <sys/wait.h>
#include <unistd.h>

#define NEED(what)                                                                                           \
    ((what) ? (void)0 : (fprintf(stderr, "%s\n%s\n", #what, perfev_last_error()->message), exit(1)))

enum { LOOKS = 10, QUEUE_BYTES = 4 << 20, SLACK_KIB = 2048 };

typedef struct {
    perfev_monitor *monitor;
    // For the monitor that has side-band records too, whose loss cannot be told from that of samples.
    perfev_report *report;
    uint64_t samples, lost;
} consumer;

// Samples one CPU's faults without the library, into a ring that is never drained.
typedef struct {
    int fd;
    struct perf_event_mmap_page *ring;
} witness;

static witness open_witness(int cpu) {
    enum { FORMAT_LOST = 1 << 4 };
    struct perf_event_attr attr = {.type = PERF_TYPE_SOFTWARE,
                                   .size = sizeof attr,
                                   .config = PERF_COUNT_SW_PAGE_FAULTS,
                                   .sample_period = 1,
                                   .read_format = FORMAT_LOST,
                                   .disabled = 1};
    int fd = (int)syscall(SYS_perf_event_open, &attr, -1, cpu, -1, PERF_FLAG_FD_CLOEXEC);
    void *ring = mmap(NULL, 2 * (size_t)getpagesize(), PROT_READ | PROT_WRITE, MAP_SHARED, fd, 0);
    NEED(ring != MAP_FAILED && !ioctl(fd, PERF_EVENT_IOC_ENABLE, 0));
    return (witness){fd, ring};
}

// Returns how many faults were counted, but neither sampled nor lost.
static uint64_t close_witness(witness self) {
    struct {
        uint64_t count, lost;
    } read_out;
    NEED(!ioctl(self.fd, PERF_EVENT_IOC_DISABLE, 0) && read(self.fd, &read_out, sizeof read_out) > 0);
    uint64_t samples = self.ring->data_head / sizeof(struct perf_event_header);
    munmap(self.ring, 2 * (size_t)getpagesize()), close(self.fd);
    return read_out.count - read_out.lost - samples;
}

static void *touch_pages(void *unused) {
    size_t len = 200 * (size_t)getpagesize();
    volatile char *pages = mmap(NULL, len, PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
    for (size_t at = 0; at < len; at += getpagesize()) pages[at] = 1;
    munmap((void *)pages, len);
    return unused;
}

static void churn(void) {
    prctl(PR_SET_PDEATHSIG, SIGKILL);
    for (pthread_t threads[8];; wait(NULL)) {
        if (!fork()) execlp("true", "true", NULL), _exit(1);
        for (int i = 0; i < 8; i++) NEED(!pthread_create(&threads[i], NULL, touch_pages, NULL));
        for (int i = 0; i < 8; i++) pthread_join(threads[i], NULL);
    }
}

// A queue takes its memory as it fills. If this one first did so late in the run, that would look like a
// leak.
static void wait_until_queue_is_full(perfev_monitor *monitor) {
    perfev_stats stats = {.size = sizeof stats};
    while (!stats.lost_queue) usleep(100000), NEED(!perfev_get_stats(monitor, &stats));
}

static int on_record(void *context, const perfev_record *record) {
    consumer *self = context;
    if (record->type == PERFEV_RECORD_LOST) self->lost += ((const perfev_lost *)record->body)->lost;
    if (record->type == PERFEV_RECORD_SAMPLE && ++self->samples % 500000 == 0 && !self->report)
        usleep(300000);
    if (record->type == PERFEV_RECORD_SAMPLE && self->samples == 1 && self->report)
        wait_until_queue_is_full(self->monitor);
    return self->report && perfev_report_add(self->report, record);
}

static long resident_kib(void) {
    long pages;
    FILE *statm = fopen("/proc/self/statm", "r");
    NEED(statm && fscanf(statm, "%*s %ld", &pages) == 1 && !fclose(statm));
    return pages * (getpagesize() / 1024);
}

static int count_fds(void) {
    int count = 0;
    DIR *folder = opendir("/proc/self/fd");
    while (readdir(folder)) count++;
    return closedir(folder), count;
}

static void settle(consumer *self, const char *name, uint64_t unreported) {
    perfev_stats stats = {.size = sizeof stats};
    perfev_count count;
    NEED(!perfev_unsubscribe(self->monitor));
    while (perfev_drain(self->monitor, 0, on_record, self) > 0) {
    }
    NEED(!perfev_get_stats(self->monitor, &stats) &&
         perfev_read(self->monitor, PERFEV_TOTAL, &count, 1) == 1);
    printf("%s: %" PRIu64 " counted, %" PRIu64 " samples, %" PRIu64 " lost in rings, %" PRIu64
           " in the queue, %" PRIu64 " late\n",
           name, count.value, self->samples, stats.lost_kernel, stats.lost_queue, stats.late);
    NEED(self->samples == stats.samples &&
         self->lost == stats.lost_kernel + stats.lost_queue + stats.lost_queue_other);
    NEED(self->report || count.value - self->samples - self->lost <= unreported);
    NEED(!perfev_report_close(self->report) && !perfev_close(self->monitor));
}

int main(int argc, char **argv) {
    int seconds = argc == 2 ? atoi(argv[1]) : 0, first_fds = 0, before = count_fds();
    if (seconds < 10 * LOOKS)
        return fprintf(stderr, "usage: %s SECONDS, from %d up\n", argv[0], 10 * LOOKS), 2;
    pid_t churner = fork();
    if (!churner) churn();

    consumer direct = {0}, queued = {0}, profiler = {0}, *all[] = {&direct, &queued, &profiler};
    perfev_opts opts = {.size = sizeof opts, .scope = PERFEV_SCOPE_SYSTEM, .sample = PERFEV_SAMPLE_CALLCHAIN};
    NEED(!perfev_open("faults/period=1/", &opts, &direct.monitor));
    opts.queue_bytes = QUEUE_BYTES;
    NEED(!perfev_open("minor-faults/period=1/", &opts, &queued.monitor));
    opts.flags = PERFEV_SYNTHESIZE | PERFEV_SWITCHES | PERFEV_FOLLOW_CPUS;
    NEED(!perfev_open("cpu-clock/freq=999/", &opts, &profiler.monitor));
    NEED(!perfev_report_new(profiler.monitor, "dso", NULL, &profiler.report));
    int n_cpus = (int)sysconf(_SC_NPROCESSORS_ONLN);
    witness witnesses[n_cpus];
    for (int cpu = 0; cpu < n_cpus; cpu++) witnesses[cpu] = open_witness(cpu);
    for (int i = 0; i < 3; i++)
        NEED(!perfev_subscribe(all[i]->monitor, on_record, all[i]) && !perfev_enable(all[i]->monitor));

    for (long look = 1, first_kib = 0; look <= LOOKS; look++) {
        sleep(seconds / LOOKS);
        long kib = resident_kib();
        int fds = count_fds();
        printf("%4ld s: %ld KiB, %d descriptors\n", look * (seconds / LOOKS), kib, fds), fflush(stdout);
        if (look <= 2) first_kib = kib, first_fds = fds;
        NEED(kib <= first_kib + SLACK_KIB && fds == first_fds);
    }
    kill(churner, SIGKILL), waitpid(churner, NULL, 0);
    for (int i = 0; i < 3; i++) NEED(!perfev_disable(all[i]->monitor));
    uint64_t unreported = 0;
    for (int cpu = 0; cpu < n_cpus; cpu++) unreported += close_witness(witnesses[cpu]);
    printf("the kernel left %" PRIu64 " faults unreported\n", unreported);
    settle(&direct, "without a queue", unreported);
    settle(&queued, "with a queue", unreported);
    settle(&profiler, "profiler", unreported);
    NEED(count_fds() == before);
    return 0;
}
