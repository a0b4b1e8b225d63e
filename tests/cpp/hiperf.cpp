// The hiperf adapter. Most of these tests hold a defect of hiperf 3.1.7's own layer.
// usage: hiperf-tests [traced], beside ./workload; "traced" runs those that need root and tracefs.
#include "check.hpp"

#include <fcntl.h>
#include <fstream>
#include <perf_events.h>
#include <sys/resource.h>
#include <sys/syscall.h>

using namespace OHOS::Developtools::HiPerf;

namespace {

constexpr uint64_t WORKLOAD_FAULTS = 2000, STARTUP_FAULTS = 300;
const std::string FAULTS = "sw-page-faults:u";

pid_t own_tid() {
    return static_cast<pid_t>(syscall(SYS_gettid));
}
bool is_workload(uint64_t faults) {
    return faults >= WORKLOAD_FAULTS && faults < WORKLOAD_FAULTS + STARTUP_FAULTS;
}

rusage usage() {
    rusage now;
    getrusage(RUSAGE_SELF, &now);
    return now;
}

struct Stat : PerfEvents {
    std::map<std::string, CountEvent> last;
    int reports = 0;

    Stat() {
        SetStatCallBack([this](const auto &counts) {
            reports++;
            for (const auto &[name, count] : counts) last[name] = *count;
        });
    }
};

struct Record : PerfEvents {
    std::vector<PerfEventRecord> records;
    std::atomic<size_t> seen{0};

    Record() {
        SetSamplePeriod(1);
        SetMmapPages(128);
        SetRecordCallBack([this](auto record) { return records.push_back(*record), ++seen; });
    }
    size_t Count(uint32_t type) const {
        size_t count = 0;
        for (const PerfEventRecord &record : records) count += record.type == type;
        return count;
    }
};

void run_workload(PerfEvents &events, const std::vector<std::string> &names, bool group = false) {
    events.SetTrackedCommand({"./workload"});
    CHECK(events.AddEvents(names, group) && events.PrepareTracking() && events.StartTracking());
}

void a_group_is_real() {
    Stat stat;
    run_workload(stat, {FAULTS, "sw-page-faults-min:u"}, true);
    const auto &leader = stat.last.at(FAULTS), &member = stat.last.at("sw-page-faults-min:u");
    CHECK(is_workload(leader.eventCount) && is_workload(member.eventCount));
    CHECK(leader.id == member.id && leader.time_enabled == member.time_enabled);
}

void a_repeated_name_counts_once_and_a_short_command_is_reported() {
    Stat stat;
    stat.SetTimeReport(60000);
    run_workload(stat, {FAULTS, FAULTS, "sw-task-clock"});
    CHECK(stat.reports == 1 && is_workload(stat.last.at(FAULTS).eventCount));
    for (const auto &[name, count] : stat.last)
        CHECK(name == FAULTS || (count.used_cpus > 0 && count.used_cpus < 1.1));
}

void a_thread_on_several_cpus_is_not_taken_for_multiplexed() {
    Stat stat;
    std::vector<pid_t> cpus;
    while (cpus.size() < static_cast<size_t>(sysconf(_SC_NPROCESSORS_CONF))) cpus.push_back(cpus.size());
    stat.SetCpu(cpus);
    run_workload(stat, {FAULTS});
    CHECK(stat.last.at(FAULTS).time_running == stat.last.at(FAULTS).time_enabled);
}

void inherited_sampling_on_any_cpu_has_samples() {
    Record record;
    record.SetCpu({-1});
    record.SetInherit(true);
    run_workload(record, {FAULTS});
    CHECK(is_workload(record.Count(PERF_RECORD_SAMPLE)));
}

void events_share_their_fields_and_their_side_band() {
    Record one, two;
    run_workload(one, {FAULTS});
    two.SetSampleStackType(PerfEvents::FP);
    CHECK(two.AddEvents({FAULTS}));
    two.SetSampleStackType(PerfEvents::NONE);
    run_workload(two, {"sw-page-faults-min:u"});
    CHECK(one.Count(PERF_RECORD_MMAP2) > 0 && two.Count(PERF_RECORD_MMAP2) == one.Count(PERF_RECORD_MMAP2));
    constexpr size_t CHAIN_LENGTH = 9;
    for (const PerfEventRecord &record : two.records)
        CHECK(record.type != PERF_RECORD_SAMPLE ||
              record.words.size() == CHAIN_LENGTH + 1 + record.words.at(CHAIN_LENGTH));
}

void a_sample_comes_between_its_mapping_and_the_next() {
    constexpr size_t ROUNDS = 500;
    cpu_set_t allowed, one;
    CHECK(!sched_getaffinity(0, sizeof allowed, &allowed));
    Record record;
    record.SetPid({own_tid()});
    CHECK(record.AddEvents({FAULTS}) && record.PrepareTracking() && record.EnableTracking());
    for (size_t round = 0, cpu = 0; round < ROUNDS; round++) {
        do cpu = (cpu + 1) % CPU_SETSIZE;
        while (!CPU_ISSET(cpu, &allowed));
        CPU_ZERO(&one);
        CPU_SET(cpu, &one);
        CHECK(!sched_setaffinity(0, sizeof one, &one));
        touch_pages(1);
    }
    CHECK(!sched_setaffinity(0, sizeof allowed, &allowed));
    CHECK(record.StopTracking() && record.StartTracking(false));
    size_t sampled = 0;
    for (size_t i = 1; i < record.records.size(); i++)
        sampled +=
            record.records[i - 1].type == PERF_RECORD_MMAP2 && record.records[i].type == PERF_RECORD_SAMPLE;
    CHECK(sampled >= ROUNDS);
}

void nothing_is_lost_at_the_start_or_left_at_the_end() {
    Record record;
    record.SetSampleStackType(PerfEvents::DWARF);
    record.SetDwarfSampleStackSize(64);
    record.SetMmapPages(256);
    run_workload(record, {FAULTS});
    size_t lost, lostOthers;
    record.GetLostSamples(lost, lostOthers);
    CHECK(is_workload(record.Count(PERF_RECORD_SAMPLE)) && !lost && !lostOthers);
    CHECK(record.records.back().type == PERF_RECORD_EXIT);
}

void an_event_is_tried_with_its_rate_and_stack() {
    constexpr unsigned TOO_OFTEN = 1000000000;
    PerfEvents events;
    events.SetRecordCallBack([](auto) { return true; });
    events.SetSampleFrequency(TOO_OFTEN);
    CHECK(events.AddEvents({FAULTS}) && events.GetAttrWithId().at(0).attr.sample_freq < TOO_OFTEN);
    Record record;
    record.SetSampleStackType(PerfEvents::DWARF);
    record.SetDwarfSampleStackSize(1001);
    CHECK(!record.AddEvents({FAULTS}));
}

void samples_and_loss_add_up() {
    Record record;
    record.SetMmapPages(1);
    record.SetPid({own_tid()});
    CHECK(record.AddEvents({FAULTS}) && record.PrepareTracking() && record.EnableTracking());
    touch_pages(20000);
    CHECK(record.StopTracking() && record.StartTracking(false));
    size_t lost, lostOthers;
    record.GetLostSamples(lost, lostOthers);
    size_t total = record.Count(PERF_RECORD_SAMPLE) + lost;
    CHECK(total >= 20000 && total < 20020);
}

void a_ring_smaller_than_a_sample_is_refused() {
    Record record;
    record.SetMmapPages(1);
    record.SetSampleStackType(PerfEvents::DWARF);
    record.SetPid({own_tid()});
    CHECK(record.AddEvents({FAULTS}) && !record.PrepareTracking());
}

void running_out_of_descriptors_is_an_error() {
    Stat stat;
    stat.SetPid({own_tid()});
    CHECK(stat.AddEvents(std::vector<std::string>(100, FAULTS)));
    rlimit before, low;
    getrlimit(RLIMIT_NOFILE, &before);
    low = {64, before.rlim_max};
    CHECK(!setrlimit(RLIMIT_NOFILE, &low) && !stat.PrepareTracking());
    CHECK(!setrlimit(RLIMIT_NOFILE, &before) && stat.PrepareTracking());
}

void records_come_during_the_run_and_each_object_stops_alone() {
    Record first, second;
    for (Record *record : {&first, &second}) {
        record->SetPid({own_tid()});
        CHECK(record->AddEvents({FAULTS}) && record->PrepareTracking());
    }
    std::thread loop([&] { CHECK(first.StartTracking()); });
    while (!first.IsTrackRunning()) usleep(1000);
    CHECK(second.StopTracking() && second.StartTracking()); // a stop before the start is not lost
    touch_pages(1);
    while (first.seen == 0) usleep(1000);
    CHECK(first.IsTrackRunning() && first.PauseTracking() && first.ResumeTracking() && first.StopTracking());
    loop.join();
}

void an_idle_target_costs_no_memory_and_its_first_thread_s_exit_no_spinning() {
    std::atomic<pid_t> tid{0};
    std::atomic<bool> mayExit{false};
    std::thread owner([&] {
        for (tid = own_tid(); !mayExit;) usleep(1000);
    });
    while (!tid) usleep(1000);
    Record record;
    record.SetPid({tid, getppid()});
    record.SetTimeOut(1);
    CHECK(record.AddEvents({FAULTS}) && record.PrepareTracking());
    mayExit = true;
    owner.join();
    rusage before = usage();
    CHECK(record.StartTracking());
    rusage after = usage();
    auto microseconds = [](const rusage &at) {
        return (at.ru_utime.tv_sec + at.ru_stime.tv_sec) * 1000000 + at.ru_utime.tv_usec +
               at.ru_stime.tv_usec;
    };
    CHECK(microseconds(after) - microseconds(before) < 250000 && after.ru_minflt - before.ru_minflt < 2048);
}

void descriptors_close_on_exec_and_at_the_end() {
    auto count = [](bool inheritable) {
        int found = 0;
        for (int fd = 0, flags; fd < 1024; fd++)
            found += (flags = fcntl(fd, F_GETFD)) >= 0 && !(inheritable && flags & FD_CLOEXEC);
        return found;
    };
    int all = count(false), inheritable = count(true);
    {
        Record record;
        record.SetPid({own_tid()});
        CHECK(record.AddEvents({FAULTS}) && record.PrepareTracking());
        CHECK(count(false) > all && count(true) == inheritable);
    }
    CHECK(count(false) == all);
}

void names_are_right() {
    CHECK(PerfEvents::GetStaticConfigName(PERF_TYPE_HARDWARE, PERF_COUNT_HW_STALLED_CYCLES_FRONTEND) ==
          "hw-stalled-cycles-frontend");
    CHECK(PerfEvents::GetStaticConfigName(PERF_TYPE_RAW, 0x23) == "raw-stall-frontend");
    Stat stat;
    CHECK(stat.GetSupportEvents(PERF_TYPE_SOFTWARE).at(PERF_COUNT_SW_TASK_CLOCK) == "sw-task-clock");
    CHECK(!stat.AddEvents({"sw-page-falts"}) && !stat.AddEvents({"sw-task-clock:u"}));
}

void off_cpu_time_samples_every_switch() {
    PerfEvents events;
    events.SetRecordCallBack([](auto) { return true; });
    events.SetSampleFrequency(100);
    CHECK(events.AddEvents({"sw-cpu-clock"}) && events.AddOffCpuEvent());
    std::vector<AttrWithId> attrs = events.GetAttrWithId();
    CHECK(attrs.at(0).attr.freq && !attrs.at(1).attr.freq && attrs.at(1).attr.sample_period == 1);
    CHECK(events.GetTraceConfigName(attrs.at(1).attr.config) == "sched:sched_switch");
}

void a_tracepoint_costs_a_few_reads() {
    auto reads = [] {
        std::ifstream io("/proc/self/io");
        for (std::string word; io >> word && word != "syscr:";) {
        }
        long count = 0;
        CHECK(io >> count);
        return count;
    };
    Stat stat;
    long before = reads();
    CHECK(stat.AddEvents({"sched:sched_switch", "sched:sched_wakeup"}) && reads() - before < 20);
}

} // namespace

int main(int argc, char **) {
    alarm(120);
    if (argc > 1) return off_cpu_time_samples_every_switch(), a_tracepoint_costs_a_few_reads(), 0;
    a_group_is_real();
    a_repeated_name_counts_once_and_a_short_command_is_reported();
    a_thread_on_several_cpus_is_not_taken_for_multiplexed();
    inherited_sampling_on_any_cpu_has_samples();
    events_share_their_fields_and_their_side_band();
    a_sample_comes_between_its_mapping_and_the_next();
    nothing_is_lost_at_the_start_or_left_at_the_end();
    an_event_is_tried_with_its_rate_and_stack();
    samples_and_loss_add_up();
    a_ring_smaller_than_a_sample_is_refused();
    running_out_of_descriptors_is_an_error();
    records_come_during_the_run_and_each_object_stops_alone();
    an_idle_target_costs_no_memory_and_its_first_thread_s_exit_no_spinning();
    descriptors_close_on_exec_and_at_the_end();
    names_are_right();
}
