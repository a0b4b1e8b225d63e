// An in-process profiler: a library thread totals this program's samples by function while it runs.
#include <perfev.h>
#include <stdio.h>

static int on_record(void *report, const perfev_record *record) {
    return perfev_report_add(report, record) < 0;
}

__attribute__((noinline)) static void busy_function(void) {
    for (volatile long i = 0; i < 200000000; i++) {
    }
}

int main(void) {
    perfev_opts opts = {.size = sizeof opts, .scope = PERFEV_SCOPE_PROCESS, .flags = PERFEV_SYNTHESIZE};
    perfev_monitor *monitor;
    perfev_report *report;
    if (perfev_open("profile-997:u", &opts, &monitor) < 0 ||
        perfev_report_new(monitor, "sym", NULL, &report) < 0 ||
        perfev_subscribe(monitor, on_record, report) < 0)
        return fprintf(stderr, "%s\n", perfev_last_error()->message), 1;

    perfev_enable(monitor);
    busy_function();
    perfev_disable(monitor);

    perfev_unsubscribe(monitor);
    while (perfev_drain(monitor, 0, on_record, report) > 0) {
    } // what the subscriber had not got to
    const perfev_row *row;
    for (size_t rank = 0; rank < 5 && (row = perfev_report_row(report, rank)); rank++)
        printf("%5.1f%% %s\n", 100 * row->share, row->values[0]);
    perfev_report_close(report);
    return perfev_close(monitor);
}
