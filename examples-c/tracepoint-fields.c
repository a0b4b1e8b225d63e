// Reads a field of a tracepoint, and lets the kernel filter on it. It needs tracefs, and root.
#include <perfev.h>
#include <stdio.h>
#include <string.h>
#include <unistd.h>

static int on_record(void *context, const perfev_record *record) {
    const perfev_field *field = context;
    uint64_t value = 0;
    if (record->type != PERFEV_RECORD_SAMPLE || field->offset + field->n_bytes > record->n_raw) return 0;
    memcpy(&value, (const char *)record->raw + field->offset, field->n_bytes); // the payload is not aligned
    printf("close(%d)\n", (int)value);
    return 0;
}

int main(void) {
    perfev_opts opts = {.size = sizeof opts, .period = 1, .sample = PERFEV_SAMPLE_RAW};
    perfev_monitor *monitor;
    if (perfev_open("syscalls:sys_enter_close", &opts, &monitor) < 0 ||
        perfev_set_filter(monitor, 0, "fd >= 1002") < 0)
        return fprintf(stderr, "%s\nhint: %s\n", perfev_last_error()->message, perfev_last_error()->hint), 1;

    perfev_enable(monitor);
    for (int fd = 1000; fd < 1005; fd++) close(fd);
    perfev_disable(monitor);

    const perfev_event *event = perfev_events_get(perfev_get_events(monitor), 0);
    for (uint32_t i = 0; i < event->n_fields; i++)
        if (!strcmp(event->fields[i]->name, "fd"))
            perfev_drain(monitor, 0, on_record, (void *)event->fields[i]);
    return perfev_close(monitor);
}
