// End to end: a consumer on CPU 0 sleeps and drains while a target on CPU 1 makes samples as fast as it can.
#include "bench.h"

enum { SAMPLES = 500000, ROUNDS = 3 };

static double cpu_ns(void) {
    struct timespec now;
    clock_gettime(CLOCK_PROCESS_CPUTIME_ID, &now);
    return now.tv_sec * 1e9 + now.tv_nsec;
}

// Returns the consumer's CPU time for each sample.
static double stream(const contender *self, sampling what, double *lost) {
    int gate[2];
    CHECK(!pipe(gate));
    if (!(what.tid = fork())) {
        pin_to(1), fault(1);
        CHECK(read(gate[0], &(char){0}, 1) == 1);
        if (what.format == PLAIN) fault(SAMPLES);
        for (int i = 0; what.format == PAYLOAD && i < SAMPLES; i++) getppid();
        _exit(0);
    }
    usleep(10000);
    sink to = {0};
    void *rings = self->open_rings(&what);
    CHECK(rings && write(gate[1], "", 1) == 1);
    double took = -cpu_ns();
    self->consume(rings, on_sample, &to);
    took += cpu_ns();
    CHECK(to.samples > SAMPLES / 2 && to.samples < SAMPLES + 100 && wait(NULL) == what.tid);
    *lost += to.samples < SAMPLES ? SAMPLES - to.samples : 0;
    self->close_rings(rings), close(gate[0]), close(gate[1]);
    return took / to.samples;
}

static void compare(const char *work, sampling what) {
    series times[MAX_CONTENDERS] = {0}, ordered = {0}, losses[MAX_CONTENDERS] = {0};
    double lost[MAX_CONTENDERS] = {0}, ordered_lost = 0;
    what.ring_bytes = RING_BYTES;
    for (int round = 0; round < ROUNDS; round++) {
        what.is_ordered = 0;
        EACH(who, consume) note(&times[who], stream(contenders[who], what, &lost[who]));
        what.is_ordered = 1;
        note(&ordered, stream(&ours, what, &ordered_lost));
    }
    EACH(who, consume) note(&losses[who], lost[who]);
    put_row(work, "ns", times);
    put_row("  samples lost of 1.5 million", "", losses);
    times[OURS] = ordered, losses[OURS].values[0] = ordered_lost;
    put_row("  in time order", "ns", times);
    put_row("  samples lost in time order", "", losses);
}

void bench_stream(void) {
    const char *work = "stream a tracepoint, consumer's CPU";
    sampling calls = {.format = PAYLOAD};
    compare("stream page faults, consumer's CPU", (sampling){.format = PLAIN});
    FILE *id = fopen("/sys/kernel/tracing/events/syscalls/sys_enter_getppid/id", "r");
    unsigned number;
    if (!id) return put_skipped(work, "tracefs cannot be read");
    CHECK(fscanf(id, "%u", &number) == 1 && !fclose(id));
    calls.tracepoint = number;
    compare(work, calls);
}
