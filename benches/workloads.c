// What is measured, and the callbacks that sum it up.
#include "bench.h"
#include <malloc.h>
#include <pthread.h>
#include <signal.h>

void on_raw(sink *to, const uint64_t *from_ip) {
    to->samples++;
    to->sum += *from_ip;
}

void on_sample(sink *to, const sample *decoded) {
    ADD_SAMPLE(to, decoded);
}

void pin_to(int cpu) {
    cpu_set_t only;
    CPU_ZERO(&only);
    CPU_SET(cpu, &only);
    CHECK(!sched_setaffinity(0, sizeof only, &only));
}

void *shared_memory(size_t bytes) {
    void *memory = mmap(NULL, bytes, PROT_READ | PROT_WRITE, MAP_SHARED | MAP_ANONYMOUS, -1, 0);
    CHECK(memory != MAP_FAILED);
    return memory;
}

// A read maps the zero page, which is the cheapest fault there is.
void fault(long count) {
    enum { BATCH = 256 };
    static volatile char *area;
    if (!area) area = mmap(NULL, BATCH * page_bytes, PROT_READ, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
    for (long step; (step = count < BATCH ? count : BATCH); count -= step) {
        for (long i = 0; i < step; i++) (void)area[i * page_bytes];
        madvise((void *)area, step * page_bytes, MADV_DONTNEED);
    }
}

static void *sleep_for_ever(void *tid) {
    *(volatile int *)tid = (int)syscall(SYS_gettid);
    while (pause()) {
    }
    return NULL;
}

int *start_sleepers(int count) {
    int *tids = shared_memory(count * sizeof *tids);
    if (!fork()) {
        pthread_attr_t small;
        CHECK(!prctl(PR_SET_PDEATHSIG, SIGKILL) && !pthread_attr_init(&small) &&
              !pthread_attr_setstacksize(&small, 128 << 10));
        for (int i = 1; i < count; i++)
            CHECK(!pthread_create(&(pthread_t){0}, &small, sleep_for_ever, &tids[i]));
        sleep_for_ever(tids);
    }
    for (int i = 0; i < count; i++)
        while (!((volatile int *)tids)[i]) CHECK(!usleep(1000) && !waitpid(-1, NULL, WNOHANG));
    return tids;
}

void end_child(pid_t pid) {
    kill(pid, SIGKILL);
    waitpid(pid, NULL, 0);
}

long heap_bytes(void) {
#ifdef __GLIBC__
    struct mallinfo2 heap = mallinfo2();
    return (long)(heap.uordblks + heap.hblkhd);
#else
    return 0;
#endif
}
