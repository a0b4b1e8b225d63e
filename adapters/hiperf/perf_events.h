// hiperf's event layer, on libperfev. With perf_events.cpp, it takes the place of hiperf's own two files.
// SPDX-License-Identifier: MIT OR Apache-2.0
#ifndef HIPERF_PERF_EVENTS_H
#define HIPERF_PERF_EVENTS_H

// The release of OpenHarmony, as major * 100 + minor, or PERFEV_HIPERF_MASTER. Define it for all of hiperf's
// files.
#ifndef PERFEV_HIPERF_VERSION
#define PERFEV_HIPERF_VERSION 301
#endif
#define PERFEV_HIPERF_MASTER 9999

// hiperf's other files count on getting all of these from here.
#include <atomic>
#include <cassert>
#include <chrono>
#include <cinttypes>
#include <condition_variable>
#include <deque>
#include <functional>
#include <limits>
#include <map>
#include <memory>
#include <sstream>
#include <string>
#include <sys/types.h>
#include <thread>
#include <tuple>
#include <type_traits>
#include <vector>
#if !defined(is_mingw) || !is_mingw
#include <poll.h>
#endif
#if PERFEV_HIPERF_VERSION >= 500 && !(defined(is_ohos) && is_ohos) && __has_include("linux/perf_event_host.h")
#include "linux/perf_event_host.h"
#else
#include <linux/perf_event.h>
#endif

#include "debug_logger.h"
#include "perf_event_record.h"
#include "tracked_command.h"
#include "utilities.h"
#include "virtual_runtime.h"

namespace OHOS::Developtools::HiPerf {

using ConfigTable = std::map<__u64, const std::string>;

#if PERFEV_HIPERF_VERSION >= 302
inline const std::string PERF_DISABLE_PARAM = "security.perf_harden";
#endif

// Adds the words under the numbers from config on; a dash leaves a number out.
inline void Number(ConfigTable &table, __u64 config, const std::string &prefix, const char *words) {
    std::istringstream stream(words);
    for (std::string word; stream >> word; config++)
        if (word != "-") table.emplace(config, prefix + word);
}

inline ConfigTable NumberedNames(const std::string &prefix, const char *words) {
    ConfigTable table;
    Number(table, 0, prefix, words);
    return table;
}

// The events of Arm's architecture, as hiperf spells them.
inline ConfigTable RawNames() {
    ConfigTable table = NumberedNames(
        "raw-",
        "sw-incr l1-icache-refill l1-itlb-refill l1-dcache-refill l1-dcache l1-dtlb-refill load-retired "
        "store-retired instruction-retired exception-taken exception-return cid-write-retired "
        "pc-write-retired br-immed-retired br-return-retired unaligned-ldst-retired br-mis-pred cpu-cycles "
        "br-pred mem-access l1-icache l1-dcache-wb l2-dcache l2-dcache-refill l2-dcache-wb bus-access "
        "memory-error inst-spec ttbr-write-retired bus-cycles - l1-dcache-allocate l2-dcache-allocate "
        "br-retired br-mis-pred-retired stall-frontend stall-backend l1-dtlb l1-itlb l2-icache "
        "l2-icache-refill l3-dcache-allocate l3-dcache-refill l3-dcache l3-dcache-wb l2-dtlb-refill "
        "l2-itlb-refill l2-dtlb l2-itlb");
#if PERFEV_HIPERF_VERSION >= 400
    Number(table, 0x31, "raw-",
           "remote-access ll-cache ll-cache-miss dtlb-walk itlb-walk ll-cache-rd ll-cache-miss-rd "
           "remote-access-rd l1d-cache-lmiss-rd op-retired op-spec stall stall-slot-backend "
           "stall-slot-frontend stall-slot l1d-cache-rd");
    Number(table, 0x4000, "raw-",
           "sample-pop sample-feed sample-filtrate sample-collision cnt-cycles stall-backend-mem "
           "l1i-cache-lmiss - - l2d-cache-lmiss-rd l2i-cache-lmiss l3d-cache-lmiss-rd");
    Number(table, 0x8002, "raw-", "sve-inst-retired - - - sve-inst-spec");
    Number(table, 0x40, "raw-",
           "l1d-cache-rd l1d-cache-wr l1d-cache-refill-rd l1d-cache-refill-wr l1d-cache-refill-inner "
           "l1d-cache-refill-outer l1d-cache-wb-victim l1d-cache-wb-clean l1d-cache-inval - - - "
           "l1d-tlb-refill-rd l1d-tlb-refill-wr l1d-tlb-rd l1d-tlb-wr l2d-cache-rd l2d-cache-wr "
           "l2d-cache-refill-rd l2d-cache-refill-wr - - l2d-cache-wb-victim l2d-cache-wb-clean "
           "l2d-cache-inval - - - l2d-tlb-refill-rd l2d-tlb-refill-wr l2d-tlb-rd l2d-tlb-wr bus-access-rd "
           "bus-access-wr bus-access-shared bus-access-not-shared bus-access-normal bus-access-periph "
           "mem-access-rd mem-access-wr unaligned-ld-spec unaligned-st-spec unaligned-ldst-spec - ldrex-spec "
           "strex-pass-spec strex-fail-spec strex-spec ld-spec st-spec ldst-spec dp-spec ase-spec vfp-spec "
           "pc-write-spec crypto-spec br-immed-spec br-return-spec br-indirect-spec - isb-spec dsb-spec "
           "dmb-spec - - exc-undef exc-svc exc-pabort exc-dabort - exc-irq exc-fiq exc-smc - exc-hvc "
           "exc-trap-pabort exc-trap-dabort exc-trap-other exc-trap-irq exc-trap-fiq rc-ld-spec rc-st-spec");
    Number(table, 0xa0, "raw-",
           "l3d-cache-rd l3d-cache-wr l3d-cache-refill-rd l3d-cache-refill-wr - - l3d-cache-wb-victim "
           "l3d-cache-wb-clean l3d-cache-inval");
#endif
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
    {PERF_TYPE_RAW, RawNames()},
};

// The type of the SPE PMU, or UINT_MAX if there is none.
uint32_t GetSpeType();

class PerfEvents {
public:
    static constexpr uint64_t DEFAULT_SAMPLE_FREQUNCY = 4000; // hiperf's spelling
    static constexpr uint64_t DEFAULT_SAMPLE_PERIOD = 1;
    static constexpr uint64_t DEFAULT_EVENT_MAX_SAMPLE_RATE = 8000;
    static constexpr uint64_t DEFAULT_TIMEOUT = 10 * 1000; // seconds
    static constexpr size_t MIN_BUFFER_SIZE = 64 << 20;
    static constexpr size_t MAX_BUFFER_SIZE_LITTLE = 128 << 20, MAX_BUFFER_SIZE_LARGE = 256 << 20;
#ifdef LITTLE_MEMORY
    static constexpr size_t MAX_BUFFER_SIZE = MAX_BUFFER_SIZE_LITTLE;
#else
    static constexpr size_t MAX_BUFFER_SIZE = MAX_BUFFER_SIZE_LARGE;
#endif

    enum SampleStackType { NONE, FP, DWARF };

    // One thread's count on one CPU. 5.0 renamed the times here and in CountEvent.
    struct Summary {
        int cpu;
        pid_t tid;
#if PERFEV_HIPERF_VERSION >= 500
        __u64 eventCount, timeEnabled, timeRunning;
        Summary(int onCpu, pid_t thread, __u64 count, __u64 enabled, __u64 running)
            : cpu(onCpu), tid(thread), eventCount(count), timeEnabled(enabled), timeRunning(running) {}
#else
        __u64 eventCount, time_enabled, time_running;
        Summary(int onCpu, pid_t thread, __u64 count, __u64 enabled, __u64 running)
            : cpu(onCpu), tid(thread), eventCount(count), time_enabled(enabled), time_running(running) {}
#endif
    };

    // Only `hiperf stat` uses it, to add summaries up.
    struct ReportSum {
        int cpu = -1;
        pid_t pid = -1, tid = -1;
        double scaleSum = 1, commentSum = 0;
        __u64 eventCountSum = 0, enabledSum = 0, runningSum = 0;
        std::string configName, threadName;
    };

    // Unscaled sums since the start. The id is the group's number, from 1.
    struct CountEvent {
        bool userOnly = false, kernelOnly = false;
#if PERFEV_HIPERF_VERSION >= 500
        __u64 eventCount = 0, timeEnabled = 0, timeRunning = 0, id = 0;
        double usedCpus = 0;
#else
        __u64 eventCount = 0, time_enabled = 0, time_running = 0, id = 0;
        double used_cpus = 0;
#endif
        std::vector<Summary> summaries = {};
    };

    using Counts = std::map<std::string, std::unique_ptr<CountEvent>>;
#if PERFEV_HIPERF_VERSION >= 600
    using StatCallBack = std::function<void(const Counts &, FILE *)>;
#else
    using StatCallBack = std::function<void(const Counts &)>;
#endif
#if PERFEV_HIPERF_VERSION >= 501
    using RecordCallBack = std::function<bool(PerfEventRecord &)>;
#else
    using RecordCallBack = std::function<bool(std::unique_ptr<PerfEventRecord>)>;
#endif

    // hiperf sets these two itself.
    bool isHM_ = false, isSpe_ = false;

    PerfEvents();
    ~PerfEvents();

    // First these. An event keeps the rate that is set when it is added, and all share the first one's
    // fields.
    void SetSystemTarget(bool systemTarget);
    void SetCpu(std::vector<pid_t> cpus);
    void SetPid(std::vector<pid_t> tids);
    // The processes whose threads are listed again just before the events open.
    void SetOriginPids(const std::vector<pid_t> &pids);
    void SetTrackedCommand(const std::vector<std::string> &command);
    void SetInherit(bool inherit);
    void SetTimeOut(float seconds);
    void SetTimeReport(int milliseconds);
    void SetVerboseReport(bool verbose);
    void SetPerCpu(bool perCpu);
    void SetPerThread(bool perThread);
    void SetSampleFrequency(unsigned int frequency);
    void SetSamplePeriod(unsigned int period);
    void SetSampleRaw(bool sampleRaw);
    void SetSampleStackType(SampleStackType type);
    void SetDwarfSampleStackSize(uint32_t bytes);
    void SetMmapPages(size_t pages);
    void SetClockId(int clockId);
    bool SetBranchSampleType(uint64_t mask);
    void SetBackTrack(bool backtrack);
    void SetBackTrackTime(uint64_t seconds);
    // Whether the kernel is HongMeng.
    void SetHM(bool isHM) {
        isHM_ = isHM;
    }
    // The terms of arm_spe_0.
    using SpeTerms =
        std::map<const std::string,
                 std::conditional_t<(PERFEV_HIPERF_VERSION < 501), unsigned long long, uint64_t>>;
    void SetConfig(SpeTerms &terms);
    void SetStatCallBack(StatCallBack callBack);
    // It takes the file over.
    void SetStatReportFd(FILE *file);
    // Having one makes the events sample.
    void SetRecordCallBack(RecordCallBack callBack);

    bool AddEvents(const std::vector<std::string> &names, bool group = false);
    // Events whose counts every sample of the only group carries.
    bool AddCounters(const std::vector<std::string> &names);
    bool AddDefaultEvent(perf_type_id type);
    bool AddOffCpuEvent();

    bool PrepareTracking();
    std::vector<AttrWithId> GetAttrWithId() const;
    // The threads that are measured; only -1 for the whole system.
    std::vector<pid_t> GetPid();
    // Blocks until the timeout, a stop, SIGINT or the targets' end, and returns after the last callback.
    bool StartTracking(bool immediately = true);
    void ReleaseRecordResources();

    // These are safe from any thread, and from the callbacks.
    bool EnableTracking();
    bool PauseTracking();
    bool ResumeTracking();
    bool StopTracking();
    bool IsTrackRunning();
    // With backtrack: passes on all that is held. IsOutputTracking is true until the callback has had it.
    bool OutputTracking();
    bool IsOutputTracking();
    void SetOutputTrackingStatus(bool isOutputting);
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
        if (table != TYPE_CONFIGS.end() && table->second.count(config)) return table->second.at(config);
        std::ostringstream number;
        number << "0x" << std::hex << config;
        return PERFEV_HIPERF_VERSION >= 500 ? number.str() : "<not found>";
    }

    // Whether the name is known, with its type and config.
    static const std::tuple<bool, perf_type_id, __u64> GetStaticConfigId(const std::string &name) {
        for (const auto &[type, table] : TYPE_CONFIGS)
            for (const auto &[config, known] : table)
                if (known == name) return {true, type, config};
        return {false, PERF_TYPE_MAX, 0};
    }

private:
    struct State;
    std::unique_ptr<State> state_;
};

// The setters of PerfEvents as a chain. They take effect at Apply, which fails only for the branch filter.
class PerfEventsBuilder {
    using Self = PerfEventsBuilder &;

public:
    explicit PerfEventsBuilder(PerfEvents &events) : events_(events) {}

    Self SetCpu(const std::vector<pid_t> &cpus) { return Then(&PerfEvents::SetCpu, cpus); }
    Self SetPid(const std::vector<pid_t> &tids) { return Then(&PerfEvents::SetPid, tids); }
    Self SetOriginPids(const std::vector<pid_t> &pids) { return Then(&PerfEvents::SetOriginPids, pids); }
    Self SetSystemTarget(bool all) { return Then(&PerfEvents::SetSystemTarget, all); }
    Self SetTimeOut(float seconds) { return Then(&PerfEvents::SetTimeOut, seconds); }
    Self SetVerboseReport(bool verbose) { return Then(&PerfEvents::SetVerboseReport, verbose); }
    Self SetMmapPages(size_t pages) { return Then(&PerfEvents::SetMmapPages, pages); }
    Self SetSampleRaw(bool raw) { return Then(&PerfEvents::SetSampleRaw, raw); }
    Self SetClockId(int clockId) { return Then(&PerfEvents::SetClockId, clockId); }
    Self SetSampleStackType(PerfEvents::SampleStackType type) {
        return Then(&PerfEvents::SetSampleStackType, type);
    }
    Self SetDwarfSampleStackSize(uint32_t bytes) { return Then(&PerfEvents::SetDwarfSampleStackSize, bytes); }
    Self SetBackTrack(bool backtrack) { return Then(&PerfEvents::SetBackTrack, backtrack); }
    Self SetBackTrackTime(uint64_t seconds) { return Then(&PerfEvents::SetBackTrackTime, seconds); }
    Self SetInherit(bool inherit) { return Then(&PerfEvents::SetInherit, inherit); }
    Self SetTrackedCommand(const std::vector<std::string> &words) {
        return Then(&PerfEvents::SetTrackedCommand, words);
    }
    Self SetBranchSampleType(uint64_t mask) { return branches_ = mask, *this; }
    Self SetSampleFrequency(unsigned int frequency) { return frequency_ = frequency, *this; }
    Self SetSamplePeriod(unsigned int period) { return period_ = period, *this; }

    bool Apply() {
        if (!events_.SetBranchSampleType(branches_)) return false;
        frequency_ ? events_.SetSampleFrequency(frequency_) : events_.SetSamplePeriod(period_);
        for (const auto &step : steps_) step();
        return true;
    }

private:
    template <class Setter, class Value>
    Self Then(Setter setter, Value value) {
        steps_.push_back([&events = events_, setter, value] { (events.*setter)(value); });
        return *this;
    }

    PerfEvents &events_;
    std::vector<std::function<void()>> steps_;
    uint64_t branches_ = 0;
    unsigned int frequency_ = 0, period_ = 0;
};

} // namespace OHOS::Developtools::HiPerf

#endif
