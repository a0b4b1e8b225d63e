// What hiperf has asked of its event layer since 4.0, in the order of calls that its master uses.
// usage: hiperf-master-tests [root], beside ./workload; "root" runs those that need the whole system.
#include "check.hpp"

#include <future>
#include <perf_events.h>
#include <sys/syscall.h>

using namespace OHOS::Developtools::HiPerf;

// The linker's --wrap sends the adapter's calls here. No machine at hand has SPE or the HongMeng kernel.
static perfev_record_fn subscriber;
static void *subscriber_context;
static uint64_t fields_asked_for;

extern "C" {
int __real_perfev_subscribe(perfev_monitor *, perfev_record_fn, void *);
int __real_perfev_events_add_attr(perfev_events *, const char *, const perf_event_attr *, int);

int __wrap_perfev_subscribe(perfev_monitor *monitor, perfev_record_fn callback, void *context) {
    subscriber = callback, subscriber_context = context;
    return __real_perfev_subscribe(monitor, callback, context);
}

int __wrap_perfev_events_add_attr(perfev_events *events, const char *name, const perf_event_attr *attr,
                                  int leader) {
    perf_event_attr forLinux = *attr;
    fields_asked_for = attr->sample_type;
    forLinux.sample_type &= ~PERFEV_SAMPLE_SERVER_PIDS;
    return __real_perfev_events_add_attr(events, name, &forLinux, leader);
}
}

namespace {

const std::string FAULTS = "sw-page-faults:u";

pid_t own_tid() {
    return static_cast<pid_t>(syscall(SYS_gettid));
}

struct Stat : PerfEvents {
    std::map<std::string, CountEvent> last;
    FILE *reportedTo = nullptr;

    Stat() {
        SetStatCallBack([this](const Counts &counts, FILE *file) {
            for (const auto &[name, count] : counts) last[name] = *count;
            reportedTo = file;
        });
    }
};

// As hiperf does under backtrack, it drops what comes outside an output.
struct Record : PerfEvents {
    std::vector<PerfEventRecord> kept;
    bool backtracks = false;
    std::thread loop;

    Record() {
        SetRecordCallBack([this](PerfEventRecord &record) {
            if (record.type >= PERF_RECORD_SAMPLE && record.type != PERF_RECORD_MMAP2 &&
                (!backtracks || IsOutputTracking()))
                kept.push_back(record);
            return true;
        });
    }
    void Start() {
        CHECK(PrepareTracking());
        loop = std::thread([this] { CHECK(StartTracking(false)); });
        while (!IsTrackRunning()) usleep(1000);
        CHECK(EnableTracking());
    }
    void Stop() {
        CHECK(StopTracking());
        loop.join();
    }
    PerfEventsBuilder OwnFaults() {
        return PerfEventsBuilder(*this).SetPid({own_tid()}).SetSamplePeriod(1).SetMmapPages(128);
    }
};

void each_thread_has_its_own_count_and_reports_go_to_the_file() {
    std::promise<pid_t> tid;
    std::promise<void> go;
    std::thread other([&] { tid.set_value(own_tid()), go.get_future().wait(), touch_pages(700); });
    pid_t otherTid = tid.get_future().get();
    Stat stat;
    FILE *file = tmpfile();
    stat.SetStatReportFd(file);
    stat.SetPid({own_tid()});
    stat.SetOriginPids({getpid()});
    stat.SetPerThread(true);
    stat.SetTimeOut(0.01f);
    CHECK(stat.AddEvents({FAULTS}) && stat.PrepareTracking() && stat.EnableTracking());
    CHECK(stat.GetPid() == (std::vector<pid_t>{own_tid(), otherTid}));
    go.set_value(), other.join();
    touch_pages(300);
    CHECK(stat.StartTracking(false) && stat.reportedTo == file && ftell(file) > 0);
    std::map<pid_t, __u64> byThread;
    for (const auto &summary : stat.last.at(FAULTS).summaries) {
        CHECK(summary.cpu >= 0 && summary.timeRunning == summary.timeEnabled);
        byThread[summary.tid] += summary.eventCount;
    }
    CHECK(byThread[otherTid] >= 700 && byThread[otherTid] < 750 && byThread[own_tid()] >= 300 &&
          byThread[own_tid()] < 400);
}

void samples_carry_the_added_counters() {
    enum { MEMBERS = 9, FIRST_VALUE = 12, SECOND_VALUE = 14 };
    Record record;
    CHECK(record.OwnFaults().Apply() && record.AddEvents({FAULTS}) &&
          record.AddCounters({"sw-page-faults-min:u"}));
    CHECK(!record.AddCounters(std::vector<std::string>(4, FAULTS)));
    record.Start();
    touch_pages(200);
    record.Stop();
    const std::vector<uint64_t> &last = record.kept.at(199).words;
    CHECK(last.at(MEMBERS) == 2 && last.at(FIRST_VALUE) == 200 && last.at(SECOND_VALUE) >= 198 &&
          last.size() == SECOND_VALUE + 2);
    CHECK(!record.GetAttrWithId().at(1).ids.empty());
}

void backtrack_outputs_what_it_holds_as_often_as_asked() {
    Record record;
    record.backtracks = true;
    record.kept.reserve(4000);
    CHECK(record.OwnFaults().SetBackTrack(true).SetBackTrackTime(30).SetTimeOut(0.001f).Apply());
    CHECK(record.AddEvents({FAULTS}) && !record.OutputTracking());
    record.Start();
    for (size_t pages : {1000, 500}) {
        touch_pages(pages);
        // A pause must not end what is held.
        CHECK(record.PauseTracking() && record.OutputTracking());
        while (record.IsOutputTracking()) usleep(1000);
        CHECK(record.kept.size() >= pages && record.kept.size() < pages + 100);
        record.kept.clear();
        CHECK(record.IsTrackRunning() && record.ResumeTracking());
    }
    record.Stop();
    record.ReleaseRecordResources();
    record.ReleaseRecordResources();
    CHECK(!record.StartTracking());
}

void hongmeng_gets_its_field_and_a_trace_its_thread() {
    Record record;
    record.SetHM(true);
    CHECK(record.OwnFaults().SetSampleRaw(true).Apply() && record.AddEvents({"sw-dummy:u"}));
    record.Start();
    CHECK(fields_asked_for & PERFEV_SAMPLE_SERVER_PIDS && fields_asked_for & PERF_SAMPLE_RAW);
    constexpr size_t BYTES = 512 << 10;
    std::vector<uint64_t> aux = {PERF_RECORD_AUX | 80ull << 48, 0, BYTES, 0, 0, 0, 0, 0, 0, 0};
    std::vector<uint64_t> trace = {PERFEV_RECORD_AUXTRACE | 48ull << 48, BYTES, 64, 0, 0, 0};
    for (uint64_t word = 0; word < BYTES / 8; word++) trace.push_back(word);
    perfev_record given = {};
    given.type = PERF_RECORD_AUX, given.pid = 7, given.tid = 8, given.cpu = 3, given.n_trailer = 48,
    given.bytes = aux.data();
    subscriber(subscriber_context, &given);
    given.type = PERFEV_RECORD_AUXTRACE, given.pid = given.tid = -1, given.bytes = trace.data(),
    given.aux = &trace[6], given.n_aux = BYTES;
    subscriber(subscriber_context, &given);
    record.Stop();
    CHECK(record.kept.size() == 3 && record.kept[0].words == aux);
    const std::vector<uint64_t> &second = record.kept[2].words;
    CHECK(second[1] == BYTES / 2 && second[2] == 64 + BYTES / 2 && second[4] == (3 | 8ull << 32) &&
          second[5] == (3 | 7ull << 32));
    CHECK(second[6] == BYTES / 16 && second.back() == BYTES / 8 - 1);
}

void later_names_are_known() {
    CHECK(TYPE_CONFIGS.at(PERF_TYPE_RAW).size() == 150 &&
          PerfEvents::GetStaticConfigName(PERF_TYPE_RAW, 0xabc) == "0xabc");
    // The library has its own list of them.
    for (const auto &[config, name] : TYPE_CONFIGS.at(PERF_TYPE_RAW)) {
        auto events = perfev::Events::create();
        CHECK(events->add(name) && events->at(0)->parts[0]->attr->config == config);
    }
}

// The emulated Arm machine counts instructions exactly.
void a_raw_event_counts_by_name_and_by_number() {
    Stat stat;
    stat.SetTrackedCommand({"./workload"});
    CHECK(stat.AddEvents({"hw-instructions:u", "raw-instruction-retired:u", "0x08:u"}, true));
    CHECK(stat.PrepareTracking() && stat.StartTracking() && stat.last.size() == 3);
    for (const auto &[name, count] : stat.last)
        CHECK(count.eventCount > 2000 && count.eventCount == stat.last.begin()->second.eventCount);
}

void the_whole_system_is_measured_beyond_the_command() {
    Stat stat;
    stat.SetSystemTarget(true);
    stat.SetTrackedCommand({"true"});
    stat.SetTimeOut(0.4f);
    CHECK(stat.AddEvents({"sw-cpu-clock"}) && stat.PrepareTracking() && stat.StartTracking());
    CHECK(stat.GetPid() == std::vector<pid_t>{-1} && stat.last.at("sw-cpu-clock").eventCount >= 390000000);
}

} // namespace

int main(int argc, char **) {
    alarm(120);
    if (const char *guest = getenv("PERFEV_GUEST"); guest && guest == std::string("exact"))
        a_raw_event_counts_by_name_and_by_number();
    if (argc > 1) return the_whole_system_is_measured_beyond_the_command(), 0;
    each_thread_has_its_own_count_and_reports_go_to_the_file();
    samples_carry_the_added_counters();
    backtrack_outputs_what_it_holds_as_often_as_asked();
    hongmeng_gets_its_field_and_a_trace_its_thread();
    later_names_are_known();
}
