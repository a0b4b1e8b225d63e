// PERFEV_QUEUE_ON_DEMAND: the consumer and the queue's thread take turns at the rings.
#include "check.h"
#include <dirent.h>

enum { RING_BYTES = 256 << 10, SAMPLE_BYTES = 48, RING_SAMPLES = RING_BYTES / SAMPLE_BYTES };

// With this latency no tick comes.
#define NO_TICKS 1000000

static perfev_monitor *open_on_demand(uint32_t scope, uint64_t flags, uint32_t latency_ms) {
    pin_to(sched_getcpu());
    return OPEN(watch_spec(0, "/period=1/"), .scope = scope, .flags = PERFEV_QUEUE_ON_DEMAND | flags,
                .ring_bytes = RING_BYTES, .queue_bytes = 16 << 20, .latency_ms = latency_ms);
}

// A monitor of threads also wakes to look at those, which would make up for a wake-up that goes astray.
static perfev_monitor *open_cpu_wide(uint32_t latency_ms) {
    need_root();
    return open_on_demand(PERFEV_SCOPE_SYSTEM, 0, latency_ms);
}

// A second view of the control page of this CPU's ring.
static const volatile struct perf_event_mmap_page *control_page(perfev_monitor *m) {
    perfev_descriptor all[1024];
    int count = perfev_get_descriptors(m, all, LENGTH(all)), at = 0;
    while (at < count && all[at].cpu != sched_getcpu() && all[at].cpu != -1) at++;
    CHECK(at < count);
    void *page = mmap(NULL, page_bytes() + RING_BYTES, PROT_READ | PROT_WRITE, MAP_SHARED, all[at].fd, 0);
    CHECK(page != MAP_FAILED);
    return page;
}

static uint32_t filled(const volatile struct perf_event_mmap_page *page) {
    return (uint32_t)(page->data_head - page->data_tail);
}

typedef struct {
    tally all;
    const volatile struct perf_event_mmap_page *page;
    uint32_t filled_at_first;
} stall;

enum { STEP = RING_SAMPLES / 16, STEPS = 48 };

// The first call returns only when three rings' worth have gone through the ring.
static int stall_once(void *context, const perfev_record *record) {
    stall *self = context;
    if (self->all.samples == 0) {
        self->filled_at_first = filled(self->page);
        for (int step = 0; step < STEPS; step++) {
            while (filled(self->page) > RING_BYTES / 4 * 3) usleep(100);
            write_watched(0, STEP);
        }
    }
    return tally_record(&self->all, record);
}

TEST(a_callback_that_stalls_in_the_first_batch_loses_nothing) {
    perfev_monitor *m = open_on_demand(PERFEV_SCOPE_THREAD, PERFEV_ORDER_IN_PLACE, NO_TICKS);
    stall self = {.page = control_page(m)};
    OK(perfev_enable(m));
    usleep(50000); // for the pass that an enable asks for
    write_watched(0, 4 * STEP - 1);
    CHECK(perfev_drain(m, 0, stall_once, &self) > 0);
    OK(perfev_disable(m));
    drain_all(m, tally_record, &self.all);
    CHECK(self.filled_at_first > 0);
    EQUAL(self.all.samples, (4 + STEPS) * STEP - 1);
    CHECK(!self.all.lost && !self.all.steps_back);
}

// How often the thread of this name has gone to sleep. It waits until that is asleep.
static long sleeps_of(const char *name) {
    for (;; usleep(1000)) {
        DIR *threads = opendir("/proc/self/task");
        long found = -1;
        for (struct dirent *thread; found < 0 && (thread = readdir(threads));) {
            char path[300], status[8192] = "";
            snprintf(path, sizeof path, "/proc/self/task/%s/status", thread->d_name);
            int fd = open(path, O_RDONLY);
            if (fd < 0) continue;
            if (read(fd, status, sizeof status - 1) > 0 && strstr(status, name) &&
                strstr(status, "State:\tS"))
                found = atol(strchr(strstr(status, "\nvoluntary_ctxt_switches"), '\t'));
            close(fd);
        }
        closedir(threads);
        if (found >= 0) return found;
    }
}

static int count_samples(void *context, const perfev_record *record) {
    *(atomic_int *)context += record->type == PERFEV_RECORD_SAMPLE;
    return 0;
}

TEST(a_subscriber_that_keeps_up_lets_the_queues_thread_sleep) {
    enum { ROUNDS = 20 };
    perfev_monitor *m = open_on_demand(PERFEV_SCOPE_THREAD, PERFEV_UNORDERED, NO_TICKS);
    const volatile struct perf_event_mmap_page *page = control_page(m);
    atomic_int samples = 0;
    CHECK(!perfev_enable(m) && !perfev_subscribe(m, count_samples, &samples));
    int helped = 0;
    for (int round = 0; round < ROUNDS; round++) {
        sleeps_of("perfev-drain");
        long before = sleeps_of("perfev-queue");
        // This passes the watermark exactly once.
        write_watched(0, RING_SAMPLES / 4 + 1);
        while (filled(page) > RING_BYTES / 4) usleep(100);
        sleeps_of("perfev-drain");
        helped += sleeps_of("perfev-queue") != before;
    }
    BETWEEN(helped, 0, ROUNDS / 2);
    OK(perfev_disable(m));
    while (samples < ROUNDS * (RING_SAMPLES / 4 + 1)) usleep(100);
    OK(perfev_unsubscribe(m));
    EQUAL(samples, ROUNDS * (RING_SAMPLES / 4 + 1));
}

static sem_t delivered;

static int post(void *context, const perfev_record *record) {
    return (void)context, record->type == PERFEV_RECORD_SAMPLE ? sem_post(&delivered) : 0;
}

static void *drain_until_interrupted(void *m) {
    int result;
    while ((result = perfev_drain(m, -1, post, NULL)) > 0) {
    }
    EQUAL(result, -EINTR);
    return NULL;
}

// An enable wakes both threads, after which either may be the one that epoll wakes next.
static void flush_after_enables(perfev_monitor *m) {
    for (int round = 0; round < 10; round++) {
        OK(perfev_enable(m));
        usleep(100 * (round % 3));
        write_watched(0, 1);
        OK(perfev_flush(m));
        OK(sem_wait(&delivered));
    }
    OK(perfev_enable(m));
    usleep(200);
}

TEST(a_flush_an_interrupt_and_a_close_reach_the_consumer_whichever_thread_wakes) {
    OK(sem_init(&delivered, 0, 0));
    for (int round = 0; round < 20; round++) {
        perfev_monitor *m = open_cpu_wide(NO_TICKS);
        pthread_t drainer;
        CHECK(!pthread_create(&drainer, NULL, drain_until_interrupted, m));
        flush_after_enables(m);
        perfev_interrupt(m);
        pthread_join(drainer, NULL);
        for (int unsubscribes = 1; unsubscribes >= 0; unsubscribes--) {
            OK(perfev_subscribe(m, post, NULL));
            flush_after_enables(m);
            OK(unsubscribes ? perfev_unsubscribe(m) : perfev_close(m));
        }
    }
}

TEST(the_ticks_start_whichever_thread_an_enable_wakes) {
    OK(sem_init(&delivered, 0, 0));
    perfev_monitor *m = open_cpu_wide(2);
    OK(perfev_subscribe(m, post, NULL));
    for (int round = 0; round < 50; round++) {
        OK(perfev_enable(m));
        usleep(1000);
        write_watched(0, 1);
        OK(sem_wait(&delivered));
        OK(perfev_disable(m));
        // The CPU is there already, but asking wakes both threads, and may change their order.
        for (int times = round % 3; usleep(1000), times > 0; times--) perfev_add_target(m, sched_getcpu());
    }
    OK(perfev_close(m));
}

TEST(on_demand_and_in_place_refuse_the_options_that_they_exclude) {
    OPEN_FAILS("faults:u", OPTS(.period = 1, .flags = PERFEV_QUEUE_ON_DEMAND), ARGUMENT, "set queue_bytes");
    OPEN_FAILS("faults:u", OPTS(.period = 1, .flags = PERFEV_QUEUE_ON_DEMAND, .queue_bytes = 1 << 20),
               ARGUMENT, "ring_bytes");
    OPEN_FAILS("faults:u",
               OPTS(.period = 1, .flags = PERFEV_QUEUE_ON_DEMAND, .queue_bytes = 1 << 20, .ring_bytes = 1,
                    .hold_ms = 5),
               ARGUMENT, "hold_ms");
    OPEN_FAILS("faults:u", OPTS(.period = 1, .flags = PERFEV_UNORDERED | PERFEV_ORDER_IN_PLACE), ARGUMENT,
               "exclude each other");
}
