// Without the default features, the library counts and samples, and says what it leaves out.
#include <assert.h>
#include <errno.h>
#include <perfev.h>
#include <string.h>
#include <sys/mman.h>
#include <unistd.h>

enum { PAGES = 100 };

static int count_sample(void *samples, const perfev_record *record) {
    *(uint64_t *)samples += record->type == PERFEV_RECORD_SAMPLE;
    return 0;
}

static int is_left_out(int result, const char *feature) {
    const perfev_error *error = perfev_last_error();
    return result == -EOPNOTSUPP && error->reason == PERFEV_REASON_UNSUPPORTED &&
           strstr(error->hint, feature);
}

int main(void) {
    perfev_monitor *monitor, *replay;
    perfev_writer *writer;
    perfev_report *report;
    perfev_count faults;
    uint64_t samples = 0;
    size_t page = sysconf(_SC_PAGESIZE);
    volatile char *memory = mmap(NULL, PAGES * page, PROT_WRITE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
    perfev_opts opts = {.size = sizeof opts, .queue_bytes = 1 << 20};
    assert(!perfev_open("faults/period=1/u", &opts, &monitor) && !perfev_enable(monitor));
    for (size_t at = 0; at < PAGES; at++) memory[at * page] = 1;
    assert(!perfev_disable(monitor) && perfev_read(monitor, PERFEV_TOTAL, &faults, 1) == 1);
    while (perfev_drain(monitor, 0, count_sample, &samples) > 0) {
    }
    assert(samples >= PAGES && samples == faults.value);

    assert(is_left_out(perfev_open_file(0, NULL, &replay), "'files'") && !replay);
    assert(is_left_out(perfev_writer_open(1, monitor, 0, &writer), "'files'") && !writer);
    assert(is_left_out(perfev_report_new(monitor, "sym", NULL, &report), "'reports'") && !report);
    assert(perfev_writer_finish((perfev_writer *)monitor) == -EBADF && !perfev_report_close(NULL));
    return perfev_close(monitor);
}
