// hiperf 3.1.7's event layer, on libperfev. With perf_events.cpp, it takes the place of hiperf's own two
// files. SPDX-License-Identifier: MIT OR Apache-2.0
#ifndef HIPERF_PERF_EVENTS_H
#define HIPERF_PERF_EVENTS_H

// hiperf's other files count on getting all of these from here.
#include <atomic>
#include <cassert>
#include <chrono>
#include <cinttypes>
#include <condition_variable>
#include <functional>
#include <linux/perf_event.h>
#include <map>
#include <memory>
#include <sstream>
#include <string>
#include <sys/types.h>
#include <thread>
#include <vector>

#include "debug_logger.h"
#include "perf_event_record.h"
#include "tracked_command.h"
#include "utilities.h"
#include "virtual_runtime.h"

namespace OHOS::Developtools::HiPerf {

using ConfigTable = std::map<__u64, const std::string>;

// Numbers the words from 0; a dash leaves a number out.
inline ConfigTable NumberedNames(const std::string &prefix, const char *words) {
    ConfigTable table;
    std::istringstream stream(words);
    __u64 config = 0;
    for (std::string word; stream >> word; config++)
        if (word != "-") table.emplace(config, prefix + word);
    return table;
}

inline const std::map<perf_type_id, std::string> PERF_TYPES = {
    {PERF_TYPE_HARDWARE, "hardware"},
    {PERF_TYPE_SOFTWARE, "software"},
    {PERF_TYPE_TRACEPOINT, "tracepoint"},
    {PERF_TYPE_HW_CACHE, "hardware cache"},
    {PERF_TYPE_RAW, "raw"},
};

// `hiperf report` needs these on hosts that have no event layer, so they do not come from libperfev.
inline const std::map<perf_type_id, ConfigTable> TYPE_CONFIGS = {
    {PERF_TYPE_HARDWARE,
     NumberedNames("hw-",
                   "cpu-cycles instructions cache-references cache-misses branch-instructions branch-misses "
                   "bus-cycles stalled-cycles-frontend stalled-cycles-backend ref-cpu-cycles")},
    {PERF_TYPE_SOFTWARE,
     NumberedNames("sw-", "cpu-clock task-clock page-faults context-switches cpu-migrations page-faults-min "
                          "page-faults-maj alignment-faults emulation-faults dummy bpf-output")},
    {PERF_TYPE_TRACEPOINT, {}}, // GetSupportEvents has this machine's
    {PERF_TYPE_HW_CACHE, NumberedNames("hw-cache-", "l1d l1i ll dtlb itlb bpu node")},
    {PERF_TYPE_RAW,
     NumberedNames(
         "raw-",
         "sw-incr l1-icache-refill l1-itlb-refill l1-dcache-refill l1-dcache l1-dtlb-refill load-retired "
         "store-retired instruction-retired exception-taken exception-return cid-write-retired "
         "pc-write-retired br-immed-retired br-return-retired unaligned-ldst-retired br-mis-pred cpu-cycles "
         "br-pred mem-access l1-icache l1-dcache-wb l2-dcache l2-dcache-refill l2-dcache-wb bus-access "
         "memory-error inst-spec ttbr-write-retired bus-cycles - l1-dcache-allocate l2-dcache-allocate "
         "br-retired br-mis-pred-retired stall-frontend stall-backend l1-dtlb l1-itlb l2-icache "
         "l2-icache-refill l3-dcache-allocate l3-dcache-refill l3-dcache l3-dcache-wb l2-dtlb-refill "
         "l2-itlb-refill l2-dtlb l2-itlb")},
};

class PerfEvents {
public:
    static constexpr uint64_t DEFAULT_SAMPLE_FREQUNCY = 4000; // hiperf's spelling
    static constexpr uint64_t DEFAULT_SAMPLE_PERIOD = 1;
    static constexpr uint64_t DEFAULT_TIMEOUT = 10 * 1000; // seconds
    static constexpr size_t MIN_BUFFER_SIZE = 64 << 20;
#ifdef LITTLE_MEMORY
    static constexpr size_t MAX_BUFFER_SIZE = 128 << 20;
#else
    static constexpr size_t MAX_BUFFER_SIZE = 256 << 20;
#endif

    enum SampleStackType { NONE, FP, DWARF };

    // Unscaled sums since the start.
    struct CountEvent {
        bool userOnly = false, kernelOnly = false;
        __u64 eventCount = 0, time_enabled = 0, time_running = 0;
        __u64 id = 0; // the group's number, from 1
        double used_cpus = 0;
    };
    using StatCallBack = std::function<void(const std::map<std::string, std::unique_ptr<CountEvent>> &)>;
    using RecordCallBack = std::function<bool(std::unique_ptr<PerfEventRecord>)>;

    PerfEvents();
    ~PerfEvents();

    // First these. An event keeps the rate that is set when it is added, and all share the first one's
    // fields.
    void SetSystemTarget(bool systemTarget);
    void SetCpu(std::vector<pid_t> cpus);
    void SetPid(std::vector<pid_t> tids);
    void SetTrackedCommand(const std::vector<std::string> &command);
    void SetInherit(bool inherit);
    void SetTimeOut(float seconds);
    void SetTimeReport(int milliseconds);
    void SetVerboseReport(bool verbose);
    void SetSampleFrequency(unsigned int frequency);
    void SetSamplePeriod(unsigned int period);
    void SetSampleStackType(SampleStackType type);
    void SetDwarfSampleStackSize(uint32_t bytes);
    void SetMmapPages(size_t pages);
    void SetClockId(int clockId);
    bool SetBranchSampleType(uint64_t mask);
    void SetStatCallBack(StatCallBack callBack);
    // Having one makes the events sample.
    void SetRecordCallBack(RecordCallBack callBack);

    bool AddEvents(const std::vector<std::string> &names, bool group = false);
    bool AddDefaultEvent(perf_type_id type);
    bool AddOffCpuEvent();

    bool PrepareTracking();
    std::vector<AttrWithId> GetAttrWithId() const;
    // Blocks until the timeout, a stop, SIGINT or the targets' end, and returns after the last callback.
    bool StartTracking(bool immediately = true);

    // These are safe from any thread, and from the callbacks.
    bool EnableTracking();
    bool PauseTracking();
    bool ResumeTracking();
    bool StopTracking();
    bool IsTrackRunning();
    void GetLostSamples(size_t &lostSamples, size_t &lostNonSamples);

    std::map<__u64, std::string> GetSupportEvents(perf_type_id type);
    bool ParseEventName(const std::string &text, std::string &name, bool &excludeUser, bool &excludeKernel,
                        bool &isTracePoint);
    const std::string GetTraceConfigName(__u64 config);

    static const std::string GetTypeName(perf_type_id type) {
        auto found = PERF_TYPES.find(type);
        return found == PERF_TYPES.end() ? "<not found>" : found->second;
    }

    static const std::string GetStaticConfigName(perf_type_id type, __u64 config) {
        auto table = TYPE_CONFIGS.find(type);
        return table != TYPE_CONFIGS.end() && table->second.count(config) ? table->second.at(config)
                                                                          : "<not found>";
    }

private:
    struct State;
    std::unique_ptr<State> state_;
};

} // namespace OHOS::Developtools::HiPerf

#endif
