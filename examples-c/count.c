// Counts a stretch of this program's own work.
#include <inttypes.h>
#include <perfev.h>
#include <stdio.h>
#include <stdlib.h>

int main(void) {
    perfev_monitor *monitor;
    if (perfev_open("{task-clock,page-faults}:u", NULL, &monitor) < 0)
        return fprintf(stderr, "%s\n%s\n", perfev_last_error()->message, perfev_last_error()->hint), 1;

    enum { BYTES = 1 << 20 };
    volatile char *memory = malloc(BYTES);
    perfev_enable(monitor);
    for (int i = 0; memory && i < BYTES; i += 4096) memory[i] = 1;
    perfev_disable(monitor);

    perfev_count counts[2];
    if (perfev_read(monitor, PERFEV_TOTAL, counts, 2) < 0)
        return fprintf(stderr, "%s\n", perfev_last_error()->message), 1;
    printf("%" PRIu64 " ns, %" PRIu64 " page faults\n", counts[0].value, counts[1].value);
    free((void *)memory);
    return perfev_close(monitor);
}
