// A benchmark harness that reports counters for each iteration.
#include <perfev.hpp>

#include <algorithm>
#include <cstdio>
#include <random>

template <class Body>
static bool measure(const perfev::Monitor &monitor, int iterations, Body body) {
    for (int iteration = 0; iteration < iterations; iteration++) {
        if (!monitor.enable()) return false;
        body();
        if (!monitor.disable()) return false;
        auto counts = monitor.read(PERFEV_TOTAL | PERFEV_AND_RESET);
        if (!counts) return false;
        std::printf("%d:", iteration);
        for (const perfev_count &count : *counts) {
            bool has_value = count.status == PERFEV_COUNT_EXACT || count.status == PERFEV_COUNT_SCALED;
            if (has_value)
                std::printf("  %llu %s", static_cast<unsigned long long>(count.value),
                            monitor.event(count.event)->name);
        }
        std::puts("");
    }
    return true;
}

int main() {
    auto opts = perfev::sized<perfev_opts>();
    opts.flags = PERFEV_PARTIAL; // go on without the hardware events where there are none
    auto monitor =
        perfev::Monitor::open("{task-clock,page-faults}:u,{cycles,instructions,branch-misses}:u", opts);
    if (!monitor)
        return std::fprintf(stderr, "%s\n%s\n", monitor.error().message.c_str(),
                            monitor.error().hint.c_str()),
               1;

    std::mt19937 random(1);
    return !measure(*monitor, 5, [&] {
        std::vector<unsigned long> numbers(100000);
        std::generate(numbers.begin(), numbers.end(), std::ref(random));
        std::sort(numbers.begin(), numbers.end());
    });
}
