// Counts and samples 1000 page faults through the C++ classes.
#include <cstdio>
#include <perfev.hpp>
#include <sys/mman.h>
#include <unistd.h>

int main() {
    constexpr size_t PAGES = 1000;
    const size_t page = getpagesize(), len = PAGES * page;
    void *area = mmap(nullptr, len, PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
    madvise(area, len, MADV_NOHUGEPAGE);

    auto opts = perfev::sized<perfev_opts>();
    opts.period = 1;
    opts.sample = PERFEV_SAMPLE_ADDR;
    auto events = perfev::Events::create();
    if (!events || !events->add("faults:u") ||
        perfev::Monitor::open("{").error().reason != PERFEV_REASON_SYNTAX)
        return 1;
    auto monitor = perfev::Monitor::open(*events, opts);
    if (!monitor || !monitor->enable()) return 2;
    for (size_t at = 0; at < len; at += page) static_cast<volatile char *>(area)[at] = 1;
    int samples = 0;
    auto count = [&](const perfev_record &record) {
        samples += record.addr - reinterpret_cast<uintptr_t>(area) < len;
    };
    if (!monitor->disable() || !monitor->drain(0, count) || monitor->stats()->lost_kernel) return 3;

    auto command = perfev::Command::spawn({"true"});
    if (!command || !command->start() || *command->wait() != 0) return 4;
    printf("%d faults, %d samples\n", static_cast<int>(monitor->read()->at(0).value / PAGES * PAGES),
           samples);
}
