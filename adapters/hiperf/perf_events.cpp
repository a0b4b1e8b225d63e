// SPDX-License-Identifier: MIT OR Apache-2.0
#include "perf_events.h"

#include <algorithm>
#include <cerrno>
#include <climits>
#include <csignal>
#include <cstdio>
#include <cstring>
#include <mutex>
#include <perfev.hpp>
#include <sys/resource.h>
#include <unistd.h>
#if defined(CONFIG_HAS_SYSPARA) && PERFEV_HIPERF_VERSION < 302
#include <parameters.h>
#endif

#include "register.h"

namespace OHOS::Developtools::HiPerf {
namespace {

using Clock = std::chrono::steady_clock;
using Milliseconds = std::chrono::milliseconds;

constexpr int VERSION = PERFEV_HIPERF_VERSION;
// How often to look at a command whose end the monitor cannot tell.
constexpr int CHECK_INTERVAL_MS = 100;
// Nobody waits for a sample, so the rings may fill for this long. Each wake-up costs as much as many samples.
constexpr int LATENCY_MS = 1000;
constexpr size_t SPE_PAGES = 128;
// HongMeng has Linux's tracepoints below this id, and cannot open them.
constexpr __u64 FIRST_HM_TRACEPOINT = 32768;
const std::string SPE = "arm_spe_0";
constexpr uint64_t SAMPLE_FIELDS = PERF_SAMPLE_IDENTIFIER | PERF_SAMPLE_IP | PERF_SAMPLE_TID |
                                   PERF_SAMPLE_TIME | PERF_SAMPLE_ID | PERF_SAMPLE_STREAM_ID |
                                   PERF_SAMPLE_CPU | PERF_SAMPLE_PERIOD;

struct Event {
    std::string name, modifier;
    perf_event_attr attr;
    int leader;
    __u64 group;
};

template <class T>
bool Succeeded(const perfev::Result<T> &result) {
    if (!result) printf("%s\n%s\n", result.error().message.c_str(), result.error().hint.c_str());
    return static_cast<bool>(result);
}

// Nothing else in hiperf handles Ctrl-C, so this does, while any loop runs.
class InterruptWatch {
public:
    explicit InterruptWatch(perfev_monitor *monitor) {
        std::lock_guard<std::mutex> lock(mutex_);
        struct sigaction action = {};
        action.sa_handler = [](int) { interrupts_++, perfev_interrupt(latest_); };
        latest_ = monitor;
        if (users_++ == 0) sigaction(SIGINT, &action, &before_);
    }
    ~InterruptWatch() {
        std::lock_guard<std::mutex> lock(mutex_);
        if (--users_ == 0) sigaction(SIGINT, &before_, nullptr);
    }
    bool Fired() const { return interrupts_ != atStart_; }

private:
    static inline std::mutex mutex_;
    static inline int users_;
    static inline struct sigaction before_;
    static inline std::atomic<unsigned> interrupts_;
    // Any other loop notices within LATENCY_MS.
    static inline std::atomic<perfev_monitor *> latest_;
    unsigned atStart_ = interrupts_;
};

// Where the system allows it, the threads that are started meanwhile run before the measured ones.
class HighPriority {
public:
    ~HighPriority() {
        if (isRaised_) setpriority(PRIO_PROCESS, 0, before_);
    }

private:
    int before_ = getpriority(PRIO_PROCESS, 0);
    bool isRaised_ = setpriority(PRIO_PROCESS, 0, -20) == 0;
};

uint32_t ClockFor(int clockId) {
    switch (clockId) {
    case CLOCK_REALTIME: return PERFEV_CLOCK_REALTIME;
    case CLOCK_MONOTONIC: return PERFEV_CLOCK_MONOTONIC;
    case CLOCK_MONOTONIC_RAW: return PERFEV_CLOCK_MONOTONIC_RAW;
    case CLOCK_BOOTTIME: return PERFEV_CLOCK_BOOTTIME;
    case CLOCK_TAI: return PERFEV_CLOCK_TAI;
    default: return PERFEV_CLOCK_PERF;
    }
}

// Opens the attr on this thread, and takes over a fall-back to user mode or a lower rate, saying so.
perfev::Status TryOpening(const std::string &name, perf_event_attr &attr, bool quietly) {
    auto events = perfev::Events::create();
    if (!events) return events.error();
    if (auto added = events->add_attr(name.c_str(), attr); !added) return added.error();
    auto opts = perfev::sized<perfev_opts>();
    opts.flags = PERFEV_NO_RING;
    auto strict = perfev::Monitor::open(*events, opts);
    if (strict) return nullptr;
    opts.flags |= PERFEV_FALLBACK;
    auto lenient = perfev::Monitor::open(*events, opts);
    if (!lenient || lenient->event(0)->flags & PERFEV_EVENT_SUBSTITUTED) return strict.error();
    if (!quietly) printf("%s: %s\n", name.c_str(), lenient->event(0)->note);
    const perf_event_attr &opened = *lenient->event(0)->parts[0]->attr;
    attr.exclude_kernel = opened.exclude_kernel;
    attr.exclude_callchain_kernel = opened.exclude_callchain_kernel;
    attr.sample_freq = opened.sample_freq;
    return nullptr;
}

perf_event_attr PlainAttr(uint32_t type, __u64 config) {
    perf_event_attr attr = {};
    attr.size = sizeof attr;
    attr.type = type;
    attr.config = config;
    attr.disabled = 1;
    attr.read_format = PERF_FORMAT_TOTAL_TIME_ENABLED | PERF_FORMAT_TOTAL_TIME_RUNNING | PERF_FORMAT_ID;
    return attr;
}

// The attr that libperfev makes of a string for one event, with hiperf's defaults.
std::optional<perf_event_attr> Resolve(const std::string &spec, bool quietly) {
    auto host = perfev::sized<perfev_host>();
    host.flags = PERFEV_HOST_MOBILE_NAMES;
    auto events = perfev::Events::create(&host);
    if (!Succeeded(events)) return std::nullopt;
    if (auto added = events->add(spec); (quietly ? !added : !Succeeded(added)) || *events->count() != 1)
        return std::nullopt;
    const perf_event_attr &found = *events->at(0)->parts[0]->attr;
    return PlainAttr(found.type, found.config);
}

// Nothing if the name is unknown.
std::optional<perf_event_attr> AttrFor(const std::string &name, bool isTracePoint, bool isHM) {
    constexpr size_t MAX_DIGITS = 8;
    if (auto [isKnown, type, config] = PerfEvents::GetStaticConfigId(name); isKnown)
        return PlainAttr(type, config);
    if (name.size() > 2 && name.size() <= 2 + MAX_DIGITS && name.rfind("0x", 0) == 0 &&
        name.find_first_not_of("0123456789abcdefABCDEF", 2) == std::string::npos)
        return PlainAttr(PERF_TYPE_RAW, strtoull(name.c_str(), nullptr, 16));
    if (!isTracePoint && name != SPE) return std::nullopt;
    std::optional<perf_event_attr> attr = Resolve(name, false);
    bool isUsable = attr && (name == SPE || (attr->type == PERF_TYPE_TRACEPOINT &&
                                             (!isHM || attr->config >= FIRST_HM_TRACEPOINT)));
    return isUsable ? attr : std::nullopt;
}

// The least and the most that the queue may hold.
std::pair<size_t, size_t> QueueLimits() {
    size_t least = PerfEvents::MIN_BUFFER_SIZE, most = PerfEvents::MAX_BUFFER_SIZE;
#if PERFEV_HIPERF_VERSION >= 401
    if (LittleMemory()) most = PerfEvents::MAX_BUFFER_SIZE_LITTLE;
#endif
#if PERFEV_HIPERF_VERSION >= 600 && defined(CONFIG_HAS_CCM)
    constexpr size_t LEAST_CONFIGURED = 10 << 20;
    for (auto [key, limit] : {std::pair{"MinBufferSize", &least}, std::pair{"MaxBufferSize", &most}})
        if (size_t bytes = 0; GetCfgValue("etc/hiperf/hiperf_cfg.json", key, bytes) &&
                              bytes >= LEAST_CONFIGURED && bytes <= PerfEvents::MAX_BUFFER_SIZE_LARGE)
            *limit = bytes;
#endif
    return {least, most};
}

// Hands records to hiperf in the form that its parser takes.
class RecordSink {
public:
    PerfEvents::RecordCallBack callBack;

    // hiperf parses every record with the first event's attr.
    void Take(const perfev_record &record, const perf_event_attr &attr) {
        if (record.type == PERF_RECORD_SAMPLE) return Pass(record.type, record.bytes, attr);
        TakeOther(record, attr);
    }

private:
    // Out of line, so that a sample's path stays short.
    [[gnu::noinline]] void TakeOther(const perfev_record &record, const perf_event_attr &attr) {
        if (record.type == PERFEV_RECORD_AUXTRACE) return TakeTrace(record, attr);
        // That parser knows no later type, and is told of loss by GetLostSamples.
        if (record.type == PERF_RECORD_LOST || record.type > PERF_RECORD_SWITCH_CPU_WIDE) return;
        if (record.type == PERF_RECORD_AUX) {
            tracedPid_ = record.pid, tracedTid_ = record.tid;
            return Pass(record.type, record.bytes, attr);
        }
        // Ordering needs the trailer, and that parser takes one only on AUX records.
        auto size = static_cast<uint16_t>(record.n_bytes - record.n_trailer);
        copy_.assign(static_cast<const uint64_t *>(record.bytes),
                     static_cast<const uint64_t *>(record.bytes) + size / 8);
        memcpy(reinterpret_cast<char *>(copy_.data()) + offsetof(perf_event_header, size), &size,
               sizeof size);
        Pass(record.type, copy_.data(), attr);
    }

    void Pass(uint32_t type, const void *bytes, const perf_event_attr &attr) {
        auto *data = static_cast<uint8_t *>(const_cast<void *>(bytes));
#if PERFEV_HIPERF_VERSION >= 501
        callBack(PerfEventRecordFactory::GetPerfEventRecord(type, data, attr));
#else
        callBack(GetPerfEventRecord(type, data, attr));
#endif
    }

    // hiperf names the trace by the thread of the AUX record before it, and writes at most 512 KiB at once.
    void TakeTrace(const perfev_record &record, const perf_event_attr &attr) {
        enum { SIZE = 1, OFFSET = 2, INDEX_AND_TID = 4, CPU_AND_PID = 5, HEAD_WORDS = 6 };
        constexpr size_t MAX_WORDS = (512 << 10) / 8 - HEAD_WORDS, PIECE_WORDS = (256 << 10) / 8;
        const auto *head = static_cast<const uint64_t *>(record.bytes),
                   *data = static_cast<const uint64_t *>(record.aux);
        for (size_t at = 0, words = record.n_aux / 8, len; at < words; at += len) {
            len = words - at > MAX_WORDS ? PIECE_WORDS : words - at;
            copy_.assign(head, head + HEAD_WORDS);
            copy_.insert(copy_.end(), data + at, data + at + len);
            copy_[SIZE] = 8 * len;
            copy_[OFFSET] += 8 * at;
            copy_[INDEX_AND_TID] = uint32_t(record.cpu) | uint64_t(tracedTid_) << 32;
            copy_[CPU_AND_PID] = uint32_t(record.cpu) | uint64_t(tracedPid_) << 32;
            Pass(record.type, copy_.data(), attr);
        }
    }

    std::vector<uint64_t> copy_;
    uint32_t tracedPid_ = 0, tracedTid_ = 0;
};

} // namespace

uint32_t GetSpeType() {
    std::optional<perf_event_attr> attr = Resolve(SPE, true);
    return attr ? attr->type : UINT_MAX;
}

struct PerfEvents::State {
    bool systemTarget = false, inherit = false, verbose = false, perCpu = false, perThread = false,
         sampleRaw = false, backtrack = false;
    std::vector<pid_t> cpus, tids, originPids;
    std::unique_ptr<TrackedCommand> command;
    Milliseconds timeOut{DEFAULT_TIMEOUT * 1000}, reportEvery{0};
    unsigned int frequency = 0, period = 0;
    SampleStackType stackType = NONE;
    uint32_t stackBytes = MAX_SAMPLE_STACK_SIZE;
    size_t pages = 0;
    int clockId = -1;
    uint64_t branches = 0, backtrackSeconds = 0, speConfig[3] = {};
    StatCallBack onCounts;
    std::unique_ptr<FILE, int (*)(FILE *)> reportFile{nullptr, fclose};
    RecordSink records;

    std::vector<Event> events;
    // Whether the monitor's end is the run's. Otherwise only the command's is, or none.
    bool endsWithMonitor = true;
    perfev::Monitor monitor;
    // Guards the command and the monitor's release, and keeps an enable from passing a stop.
    std::mutex control;
    bool started = false;
    std::atomic<bool> running{false}, stopAsked{false}, isOutputting{false};
    // They outlast the monitor.
    perfev_stats lastStats = {};

    bool Samples() const { return static_cast<bool>(records.callBack); }
    bool WantsSummaries() const { return perCpu || perThread; }
    FILE *Out() const { return reportFile ? reportFile.get() : stdout; }

    void MakeSampling(perf_event_attr &attr, bool isHM) const {
        bool byPeriod = period != 0 || (attr.type == PERF_TYPE_TRACEPOINT && frequency == 0);
        attr.freq = !byPeriod;
        attr.sample_period = byPeriod    ? (period ? period : DEFAULT_SAMPLE_PERIOD)
                             : frequency ? frequency
                                         : DEFAULT_SAMPLE_FREQUNCY;
        attr.sample_type = SAMPLE_FIELDS | (branches ? PERF_SAMPLE_BRANCH_STACK : 0) |
                           (stackType != NONE ? PERF_SAMPLE_CALLCHAIN : 0) |
                           (sampleRaw ? PERF_SAMPLE_RAW : 0) | (isHM ? PERFEV_SAMPLE_SERVER_PIDS : 0);
        attr.branch_sample_type = branches;
        if (stackType == DWARF) {
            attr.sample_type |= PERF_SAMPLE_REGS_USER | PERF_SAMPLE_STACK_USER;
            attr.sample_regs_user = GetSupportedRegMask(GetDeviceArch());
            attr.sample_stack_user = stackBytes;
            attr.exclude_callchain_user = 1;
        }
        if (events.empty()) {
            attr.mmap = attr.mmap2 = attr.mmap_data = attr.comm = 1;
        } else { // hiperf parses every record with the first event's attr
            const perf_event_attr &first = events[0].attr;
            attr.sample_type = first.sample_type;
            attr.branch_sample_type = first.branch_sample_type;
            attr.sample_regs_user = first.sample_regs_user;
            attr.sample_stack_user = first.sample_stack_user;
        }
        attr.exclude_callchain_kernel = attr.exclude_kernel && attr.sample_type & PERF_SAMPLE_CALLCHAIN;
    }

    void MakeSpe(perf_event_attr &attr) const {
        constexpr uint64_t PERIOD = 1024;
        attr.sample_period = PERIOD;
        attr.sample_type = SAMPLE_FIELDS & ~uint64_t{PERF_SAMPLE_PERIOD};
        attr.sample_id_all = 1;
        if (speConfig[0]) attr.config = speConfig[0];
        attr.config1 = speConfig[1];
        attr.config2 = speConfig[2];
    }

    bool Add(const std::string &name, const std::string &modifier, perf_event_attr attr, int leader,
             bool quietly, bool isHM) {
        attr.exclude_kernel = modifier == ":u";
        attr.exclude_user = modifier == ":k";
        if (name == SPE) MakeSpe(attr);
        if (name != SPE && Samples()) MakeSampling(attr, isHM);
        // Trying a tracepoint would cost the 50 ms that the kernel takes to close one.
        if (attr.type != PERF_TYPE_TRACEPOINT && name != SPE) {
            perfev::Status tried = TryOpening(name, attr, quietly);
            if (quietly ? !tried : !Succeeded(tried)) return false;
        }
        __u64 group = leader >= 0 ? events[leader].group : events.empty() ? 1 : events.back().group + 1;
        events.push_back({name, modifier, attr, leader, group});
        return true;
    }

    bool AddNamed(PerfEvents &owner, const std::string &text, int leader) {
        std::string name;
        bool excludeUser, excludeKernel, isTracePoint;
        if (!owner.ParseEventName(text, name, excludeUser, excludeKernel, isTracePoint)) return false;
        std::optional<perf_event_attr> attr = AttrFor(name, isTracePoint, owner.isHM_);
        if (attr && Add(name, text.substr(name.size()), *attr, leader, false, owner.isHM_)) return true;
        printf("%s event is not supported by the kernel.\n", name.c_str());
        return false;
    }

    // Completes tids, and sets the scope.
    void ChooseTargets(perfev_opts &opts) {
        bool isOnlyCommand = command && tids.empty() && originPids.empty();
        if (command) tids.push_back(command->GetChildPid());
#if PERFEV_HIPERF_VERSION >= 601
        for (pid_t pid : originPids)
            for (pid_t tid : GetSubthreadIDs(pid))
                if (std::find(tids.begin(), tids.end(), tid) == tids.end()) tids.push_back(tid);
#endif
        if (systemTarget || tids.empty()) tids = {systemTarget ? -1 : 0};
        // A command lives until its last thread ends. The whole system is measured until the timeout, even
        // with one.
        opts.scope = systemTarget    ? PERFEV_SCOPE_SYSTEM
                     : isOnlyCommand ? PERFEV_SCOPE_PROCESS
                                     : PERFEV_SCOPE_THREAD;
        opts.flags |= inherit ? PERFEV_INHERIT : isOnlyCommand && !systemTarget ? PERFEV_NO_INHERIT : 0;
        opts.n_pids = systemTarget ? 0 : static_cast<uint32_t>(tids.size());
        opts.pids = systemTarget ? nullptr : tids.data();
        endsWithMonitor = systemTarget || !command || isOnlyCommand;
    }

    void ChooseBuffers(perfev_opts &opts) const {
        bool hasSpe =
            std::any_of(events.begin(), events.end(), [](const Event &event) { return event.name == SPE; });
        opts.ring_bytes = static_cast<uint32_t>((hasSpe ? SPE_PAGES : pages) * sysconf(_SC_PAGESIZE));
        opts.aux_bytes = hasSpe ? opts.ring_bytes : 0;
        auto [least, most] = QueueLimits();
        uint64_t fourTimesTheRings = uint64_t{4} * opts.ring_bytes * sysconf(_SC_NPROCESSORS_CONF);
        // Memory is taken as it is used, so backtrack may have the most.
        opts.queue_bytes = systemTarget || backtrack
                               ? most
                               : std::max<uint64_t>(std::min<uint64_t>(fourTimesTheRings, most), least);
        opts.hold_ms = backtrack ? static_cast<uint32_t>(backtrackSeconds * 1000) : 0;
        opts.latency_ms = LATENCY_MS;
        // hiperf relies on the order within a thread, and of a mapping and its samples. In place keeps those.
        opts.flags |= PERFEV_ORDER_IN_PLACE | PERFEV_RAW_TRACE;
        opts.flags |= backtrack ? PERFEV_MARK_FLUSH : opts.ring_bytes ? PERFEV_QUEUE_ON_DEMAND : 0;
    }

    void Deliver(const perfev_record &record) {
        if (record.type == PERFEV_RECORD_FINISHED_ROUND) isOutputting = false;
        records.Take(record, events[0].attr);
    }

    // A disable would also flush, and so end what backtrack holds.
    bool Switch(bool on) {
        if (backtrack)
            return monitor.control(PERFEV_NO_EVENT, -1,
                                   on ? PERFEV_CONTROL_ENABLE : PERFEV_CONTROL_DISABLE) == 0;
        return Succeeded(on ? monitor.enable() : monitor.disable());
    }

    void Report(Clock::duration elapsed) {
        if (int64_t at = elapsed / Milliseconds(1); reportEvery.count() != 0)
            fprintf(Out(), "\nReport at %" PRId64 " ms (%" PRId64 " ms left):\n", at,
                    std::max<int64_t>(timeOut.count() - at, 0));
        auto totals = monitor.read(),
             rows =
                 monitor.read(verbose || WantsSummaries() ? PERFEV_BY_CPU | PERFEV_BY_THREAD : PERFEV_TOTAL);
        if (!onCounts || !Succeeded(totals) || !Succeeded(rows)) return;
        Counts counts;
        // Null for a repeated name, which counts once.
        std::vector<CountEvent *> byEvent;
        for (const perfev_count &total : *totals) {
            const Event &event = events[total.event];
            bool isTaskClock =
                event.attr.type == PERF_TYPE_SOFTWARE && event.attr.config == PERF_COUNT_SW_TASK_CLOCK;
            double usedCpus =
                isTaskClock ? total.raw / std::chrono::duration<double, std::nano>(elapsed).count() : 0;
            CountEvent count{event.attr.exclude_kernel != 0,
                             event.attr.exclude_user != 0,
                             total.raw,
                             total.enabled_ns,
                             total.running_ns,
                             event.group,
                             usedCpus};
            auto [place, isNew] =
                counts.emplace(event.name + event.modifier, std::make_unique<CountEvent>(count));
            byEvent.push_back(isNew ? place->second.get() : nullptr);
        }
        for (const perfev_count &row : *rows) {
            if (verbose)
                printf(VERSION >= 500 ? "%s id:%llu(c%d:p%d) timeEnabled:%" PRIu64 " timeRunning:%" PRIu64
                                        " value:%" PRIu64 "\n"
                                      : "%s id:%llu(c%d:p%d) time_enabled:%" PRIu64 " time_running:%" PRIu64
                                        " value:%" PRIu64 "\n",
                       events[row.event].name.c_str(),
                       static_cast<unsigned long long>(events[row.event].group), row.cpu, row.tid,
                       row.enabled_ns, row.running_ns, row.raw);
            // stat looks the thread up among those that it has given, where 0 stands for the caller.
            if (WantsSummaries() && row.raw && byEvent[row.event])
                byEvent[row.event]->summaries.emplace_back(row.cpu, tids.size() == 1 ? tids[0] : row.tid,
                                                           row.raw, row.enabled_ns, row.running_ns);
        }
#if PERFEV_HIPERF_VERSION >= 600
        onCounts(counts, reportFile.get());
#else
        onCounts(counts);
#endif
    }

    bool CommandHasExited() {
        std::lock_guard<std::mutex> lock(control);
        int status = 0;
        return command && started && !systemTarget && command->WaitCommand(status);
    }

    // Returns why it ended.
    std::string Loop(Clock::time_point start) {
        InterruptWatch interrupt(monitor.get());
        running = true;
        bool reports = !Samples() && reportEvery.count() != 0, hasEnded = false;
        for (Clock::time_point nextReport = start + reportEvery;;) {
            Clock::time_point now = Clock::now(),
                              until = now + Milliseconds(endsWithMonitor ? LATENCY_MS : CHECK_INTERVAL_MS);
            if (stopAsked || interrupt.Fired()) return "User interrupt exit";
            if (!backtrack && now >= start + timeOut) return "Timeout exit";
            if (CommandHasExited() || (hasEnded && endsWithMonitor))
                return !command || systemTarget
                           ? "tracked processes have exited"
                           : "tracked command(" + command->GetCommandName() + ") has exited";
            if (reports && now >= nextReport) {
                Report(now - start);
                nextReport += reportEvery;
            }
            if (!backtrack) until = std::min(until, start + timeOut);
            if (reports) until = std::clamp(nextReport, now, until);
            if (hasEnded) std::this_thread::sleep_until(until);
            auto ended = monitor.wait(static_cast<int>(std::chrono::ceil<Milliseconds>(until - now).count()));
            hasEnded = ended ? *ended == 1 : ended.error().code != -EINTR;
        }
    }
};

PerfEvents::PerfEvents() : state_(std::make_unique<State>()) {}
PerfEvents::~PerfEvents() = default;

// clang-format off
void PerfEvents::SetSystemTarget(bool systemTarget) { state_->systemTarget = systemTarget; }
void PerfEvents::SetCpu(std::vector<pid_t> cpus) { state_->cpus = std::move(cpus); }
void PerfEvents::SetPid(std::vector<pid_t> tids) { state_->tids = std::move(tids); }
void PerfEvents::SetInherit(bool inherit) { state_->inherit = inherit; }
void PerfEvents::SetTimeOut(float seconds) { if (seconds > 0) state_->timeOut = Milliseconds(int64_t(seconds * 1000)); }
void PerfEvents::SetOriginPids(const std::vector<pid_t> &pids) { state_->originPids = pids; }
void PerfEvents::SetPerCpu(bool perCpu) { state_->perCpu = perCpu; }
void PerfEvents::SetPerThread(bool perThread) { state_->perThread = perThread; }
void PerfEvents::SetSampleRaw(bool sampleRaw) { state_->sampleRaw = sampleRaw; }
void PerfEvents::SetBackTrack(bool backtrack) { state_->backtrack = backtrack; }
void PerfEvents::SetBackTrackTime(uint64_t seconds) { state_->backtrackSeconds = seconds; }
void PerfEvents::SetStatReportFd(FILE *file) { state_->reportFile.reset(file); }
void PerfEvents::SetOutputTrackingStatus(bool isOutputting) { state_->isOutputting = isOutputting; }
bool PerfEvents::IsOutputTracking() { return state_->isOutputting; }
std::vector<pid_t> PerfEvents::GetPid() { return state_->tids; }
void PerfEvents::SetVerboseReport(bool verbose) { state_->verbose = verbose; }
void PerfEvents::SetSamplePeriod(unsigned int period) { if (period) state_->period = period; }
void PerfEvents::SetSampleStackType(SampleStackType type) { state_->stackType = type; }
void PerfEvents::SetDwarfSampleStackSize(uint32_t bytes) { state_->stackBytes = bytes; }
void PerfEvents::SetMmapPages(size_t pages) { state_->pages = pages; }
void PerfEvents::SetClockId(int clockId) { state_->clockId = clockId; }
void PerfEvents::SetStatCallBack(StatCallBack callBack) { state_->onCounts = std::move(callBack); }
void PerfEvents::SetRecordCallBack(RecordCallBack callBack) { state_->records.callBack = std::move(callBack); }
bool PerfEvents::IsTrackRunning() { return state_->running; }
// clang-format on

void PerfEvents::SetTimeReport(int ms) {
    constexpr int LEAST_MS = 10;
    if (ms && ms < LEAST_MS) printf("time report min value is %d.\n", ms = LEAST_MS);
    state_->reportEvery = Milliseconds(ms);
}

void PerfEvents::SetSampleFrequency(unsigned int frequency) {
    if (auto limits = perfev::get_limits(); limits && limits->max_freq && frequency > limits->max_freq)
        printf("Adjust sampling frequency to maximum allowed frequency %u.\n", frequency = limits->max_freq);
    if (frequency) state_->frequency = frequency;
}

void PerfEvents::SetConfig(SpeTerms &terms) {
    static const std::pair<const char *, int> BITS[] = {
        {"ts_enable", 0},      {"pa_enable", 1},    {"pct_enable", 2},   {"jitter", 16},
        {"branch_filter", 32}, {"load_filter", 33}, {"store_filter", 34}};
    constexpr uint64_t LATENCY_MASK = 0xfff;
    for (auto [name, bit] : BITS) state_->speConfig[0] |= (terms[name] & 1) << bit;
    state_->speConfig[1] |= terms["event_filter"];
    state_->speConfig[2] |= terms["min_latency"] & LATENCY_MASK;
}

void PerfEvents::SetTrackedCommand(const std::vector<std::string> &command) {
    if (!command.empty()) state_->command = TrackedCommand::CreateInstance(command);
}

bool PerfEvents::SetBranchSampleType(uint64_t mask) {
    perf_event_attr attr = PlainAttr(PERF_TYPE_HARDWARE, PERF_COUNT_HW_CPU_CYCLES);
    attr.sample_type = PERF_SAMPLE_BRANCH_STACK;
    attr.branch_sample_type = mask;
    if (mask && !Succeeded(TryOpening("hw-cpu-cycles", attr, true))) return false;
    state_->branches = mask;
    return true;
}

bool PerfEvents::ParseEventName(const std::string &text, std::string &name, bool &excludeUser,
                                bool &excludeKernel, bool &isTracePoint) {
    std::string end = text.size() > 2 ? text.substr(text.size() - 2) : "";
    excludeKernel = end == ":u";
    excludeUser = end == ":k";
    name = text.substr(0, text.size() - (excludeUser || excludeKernel ? 2 : 0));
    auto colons = std::count(name.begin(), name.end(), ':');
    isTracePoint = colons == 1;
    // The clocks count all the time, whatever is excluded.
    bool misleads = state_->onCounts && name != text && (name == "sw-task-clock" || name == "sw-cpu-clock");
    if (colons > 1 || misleads) printf("event '%s' cannot take this modifier\n", text.c_str());
    return colons <= 1 && !misleads;
}

bool PerfEvents::AddEvents(const std::vector<std::string> &names, bool group) {
// From 3.2 on, the subcommands see to this themselves.
#if defined(CONFIG_HAS_SYSPARA) && PERFEV_HIPERF_VERSION < 302
    // init changes the paranoid level in its own time.
    if (OHOS::system::GetParameter("security.perf_harden", "0") == "1" &&
        OHOS::system::SetParameter("security.perf_harden", "0"))
        std::this_thread::sleep_for(std::chrono::seconds(1));
#endif
    int leader = -1;
    for (const std::string &text : names) {
        if (!state_->AddNamed(*this, text, leader)) return false;
        if (group && leader < 0) leader = static_cast<int>(state_->events.size()) - 1;
    }
    return true;
}

bool PerfEvents::AddCounters(const std::vector<std::string> &names) {
    constexpr size_t MAX_MEMBERS = 5; // hiperf's parser has no room for more
    std::vector<Event> &events = state_->events;
    if (names.empty() || events.empty()) return names.empty();
    if (events.back().group != 1 || events.size() + names.size() > MAX_MEMBERS) {
        printf("Failed to add counters. They need one event group, of at most %zu events in all.\n",
               MAX_MEMBERS);
        return false;
    }
    for (const std::string &text : names) {
        if (!state_->AddNamed(*this, text, 0)) return false;
        events.back().attr.freq = events.back().attr.sample_period = 0;
    }
    for (Event &event : events) {
        event.attr.sample_type |= PERF_SAMPLE_READ;
        event.attr.read_format |= PERF_FORMAT_GROUP;
    }
    return true;
}

bool PerfEvents::AddDefaultEvent(perf_type_id type) {
    std::vector<__u64> configs;
    if (type == PERF_TYPE_SOFTWARE)
        configs = {PERF_COUNT_SW_TASK_CLOCK, PERF_COUNT_SW_CONTEXT_SWITCHES, PERF_COUNT_SW_PAGE_FAULTS};
    if (type == PERF_TYPE_HARDWARE)
        configs = {PERF_COUNT_HW_CPU_CYCLES, PERF_COUNT_HW_INSTRUCTIONS, PERF_COUNT_HW_BRANCH_INSTRUCTIONS,
                   PERF_COUNT_HW_BRANCH_MISSES};
#if defined(__aarch64__)
    if (type == PERF_TYPE_HARDWARE)
        configs.insert(configs.begin() + 1,
                       {PERF_COUNT_HW_STALLED_CYCLES_FRONTEND, PERF_COUNT_HW_STALLED_CYCLES_BACKEND});
#endif
    for (__u64 config : configs)
        state_->Add(GetStaticConfigName(type, config), "", PlainAttr(type, config), -1, true, isHM_);
    return true;
}

bool PerfEvents::AddOffCpuEvent() {
    const std::vector<Event> &events = state_->events;
    bool allAlike = !events.empty() && std::all_of(events.begin(), events.end(), [&](const Event &event) {
        return event.modifier == events[0].modifier;
    });
    // Off-CPU time needs every switch, whatever the rate of the others.
    unsigned int period = std::exchange(state_->period, DEFAULT_SAMPLE_PERIOD);
    bool added = AddEvents({"sched:sched_switch" + (allAlike ? events[0].modifier : "")});
    state_->period = period;
    return added;
}

bool PerfEvents::PrepareTracking() {
    State &s = *state_;
    auto events = perfev::Events::create();
    if (!Succeeded(events)) return false;
    for (const Event &event : s.events)
        if (!Succeeded(events->add_attr((event.name + event.modifier).c_str(), event.attr, event.leader)))
            return false;

    std::string cpus = s.WantsSummaries() ? "all" : "";
    for (pid_t cpu : s.cpus)
        if (cpu >= 0 && !s.WantsSummaries()) cpus += (cpus.empty() ? "" : ",") + std::to_string(cpu);
    auto opts = perfev::sized<perfev_opts>();
    opts.cpus = cpus.empty() ? nullptr : cpus.c_str();
    opts.clock = ClockFor(s.clockId);
    s.ChooseTargets(opts);
    if (s.Samples()) s.ChooseBuffers(opts);

    HighPriority forTheThreadThatEmptiesTheRings;
    auto monitor = perfev::Monitor::open(*events, opts);
    if (monitor.error().reason == PERFEV_REASON_LOCK_LIMIT) {
        printf("%s; using smaller rings\n", monitor.error().message.c_str());
        opts.ring_bytes = 0;
        opts.flags &= ~PERFEV_QUEUE_ON_DEMAND;
        monitor = perfev::Monitor::open(*events, opts);
    }
    std::lock_guard<std::mutex> lock(s.control);
    if (Succeeded(monitor)) s.monitor = std::move(*monitor);
    return static_cast<bool>(monitor);
}

std::vector<AttrWithId> PerfEvents::GetAttrWithId() const {
    std::vector<AttrWithId> all;
    for (const Event &event : state_->events) {
        AttrWithId one{event.attr, {}, event.name};
        const perfev_event *opened = state_->monitor.event(all.size());
        for (uint32_t i = 0; opened && i < opened->n_parts; i++) {
            const perfev_part &part = *opened->parts[i];
            one.ids.insert(one.ids.end(), part.ids, part.ids + part.n_ids);
            one.attr.inherit = part.attr->inherit;
            one.attr.use_clockid = part.attr->use_clockid;
            one.attr.clockid = part.attr->clockid;
        }
        all.push_back(std::move(one));
    }
    return all;
}

bool PerfEvents::StartTracking(bool immediately) {
    State &s = *state_;
    auto deliver = [&s](const perfev_record &record) { s.Deliver(record); };
    Clock::time_point start = Clock::now();
    if (!s.monitor.get() || (immediately && !EnableTracking())) return false;
    if (s.Samples() && !Succeeded(s.monitor.subscribe(deliver))) return false;
    if (immediately)
        printf("Profiling duration is %.3f seconds.\nStart Profiling...\n", s.timeOut.count() / 1000.0);

    std::string why = s.Loop(start);
    Clock::duration elapsed = Clock::now() - start;
    fprintf(why == "Timeout exit" ? s.Out() : stdout, "%s (total %" PRId64 " ms)\n", why.c_str(),
            int64_t{elapsed / Milliseconds(1)});
    bool isWhole = StopTracking();
    s.running = false;
    if (s.Samples()) {
        if (VERSION >= 500) printf("Process and Saving data...\n");
        isWhole &= Succeeded(s.monitor.unsubscribe());
        for (auto drained = s.monitor.drain(0, deliver); drained && *drained > 0;)
            drained = s.monitor.drain(0, deliver);
    } else {
        s.Report(elapsed);
    }
    return isWhole;
}

bool PerfEvents::EnableTracking() {
    State &s = *state_;
    std::lock_guard<std::mutex> lock(s.control);
    if (s.started || s.stopAsked) return true;
    if (!Succeeded(s.monitor.enable())) return false;
    if (s.command && s.command->GetState() == TrackedCommand::State::COMMAND_WAITING &&
        !s.command->StartCommand()) {
        printf("failed to execute command: %s\n", s.command->GetCommandName().c_str());
        return false;
    }
    return s.started = true;
}

bool PerfEvents::PauseTracking() {
    std::lock_guard<std::mutex> lock(state_->control);
    return state_->started && state_->Switch(false);
}

bool PerfEvents::ResumeTracking() {
    std::lock_guard<std::mutex> lock(state_->control);
    return state_->started && (state_->stopAsked || state_->Switch(true));
}

bool PerfEvents::StopTracking() {
    State &s = *state_;
    std::lock_guard<std::mutex> lock(s.control);
    if (!s.monitor.get() || s.stopAsked.exchange(true)) return true;
    bool disabled = Succeeded(s.monitor.disable());
    if (s.command && s.command->GetState() == TrackedCommand::State::COMMAND_STARTED) s.command->Stop();
    s.monitor.interrupt();
    return disabled;
}

bool PerfEvents::OutputTracking() {
    State &s = *state_;
    std::lock_guard<std::mutex> lock(s.control);
    if (!s.started || s.isOutputting.exchange(true)) return s.started;
    return Succeeded(s.monitor.flush()) || (s.isOutputting = false);
}

void PerfEvents::ReleaseRecordResources() {
    State &s = *state_;
    std::unique_lock<std::mutex> lock(s.control);
    if (auto stats = s.monitor.stats()) s.lastStats = *stats;
    perfev::Monitor released = std::move(s.monitor);
    s.started = s.stopAsked = s.isOutputting = false;
    // The close waits for a callback, which may be waiting for the lock.
    lock.unlock();
    (void)released.close();
    s.events.clear();
}

void PerfEvents::GetLostSamples(size_t &lostSamples, size_t &lostNonSamples) {
    std::lock_guard<std::mutex> lock(state_->control);
    if (auto stats = state_->monitor.stats()) state_->lastStats = *stats;
    lostSamples = state_->lastStats.lost_kernel + state_->lastStats.lost_queue;
    lostNonSamples = state_->lastStats.lost_queue_other;
}

std::map<__u64, std::string> PerfEvents::GetSupportEvents(perf_type_id type) {
    std::map<__u64, std::string> supported;
    if (auto table = TYPE_CONFIGS.find(type); table != TYPE_CONFIGS.end() && !table->second.empty()) {
        for (const auto &[config, name] : table->second)
            if (perf_event_attr attr = PlainAttr(type, config); TryOpening(name, attr, true))
                supported.emplace(config, name);
    } else if (auto events = perfev::Events::create(); type == PERF_TYPE_TRACEPOINT && events) {
        auto found = events->discover("*:*");
        for (int i = 0; found && i < *found; i++)
            if (__u64 id = events->at(i)->parts[0]->attr->config; !isHM_ || id >= FIRST_HM_TRACEPOINT)
                supported.emplace(id, events->at(i)->name);
    }
    return supported;
}

const std::string PerfEvents::GetTraceConfigName(__u64 config) {
    for (const Event &event : state_->events)
        if (event.attr.type == PERF_TYPE_TRACEPOINT && event.attr.config == config) return event.name;
    std::map<__u64, std::string> all = GetSupportEvents(PERF_TYPE_TRACEPOINT);
    return all.count(config) ? all[config] : "<not found>";
}

} // namespace OHOS::Developtools::HiPerf
