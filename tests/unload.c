// usage: unload LIBRARY
// Loads and unloads the library again and again, while one of its threads runs and another thread, which has
// an error of its own, is still to exit.
#include <dlfcn.h>
#include <perfev.h>
#include <pthread.h>
#include <stdlib.h>
#include <unistd.h>

#define NEED(what) ((what) ? (void)0 : exit(__LINE__))
#define CALL(function) ((__typeof__(function) *)dlsym(library, #function))

static void *library;
static pthread_barrier_t step;

static int ignore(void *context, const perfev_record *record) {
    return (void)context, (void)record, 0;
}

static void *fail_and_outlast(void *unused) {
    NEED(CALL(perfev_enable)(NULL) < 0);
    pthread_barrier_wait(&step), pthread_barrier_wait(&step);
    return unused;
}

int main(int argc, char **argv) {
    perfev_monitor *monitor = NULL;
    perfev_opts opts = {.size = sizeof opts, .period = 1, .latency_ms = 1, .queue_bytes = 1 << 20};
    NEED(argc == 2 && !pthread_barrier_init(&step, NULL, 2));
    for (int round = 0; round < 50; round++) {
        pthread_t other;
        NEED((library = dlopen(argv[1], RTLD_NOW)) && !CALL(perfev_close)(monitor));
        NEED(!CALL(perfev_open)("faults:u", &opts, &monitor) &&
             !CALL(perfev_subscribe)(monitor, ignore, NULL));
        NEED(!CALL(perfev_enable)(monitor) && !pthread_create(&other, NULL, fail_and_outlast, NULL));
        pthread_barrier_wait(&step);
        NEED(!dlclose(library));
        pthread_barrier_wait(&step);
        NEED(!usleep(2000) && !pthread_join(other, NULL));
    }
    return 0;
}
