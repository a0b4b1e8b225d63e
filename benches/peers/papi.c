// PAPI, which neither samples here nor knows the msr PMU.
#include "../bench.h"
#include <papi.h>

typedef struct {
    int set, is_running;
} group;

static void start_library(void) {
    if (PAPI_is_initialized() == PAPI_NOT_INITED)
        CHECK(PAPI_library_init(PAPI_VER_CURRENT) == PAPI_VER_CURRENT);
}

// It attaches to other threads only where there is a hardware PMU, so it takes no part in those rows.
static void *open_group(int members, const int *tids, int n_tids) {
    static const char *const NAMES[GROUP] = {"perf::PAGE-FAULTS", "perf::CONTEXT-SWITCHES",
                                             "perf::CPU-MIGRATIONS", "perf::MINOR-FAULTS"};
    static int codes[GROUP];
    if (n_tids > 1 || *tids) return NULL;
    start_library();
    group *self = malloc(sizeof *self);
    *self = (group){PAPI_NULL, 0};
    CHECK(!PAPI_create_eventset(&self->set));
    for (int i = 0; i < members; i++)
        CHECK((codes[i] || !PAPI_event_name_to_code(NAMES[i], &codes[i])) &&
              !PAPI_add_event(self->set, codes[i]));
    return self;
}

static uint64_t read_group(void *self) {
    long long values[GROUP] = {0};
    CHECK(!PAPI_read(((group *)self)->set, values));
    return values[0] + values[1] + values[2] + values[3];
}

static void enable_group(void *opened, int on) {
    group *self = opened;
    CHECK(!(on ? PAPI_start(self->set) : PAPI_stop(self->set, (long long[GROUP]){0})));
    self->is_running = on;
}

static void close_group(void *opened) {
    group *self = opened;
    if (self->is_running) enable_group(self, 0);
    PAPI_cleanup_eventset(self->set), PAPI_destroy_eventset(&self->set), free(self);
}

const contender papi = {
    .name = "PAPI", .open = open_group, .read = read_group, .enable = enable_group, .close = close_group};
