// Takes a vendor's event name, such as INST_RETIRED:ANY_P, from libpfm4. Link with -lpfm.
#include <inttypes.h>
#include <perfev.h>
#include <perfmon/pfmlib_perf_event.h>
#include <stdio.h>

int main(int argc, char **argv) {
    if (argc != 2) return fprintf(stderr, "usage: %s EVENT\n", argv[0]), 2;
    struct perf_event_attr attr = {.size = sizeof attr};
    pfm_perf_encode_arg_t encoding = {.attr = &attr, .size = sizeof encoding};
    int encoded = pfm_initialize();
    if (encoded == PFM_SUCCESS)
        encoded = pfm_get_os_event_encoding(argv[1], PFM_PLM3, PFM_OS_PERF_EVENT, &encoding);
    if (encoded != PFM_SUCCESS) return fprintf(stderr, "libpfm4: %s\n", pfm_strerror(encoded)), 1;

    perfev_events *events;
    perfev_monitor *monitor;
    if (perfev_events_new(NULL, &events) < 0 || perfev_events_add_attr(events, argv[1], &attr, -1) < 0 ||
        perfev_open_events(events, NULL, &monitor) < 0)
        return fprintf(stderr, "%s\nhint: %s\n", perfev_last_error()->message, perfev_last_error()->hint), 1;
    perfev_events_close(events);

    perfev_count count;
    perfev_enable(monitor);
    for (volatile int i = 0; i < 1000000; i++) {
    }
    perfev_read(monitor, PERFEV_TOTAL, &count, 1);
    printf("%" PRIu64 " %s\n", count.value, argv[1]);
    return perfev_close(monitor);
}
