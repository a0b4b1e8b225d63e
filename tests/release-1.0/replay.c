// Prints what the recording on standard input holds.
#include <errno.h>
#include <inttypes.h>
#include <perfev.h>
#include <stdio.h>

static uint64_t counts[32], sum;

static void mix(uint64_t value) {
    sum = sum * 31 + value;
}

static int on_record(void *context, const perfev_record *record) {
    counts[record->type % 32]++;
    mix(record->event), mix(record->time), mix(record->ip), mix(record->addr), mix(record->tid),
        mix(record->period);
    for (uint32_t i = 0; i < record->n_callchain; i++) mix(record->callchain[i]);
    for (uint32_t i = 0; i < record->n_counts; i++) mix(record->counts[i].value);
    for (uint32_t i = 0; i < record->n_regs; i++) mix(record->regs[i]);
    for (uint32_t i = 0; i < record->n_stack; i++) mix(((const uint8_t *)record->stack)[i]);
    if (record->type == PERFEV_RECORD_MMAP2) puts(((const perfev_mmap *)record->body)->path);
    if (record->type == PERFEV_RECORD_COMM) puts(((const perfev_comm *)record->body)->name);
    return context != NULL;
}

int main(void) {
    perfev_monitor *replay;
    const void *host;
    size_t len;
    int drained = perfev_open_file(0, NULL, &replay);
    while (drained >= 0) drained = perfev_drain(replay, -1, on_record, NULL);
    if (drained != -ENODATA || perfev_get_feature(replay, PERFEV_FEATURE_HOSTNAME, &host, &len))
        return fprintf(stderr, "%s\n", perfev_last_error()->message), 1;
    const perfev_events *events = perfev_get_events(replay);
    for (int i = 0; i < perfev_events_count(events); i++)
        printf("event %s, led by %" PRIu32 "\n", perfev_events_get(events, i)->name,
               perfev_events_get(events, i)->leader);
    for (int type = 0; type < 32; type++)
        if (counts[type]) printf("type %d: %" PRIu64 "\n", type, counts[type]);
    printf("host %s, checksum %" PRIx64 "\n", (const char *)host + 4, sum);
    return perfev_close(replay);
}
