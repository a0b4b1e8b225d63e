// SPDX-License-Identifier: MIT OR Apache-2.0
#include "perf_events.h"

#include <algorithm>
#include <cerrno>
#include <csignal>
#include <cstdio>
#include <cstring>
#include <mutex>
#include <perfev.hpp>
#include <unistd.h>
#if defined(CONFIG_HAS_SYSPARA)
#include <parameters.h>
#endif

#include "register.h"

namespace OHOS::Developtools::HiPerf {
namespace {

using Clock = std::chrono::steady_clock;
using Milliseconds = std::chrono::milliseconds;

constexpr int CHECK_INTERVAL_MS = 100;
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
    InterruptWatch() {
        std::lock_guard<std::mutex> lock(mutex_);
        struct sigaction action = {};
        action.sa_handler = [](int) { interrupts_++; };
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
    unsigned atStart_ = interrupts_;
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

// Nothing if the name is unknown, which has then been said.
std::optional<perf_event_attr> AttrFor(const std::string &name) {
    for (const auto &[type, table] : TYPE_CONFIGS)
        for (const auto &[config, known] : table)
            if (known == name) return PlainAttr(type, config);
    auto events = perfev::Events::create();
    if (!Succeeded(events) || !Succeeded(events->add(name))) return std::nullopt;
    if (*events->count() != 1 || !(events->at(0)->flags & PERFEV_EVENT_TRACEPOINT)) return std::nullopt;
    return PlainAttr(PERF_TYPE_TRACEPOINT, events->at(0)->parts[0]->attr->config);
}

} // namespace

struct PerfEvents::State {
    bool systemTarget = false, inherit = false, verbose = false;
    std::vector<pid_t> cpus, tids;
    std::unique_ptr<TrackedCommand> command;
    Milliseconds timeOut{DEFAULT_TIMEOUT * 1000}, reportEvery{0};
    unsigned int frequency = 0, period = 0;
    SampleStackType stackType = NONE;
    uint32_t stackBytes = MAX_SAMPLE_STACK_SIZE;
    size_t pages = 0;
    int clockId = -1;
    uint64_t branches = 0;
    StatCallBack onCounts;
    RecordCallBack onRecord;

    std::vector<Event> events;
    perfev::Monitor monitor;
    // Guards the command, and keeps an enable from passing a stop.
    std::mutex control;
    bool started = false;
    std::atomic<bool> running{false}, stopAsked{false};
    std::vector<uint64_t> withoutTrailer;

    void MakeSampling(perf_event_attr &attr) const {
        bool byPeriod = period != 0 || (attr.type == PERF_TYPE_TRACEPOINT && frequency == 0);
        attr.freq = !byPeriod;
        attr.sample_period = byPeriod    ? (period ? period : DEFAULT_SAMPLE_PERIOD)
                             : frequency ? frequency
                                         : DEFAULT_SAMPLE_FREQUNCY;
        attr.sample_type = SAMPLE_FIELDS | (branches ? PERF_SAMPLE_BRANCH_STACK : 0) |
                           (stackType != NONE ? PERF_SAMPLE_CALLCHAIN : 0);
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

    bool Add(const std::string &name, const std::string &modifier, perf_event_attr attr, int leader,
             bool quietly) {
        attr.exclude_kernel = modifier == ":u";
        attr.exclude_user = modifier == ":k";
        if (onRecord) MakeSampling(attr);
        // Trying a tracepoint would cost the 50 ms that the kernel takes to close one.
        if (attr.type != PERF_TYPE_TRACEPOINT) {
            perfev::Status tried = TryOpening(name, attr, quietly);
            if (quietly ? !tried : !Succeeded(tried)) return false;
        }
        __u64 group = leader >= 0 ? events[leader].group : events.empty() ? 1 : events.back().group + 1;
        events.push_back({name, modifier, attr, leader, group});
        return true;
    }

    void Deliver(const perfev_record &record) {
        // hiperf's parser knows no later type, and is told of loss by GetLostSamples.
        if (record.type == PERF_RECORD_LOST || record.type > PERF_RECORD_SWITCH_CPU_WIDE) return;
        auto *bytes = static_cast<uint8_t *>(const_cast<void *>(record.bytes));
        if (record.n_trailer) { // which ordering needs, and that parser cannot take
            const auto *words = static_cast<const uint64_t *>(record.bytes);
            withoutTrailer.assign(words, words + (record.n_bytes - record.n_trailer) / sizeof *words);
            bytes = reinterpret_cast<uint8_t *>(withoutTrailer.data());
            auto size = static_cast<uint16_t>(record.n_bytes - record.n_trailer);
            memcpy(bytes + offsetof(perf_event_header, size), &size, sizeof size);
        }
        onRecord(GetPerfEventRecord(record.type, bytes, events[0].attr));
    }

    void Report(Clock::duration elapsed) {
        if (int64_t at = elapsed / Milliseconds(1); reportEvery.count() != 0)
            printf("\nReport at %" PRId64 " ms (%" PRId64 " ms left):\n", at,
                   std::max<int64_t>(timeOut.count() - at, 0));
        auto totals = monitor.read(),
             rows = monitor.read(verbose ? PERFEV_BY_CPU | PERFEV_BY_THREAD : PERFEV_TOTAL);
        if (!onCounts || !Succeeded(totals) || !Succeeded(rows)) return;
        for (size_t i = 0; verbose && i < rows->size(); i++) {
            const perfev_count &row = (*rows)[i];
            printf("%s id:%llu(c%d:p%d) time_enabled:%" PRIu64 " time_running:%" PRIu64 " value:%" PRIu64
                   "\n",
                   events[row.event].name.c_str(), static_cast<unsigned long long>(events[row.event].group),
                   row.cpu, row.tid, row.enabled_ns, row.running_ns, row.raw);
        }
        std::map<std::string, std::unique_ptr<CountEvent>> counts;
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
            counts.emplace(event.name + event.modifier,
                           std::make_unique<CountEvent>(count)); // a repeated name counts once
        }
        onCounts(counts);
    }

    bool CommandHasExited() {
        std::lock_guard<std::mutex> lock(control);
        int status = 0;
        return command && started && command->WaitCommand(status);
    }

    // Returns why it ended.
    const char *Loop(Clock::time_point start) {
        InterruptWatch interrupt;
        running = true;
        for (Clock::time_point nextReport = start + reportEvery;;) {
            Clock::time_point now = Clock::now(),
                              until = std::min(start + timeOut, now + Milliseconds(CHECK_INTERVAL_MS));
            if (stopAsked || interrupt.Fired()) return "User interrupt exit";
            if (now >= start + timeOut) return "Timeout exit";
            if (CommandHasExited()) return "tracked command has exited";
            bool reports = !onRecord && reportEvery.count() != 0;
            if (reports && now >= nextReport) {
                Report(now - start);
                nextReport += reportEvery;
            }
            if (reports) until = std::clamp(nextReport, now, until);
            auto ended = monitor.wait(static_cast<int>(std::chrono::ceil<Milliseconds>(until - now).count()));
            if (ended ? *ended == 1 : ended.error().code != -EINTR) return "tracked processes have exited";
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
void PerfEvents::SetTimeReport(int ms) { state_->reportEvery = Milliseconds(ms ? std::max(ms, CHECK_INTERVAL_MS) : 0); }
void PerfEvents::SetVerboseReport(bool verbose) { state_->verbose = verbose; }
void PerfEvents::SetSampleFrequency(unsigned int frequency) { if (frequency) state_->frequency = frequency; }
void PerfEvents::SetSamplePeriod(unsigned int period) { if (period) state_->period = period; }
void PerfEvents::SetSampleStackType(SampleStackType type) { state_->stackType = type; }
void PerfEvents::SetDwarfSampleStackSize(uint32_t bytes) { state_->stackBytes = bytes; }
void PerfEvents::SetMmapPages(size_t pages) { state_->pages = pages; }
void PerfEvents::SetClockId(int clockId) { state_->clockId = clockId; }
void PerfEvents::SetStatCallBack(StatCallBack callBack) { state_->onCounts = std::move(callBack); }
void PerfEvents::SetRecordCallBack(RecordCallBack callBack) { state_->onRecord = std::move(callBack); }
bool PerfEvents::IsTrackRunning() { return state_->running; }
// clang-format on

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
#if defined(CONFIG_HAS_SYSPARA)
    if (OHOS::system::GetParameter("security.perf_harden", "0") == "1" &&
        OHOS::system::SetParameter("security.perf_harden", "0"))
        std::this_thread::sleep_for(
            std::chrono::seconds(1)); // init changes the paranoid level in its own time
#endif
    int leader = -1;
    for (const std::string &text : names) {
        std::string name;
        bool excludeUser, excludeKernel, isTracePoint;
        if (!ParseEventName(text, name, excludeUser, excludeKernel, isTracePoint)) return false;
        std::optional<perf_event_attr> attr = AttrFor(name);
        if (!attr || !state_->Add(name, text.substr(name.size()), *attr, leader, false)) {
            printf("%s event is not supported by the kernel.\n", name.c_str());
            return false;
        }
        if (group && leader < 0) leader = static_cast<int>(state_->events.size()) - 1;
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
        state_->Add(GetStaticConfigName(type, config), "", PlainAttr(type, config), -1, true);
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

    std::vector<int32_t> tids = s.systemTarget ? std::vector<pid_t>() : s.tids;
    if (s.command) tids.push_back(s.command->GetChildPid());
    std::string cpus;
    for (pid_t cpu : s.cpus)
        if (cpu >= 0) cpus += (cpus.empty() ? "" : ",") + std::to_string(cpu);
    auto opts = perfev::sized<perfev_opts>();
    opts.scope = s.systemTarget ? PERFEV_SCOPE_SYSTEM : PERFEV_SCOPE_THREAD;
    opts.flags = s.inherit ? PERFEV_INHERIT : 0;
    opts.n_pids = static_cast<uint32_t>(tids.size());
    opts.pids = tids.empty() ? nullptr : tids.data();
    opts.cpus = cpus.empty() ? nullptr : cpus.c_str();
    opts.clock = ClockFor(s.clockId);
    opts.ring_bytes = static_cast<uint32_t>(s.pages * sysconf(_SC_PAGESIZE));
    uint64_t fourTimesTheRings = uint64_t{4} * opts.ring_bytes * sysconf(_SC_NPROCESSORS_CONF);
    if (s.onRecord)
        opts.queue_bytes = s.systemTarget
                               ? MAX_BUFFER_SIZE
                               : std::clamp<uint64_t>(fourTimesTheRings, MIN_BUFFER_SIZE, MAX_BUFFER_SIZE);

    auto monitor = perfev::Monitor::open(*events, opts);
    if (monitor.error().reason == PERFEV_REASON_LOCK_LIMIT) {
        printf("%s; using smaller rings\n", monitor.error().message.c_str());
        opts.ring_bytes = 0;
        monitor = perfev::Monitor::open(*events, opts);
    }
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
    if (s.onRecord && !Succeeded(s.monitor.subscribe(deliver))) return false;
    if (immediately)
        printf("Profiling duration is %.3f seconds.\nStart Profiling...\n", s.timeOut.count() / 1000.0);

    const char *why = s.Loop(start);
    Clock::duration elapsed = Clock::now() - start;
    printf("%s (total %" PRId64 " ms)\n", why, int64_t{elapsed / Milliseconds(1)});
    bool isWhole = StopTracking();
    s.running = false;
    if (s.onRecord) {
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
    return state_->started && Succeeded(state_->monitor.disable());
}

bool PerfEvents::ResumeTracking() {
    std::lock_guard<std::mutex> lock(state_->control);
    return state_->started && (state_->stopAsked || Succeeded(state_->monitor.enable()));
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

void PerfEvents::GetLostSamples(size_t &lostSamples, size_t &lostNonSamples) {
    auto stats = state_->monitor.stats();
    lostSamples = stats ? stats->lost_kernel + stats->lost_queue : 0;
    lostNonSamples = stats ? stats->lost_queue_other : 0;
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
            supported.emplace(events->at(i)->parts[0]->attr->config, events->at(i)->name);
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
