// Work whose true count is known, and small helpers.
#include "check.h"
#include <dirent.h>
#include <semaphore.h>
#include <time.h>

perfev_monitor *open_or_fail(const char *file, int line, const char *spec, const perfev_opts *opts) {
    perfev_monitor *monitor;
    if (perfev_open(spec, opts, &monitor) < 0) fail(file, line, "%s does not open", spec);
    return monitor;
}

bool error_says(const char *text) {
    return strstr(perfev_last_error()->message, text) || strstr(perfev_last_error()->hint, text);
}

const perfev_event *event_of(perfev_monitor *monitor, size_t index) {
    const perfev_event *event = perfev_events_get(perfev_get_events(monitor), index);
    CHECK(event);
    return event;
}

perfev_count total_of(perfev_monitor *monitor, size_t event) {
    perfev_count rows[32];
    BETWEEN(perfev_read(monitor, PERFEV_TOTAL, rows, LENGTH(rows)), event + 1, LENGTH(rows));
    return rows[event];
}

perfev_stats stats_of(perfev_monitor *monitor) {
    perfev_stats stats = {.size = sizeof stats};
    OK(perfev_get_stats(monitor, &stats));
    return stats;
}

int tally_record(void *context, const perfev_record *record) {
    tally *self = context;
    if (record->type == PERFEV_RECORD_LOST)
        self->lost += ((const perfev_lost *)record->body)->lost;
    else
        ++*(record->type == PERFEV_RECORD_SAMPLE ? &self->samples : &self->others);
    if (record->type < LENGTH(self->by_type)) self->by_type[record->type]++;
    self->steps_back += record->time < self->last_time;
    self->last_time = record->time;
    return 0;
}

void drain_all(perfev_monitor *monitor, perfev_record_fn callback, void *context) {
    int drained;
    while ((drained = perfev_drain(monitor, 0, callback, context)) > 0) {
    }
    CHECK(drained == 0 || drained == -ENODATA);
}

void drain_to_end(perfev_monitor *monitor, perfev_record_fn callback, void *context) {
    int drained;
    while ((drained = perfev_drain(monitor, -1, callback, context)) > 0) {
    }
    EQUAL(drained, -ENODATA);
}

size_t page_bytes(void) {
    return (size_t)sysconf(_SC_PAGESIZE);
}

char *fresh_pages(size_t count) {
    char *pages =
        mmap(NULL, count * page_bytes(), PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
    CHECK(pages != MAP_FAILED);
    madvise(pages, count * page_bytes(), MADV_NOHUGEPAGE);
    return pages;
}

__attribute__((noinline, no_sanitize("address", "thread"))) void touch(volatile char *pages, size_t count) {
    for (size_t page = page_bytes(), i = 0; i < count; i++) pages[i * page] = 1;
}

void fault(size_t count) {
    enum { BATCH = 256 };
    char *pages = fresh_pages(BATCH);
    for (size_t step; (step = count < BATCH ? count : BATCH); count -= step) {
        touch(pages, step);
        madvise(pages, step * page_bytes(), MADV_DONTNEED);
    }
    munmap(pages, BATCH * page_bytes());
}

__attribute__((noinline, section("hot_code"))) void hot_function(void) {
    for (volatile int i = 0; i < 500000; i++) {
    }
}

bool is_in_hot_function(uint64_t address) {
    extern const char __start_hot_code[], __stop_hot_code[];
    return address >= (uintptr_t)__start_hot_code && address < (uintptr_t)__stop_hot_code;
}

static uint64_t ms_on(clockid_t clock) {
    struct timespec now;
    clock_gettime(clock, &now);
    return (uint64_t)now.tv_sec * 1000 + now.tv_nsec / 1000000;
}

uint64_t now_ms(void) {
    return ms_on(CLOCK_MONOTONIC);
}

void spin_ms(int ms) {
    for (uint64_t end = ms_on(CLOCK_THREAD_CPUTIME_ID) + ms; ms_on(CLOCK_THREAD_CPUTIME_ID) < end;)
        hot_function();
}

void pin_to(int cpu) {
    cpu_set_t only;
    CPU_ZERO(&only);
    CPU_SET(cpu, &only);
    CHECK(!sched_setaffinity(0, sizeof only, &only));
}

int own_tid(void) {
    return (int)syscall(SYS_gettid);
}

void write_file(const char *path, const char *text) {
    int fd = open(path, O_WRONLY);
    CHECK(fd >= 0 && write(fd, text, strlen(text)) > 0 && !close(fd));
}

static int count_entries(const char *path) {
    DIR *folder = opendir(path);
    int count = -2;
    while (readdir(folder)) count++;
    closedir(folder);
    return count;
}

int count_fds(void) {
    return count_entries("/proc/self/fd") - 1;
}

int count_threads(void) {
    return count_entries("/proc/self/task");
}

int count_ring_mappings(void) {
    FILE *maps = fopen("/proc/self/maps", "r");
    int count = 0;
    for (char line[512]; fgets(line, sizeof line, maps);) count += strstr(line, "[perf_event]") != NULL;
    fclose(maps);
    return count;
}

static long memory_kib(const char *format) {
    FILE *statm = fopen("/proc/self/statm", "r");
    long pages;
    CHECK(fscanf(statm, format, &pages) == 1 && !fclose(statm));
    return pages * (long)(page_bytes() / 1024);
}

long mapped_kib(void) {
    return memory_kib("%ld");
}

long resident_kib(void) {
    return memory_kib("%*s %ld");
}

int scratch_file(void) {
    int fd = (int)syscall(SYS_memfd_create, "scratch", 0);
    OK(fd);
    return fd;
}

child fork_held(void (*work)(void)) {
    int ends[2];
    CHECK(!pipe(ends));
    pid_t pid = fork();
    if (!pid) {
        close(ends[1]);
        if (read(ends[0], &(char){0}, 1) == 1) work();
        _exit(0);
    }
    close(ends[0]);
    return (child){pid, ends[1]};
}

void release(child held) {
    CHECK(write(held.gate, "", 1) == 1 && !close(held.gate));
}

void reap(child held) {
    int status;
    CHECK(waitpid(held.pid, &status, 0) == held.pid && status == 0);
}

static pthread_t threads[1000];
static int n_threads;
// Bionic has no barriers before API 24.
static sem_t started, may_go;

static void *wait_and_fault(void *faults) {
    sem_post(&started);
    while (sem_wait(&may_go)) continue;
    if (faults) fault((size_t)faults);
    return NULL;
}

void start_threads(int count, size_t faults) {
    pthread_attr_t small;
    CHECK(!pthread_attr_init(&small) && !pthread_attr_setstacksize(&small, 256 << 10));
    CHECK(!sem_init(&started, 0, 0) && !sem_init(&may_go, 0, 0));
    for (n_threads = 0; n_threads < count; n_threads++)
        CHECK(!pthread_create(&threads[n_threads], &small, wait_and_fault, (void *)faults));
    while (count) count -= !sem_wait(&started);
}

void wake_threads(void) {
    for (int i = 0; i < n_threads; i++) sem_post(&may_go);
    while (n_threads) pthread_join(threads[--n_threads], NULL);
}
