// perfev script: a recording's samples, one by one.
#include "cli.h"

static const char HELP[] =
    "usage: perfev script [OPTIONS]\n\n"
    "Prints each sample in time order: name, thread, CPU, time, period, event, a tracepoint's fields,\n"
    "and the address or the call chain with symbols.\n\n" REPLAY_HELP;

static void put_address(perfev_report *report, int32_t pid, uint64_t address, bool is_return_address) {
    // A call may be its function's last instruction.
    const perfev_location *place = present(perfev_report_resolve(report, pid, address - is_return_address));
    printf("%16" PRIx64 " ", address);
    put_text(stdout, *place->symbol ? place->symbol : "[unknown]");
    if (*place->symbol) printf("+0x%" PRIx64, place->offset + is_return_address);
    fputs(" (", stdout);
    put_text(stdout, *place->file ? place->file : "[unknown]");
    fputs(")\n", stdout);
}

static void put_field(const perfev_field *field, const perfev_record *sample) {
    uint64_t start = field->offset, len = field->n_bytes, number = 0;
    const char *payload = sample->raw;
    if (start + len > sample->n_raw) return;
    memcpy(&number, payload + start, len < sizeof number ? len : sizeof number);
    if (field->flags & PERFEV_FIELD_DYNAMIC) {
        start = (number & 0xffff) + (field->flags & PERFEV_FIELD_RELATIVE ? start + len : 0);
        len = number >> 16 & 0xffff;
        if (start + len > sample->n_raw) return;
    }
    putchar(' ');
    put_text(stdout, field->name);
    putchar('=');
    if (field->kind == PERFEV_FIELD_STRING) {
        char *text = memcpy(allocated(len + 1, 1), payload + start, len);
        put_text(stdout, text);
        free(text);
    } else if (field->kind == PERFEV_FIELD_SIGNED) {
        printf("%" PRId64, (int64_t)(number << (64 - 8 * len)) >> (64 - 8 * len));
    } else if (field->kind == PERFEV_FIELD_UNSIGNED) {
        printf(number >> 32 ? "0x%" PRIx64 : "%" PRIu64, number);
    } else {
        for (uint64_t i = 0; i < len; i++) printf("%02x", (unsigned char)payload[start + i]);
    }
}

static bool put_sample(replay *self, const perfev_record *sample) {
    const perfev_event *event =
        sample->event == PERFEV_NO_EVENT ? NULL : event_at(perfev_get_events(self->monitor), sample->event);
    const char *name = perfev_report_thread_name(self->report, sample->tid);
    *name ? put_text(stdout, name) : sample->tid ? printf(":%d", sample->tid) : printf("swapper");
    printf(" %7d ", sample->tid);
    if (sample->fields & PERFEV_SAMPLE_CPU) printf("[%03d] ", sample->cpu);
    printf("%" PRIu64 ".%06" PRIu64 ": %10" PRIu64 " ", sample->time / 1000000000,
           sample->time / 1000 % 1000000, sample->period);
    put_text(stdout, event ? event->name : "[unknown]");
    putchar(':');
    for (uint32_t i = 0; event && i < event->n_fields; i++)
        if (strncmp(event->fields[i]->name, "common_", 7)) put_field(event->fields[i], sample);
    if (sample->fields & PERFEV_SAMPLE_ADDR) printf(" addr=0x%" PRIx64, sample->addr);
    putchar(sample->n_callchain ? '\n' : ' ');
    if (!sample->n_callchain) put_address(self->report, sample->pid, sample->ip, false);
    for (uint32_t i = 0; i < sample->n_callchain; i++) {
        if (sample->callchain[i] >= PERFEV_CONTEXT_MIN) continue;
        putchar('\t');
        put_address(self->report, sample->pid, sample->callchain[i],
                    i && sample->callchain[i - 1] < PERFEV_CONTEXT_MIN);
    }
    if (sample->n_callchain) putchar('\n');
    return !ferror(stdout);
}

int script_main(int argc, char **argv) {
    static const struct option OPTIONS[] = {REPLAY_OPTIONS, {0}};
    replay self = {.on_sample = put_sample};
    for (int option; (option = next_option(argc, argv, REPLAY_LETTERS, OPTIONS, HELP)) != -1;)
        replay_option(&self, option);
    if (optind < argc) usage_error("give the recording with -i", argv[optind]);
    int status = replay_open(&self);
    if (!status) status = replay_run(&self, NULL);
    replay_close(&self);
    return status;
}
