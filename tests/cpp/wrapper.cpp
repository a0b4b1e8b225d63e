// perfev.hpp. It is built with and without exceptions.
#include "check.hpp"

#include <atomic>
#include <linux/perf_event.h>
#include <perfev.hpp>
#include <sys/wait.h>

using perfev::Monitor;

static_assert(!std::is_copy_constructible_v<Monitor> && std::is_nothrow_move_constructible_v<Monitor>);

static Monitor with_faults_sampled(size_t pages) {
    auto opts = perfev::sized<perfev_opts>();
    opts.period = 1;
    auto monitor = Monitor::open("page-faults:u", opts);
    CHECK(monitor && monitor->enable());
    touch_pages(pages);
    CHECK(monitor->disable());
    return std::move(*monitor);
}

static void errors_are_values() {
    auto misspelt = Monitor::open("cs,page-falts");
    CHECK(!Monitor().enable());
    CHECK(!misspelt && misspelt.error().reason == PERFEV_REASON_UNKNOWN_EVENT &&
          misspelt.error().offset == 3);
}

static void the_last_owner_closes() {
    Monitor first = with_faults_sampled(100);
    perfev_monitor *handle = first.get();
    {
        Monitor second = std::move(first);
        auto rows = second.read();
        CHECK(rows && rows->size() == 1 && rows->at(0).value >= 100 && rows->at(0).value < 120);
    }
    CHECK(perfev_enable(handle) < 0 && perfev_last_error()->reason == PERFEV_REASON_HANDLE);
}

static void a_lambda_sees_every_sample_and_can_stop() {
    Monitor monitor = with_faults_sampled(100);
    uint64_t samples = 0;
    auto count = [&](const perfev_record &record) { samples += record.type == PERF_RECORD_SAMPLE; };
    auto stopped =
        monitor.drain(0, [&](const perfev_record &record) { return count(record), samples == 10; });
    CHECK(stopped.error().reason == PERFEV_REASON_STOPPED && samples == 10);
    CHECK(monitor.drain(0, count) && samples == monitor.read()->at(0).value);
}

static void a_recording_replays_into_a_report() {
    Monitor live = with_faults_sampled(100);
    FILE *file = tmpfile();
    auto writer = perfev::Writer::open(fileno(file), live);
    CHECK(writer &&
          live.drain_raw(0, [&](const void *bytes, size_t len) { CHECK(writer->add(bytes, len)); }));
    CHECK(writer->finish() && lseek(fileno(file), 0, SEEK_SET) == 0);
    auto replay = Monitor::open_file(fileno(file));
    CHECK(replay);
    auto report = perfev::Report::create(*replay, "pid");
    CHECK(report);
    while (replay->drain(0, [&](const perfev_record &record) { CHECK(report->add(record)); })) {
    }
    CHECK(report->row(0) && report->row(0)->samples == live.read()->at(0).value && !report->row(1));
    CHECK(*report->count() == 1);
    fclose(file);
}

static void a_released_monitor_keeps_no_subscriber() {
    Monitor monitor = with_faults_sampled(1);
    CHECK(monitor.subscribe([](const perfev_record &) {}));
    Monitor again(monitor.release());
    CHECK(!monitor.get() && again.subscribe([](const perfev_record &) {}));
}

static void a_thread_takes_its_own_samples_and_another_monitor_adopts_it() {
    auto opts = perfev::sized<perfev_opts>();
    opts.period = 10;
    opts.flags = PERFEV_RING_PER_THREAD;
    auto monitor = Monitor::open("page-faults:u", opts);
    CHECK(monitor && monitor->remove_target() && monitor->add_target() &&
          monitor->add_target().error().code == -EEXIST);
    CHECK(monitor->control(0, 0, PERFEV_CONTROL_SHOTS, 3) == 0);
    touch_pages(100);
    auto record = perfev::sized<perfev_record>();
    uint64_t buffer[64];
    int taken = 0;
    while (monitor->take(record, buffer, sizeof buffer) == 1) taken++;
    CHECK(taken == 3);

    auto events = perfev::Events::create();
    auto descriptors = monitor->descriptors();
    CHECK(events && events->add_attr(nullptr, *monitor->event(0)->parts[0]->attr) &&
          descriptors->size() == 1);
    descriptors->at(0).flags = 0;
    auto adopted = Monitor::adopt(*events, *descriptors);
    CHECK(adopted && adopted->read()->at(0).value == 30);
}

static void a_metric_has_a_value() {
    auto events = perfev::Events::create();
    CHECK(events && events->add_metrics("half = page-faults:u / 2") && *events->count_metrics() == 1);
    auto monitor = Monitor::open(*events);
    CHECK(monitor && monitor->enable());
    touch_pages(1000);
    auto counts = monitor->read();
    auto half = monitor->evaluate(0, *counts);
    CHECK(half && half->value == counts->at(0).value / 2.0 && half->value >= 500);
}

static void a_report_gives_stacks_and_trees() {
    Monitor monitor = with_faults_sampled(100);
    auto opts = perfev::sized<perfev_report_opts>();
    opts.keys = "pid", opts.flags = PERFEV_REPORT_STACKS;
    auto report = perfev::Report::open(monitor, opts);
    uint64_t samples = 0;
    CHECK(report && monitor.drain(0, [&](const perfev_record &record) {
        CHECK(report->add(record));
        if (record.type == PERFEV_RECORD_SAMPLE) samples += (*report->stack(record))[0].addr == record.ip;
    }));
    auto tree = report->tree(0, PERFEV_TREE_FROM_ROOTS);
    CHECK(tree && samples >= 100);
    for (const perfev_node &node : *tree) samples -= node.depth == 0 ? node.samples : 0;
    CHECK(samples == 0 && report->write(0, 1).error().code == -EINVAL);
}

static void a_command_gives_its_status() {
    auto command = perfev::Command::spawn({"sh", "-c", "exit 7"});
    CHECK(command && command->start());
    auto status = command->wait();
    CHECK(status && WEXITSTATUS(**status) == 7);
}

static void a_callback_s_exception_is_thrown_again() {
#if defined(__cpp_exceptions)
    Monitor monitor = with_faults_sampled(100);
    std::atomic<int> calls{0};
    int caught = 0;
    auto thrower = [&](const perfev_record &) { throw ++calls; };
    try {
        (void)monitor.drain(0, thrower);
    } catch (int number) {
        caught = number;
    }
    CHECK(caught == 1 && calls == 1);
    CHECK(monitor.subscribe(thrower) && monitor.wait());
    try {
        (void)monitor.unsubscribe();
    } catch (int number) {
        caught = number;
    }
    CHECK(caught == 2 && calls == 2);
#endif
}

int main() {
    errors_are_values();
    the_last_owner_closes();
    a_lambda_sees_every_sample_and_can_stop();
    a_recording_replays_into_a_report();
    a_released_monitor_keeps_no_subscriber();
    a_thread_takes_its_own_samples_and_another_monitor_adopts_it();
    a_metric_has_a_value();
    a_report_gives_stacks_and_trees();
    a_command_gives_its_status();
    a_callback_s_exception_is_thrown_again();
}
