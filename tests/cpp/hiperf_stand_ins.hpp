// The least that the adapter needs of the rest of hiperf.
#pragma once

#include <csignal>
#include <dirent.h>
#include <linux/perf_event.h>
#include <perfev.hpp>

namespace OHOS::Developtools::HiPerf {

constexpr uint32_t MAX_SAMPLE_STACK_SIZE = 65528;

inline int GetDeviceArch() {
    return 0;
}
inline uint64_t GetSupportedRegMask(int) {
    return 0x1ff;
}

struct AttrWithId {
    perf_event_attr attr;
    std::vector<uint64_t> ids;
    std::string name;
};

struct PerfEventRecord {
    uint32_t type;
    std::vector<uint64_t> words;
};

inline std::unique_ptr<PerfEventRecord> GetPerfEventRecord(uint32_t type, uint8_t *bytes,
                                                           const perf_event_attr &) {
    auto *words = reinterpret_cast<uint64_t *>(bytes);
    size_t len =
        reinterpret_cast<perf_event_header *>(bytes)->size + (type == PERFEV_RECORD_AUXTRACE ? words[1] : 0);
    return std::make_unique<PerfEventRecord>(PerfEventRecord{type, {words, words + len / sizeof *words}});
}

// From 5.1 on.
struct PerfEventRecordFactory {
    static PerfEventRecord &GetPerfEventRecord(uint32_t type, uint8_t *bytes, const perf_event_attr &attr) {
        thread_local PerfEventRecord reused;
        return reused = *HiPerf::GetPerfEventRecord(type, bytes, attr);
    }
};

inline bool LittleMemory() {
    return false;
}

inline std::vector<pid_t> GetSubthreadIDs(pid_t pid) {
    std::vector<pid_t> tids;
    DIR *folder = opendir(("/proc/" + std::to_string(pid) + "/task").c_str());
    while (dirent *entry = readdir(folder))
        if (pid_t tid = atoi(entry->d_name); tid && tid != pid) tids.push_back(tid);
    closedir(folder);
    return tids;
}

struct TrackedCommand {
    enum class State { COMMAND_WAITING, COMMAND_STARTED, COMMAND_STOPPED };
    perfev::Command command;
    State state = State::COMMAND_WAITING;

    static std::unique_ptr<TrackedCommand> CreateInstance(const std::vector<std::string> &arguments) {
        return std::make_unique<TrackedCommand>(TrackedCommand{*perfev::Command::spawn(arguments)});
    }
    pid_t GetChildPid() const { return *command.pid(); }
    State GetState() const { return state; }
    std::string GetCommandName() const { return "the command"; }
    bool StartCommand() { return state = State::COMMAND_STARTED, static_cast<bool>(command.start()); }
    bool WaitCommand(int &) { return command.wait(0)->has_value(); }
    void Stop() { state = State::COMMAND_STOPPED, (void)command.signal(SIGKILL); }
};

} // namespace OHOS::Developtools::HiPerf
