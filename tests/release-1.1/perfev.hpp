// libperfev for C++17: owners for the handles, lambdas as callbacks, and errors as values.
// SPDX-License-Identifier: MIT OR Apache-2.0
//
// Each method is the C call of the same name, which perfev.h documents. Nothing here throws, or needs RTTI.
// If exceptions are on, one that a callback throws stops the delivery, and is thrown again by the call that
// was delivering; for a subscriber, by unsubscribe.
#ifndef PERFEV_HPP
#define PERFEV_HPP

#include <perfev.h>

#include <exception>
#include <memory>
#include <optional>
#include <string>
#include <string_view>
#include <type_traits>
#include <utility>
#include <vector>

namespace perfev {
// Code that was built with two releases of this header can share a process, though its structs differ in
// size.
inline namespace v1_1 {

// A copy of a perfev_error, which outlives the thread's next failure.
struct Error {
    uint32_t reason = PERFEV_REASON_NONE;
    int32_t code = 0, event = -1, cpu = -1, tid = -1;
    uint32_t offset = 0, length = 0;
    std::string message, hint;

    static Error last() {
        const perfev_error &e = *perfev_last_error();
        return {e.reason, e.code, e.event, e.cpu, e.tid, e.offset, e.length, e.message, e.hint};
    }
};

// A value, or the error that stands in its place. Test it before you take the value.
template <class T>
class [[nodiscard]] Result {
public:
    Result(T value) : value_(std::move(value)) {}
    Result(Error error) : error_(std::move(error)) {}

    explicit operator bool() const { return value_.has_value(); }
    T &operator*() & { return *value_; }
    const T &operator*() const & { return *value_; }
    T operator*() && { return std::move(*value_); }
    T *operator->() { return &*value_; }
    const T *operator->() const { return &*value_; }
    // Its reason is PERFEV_REASON_NONE if there is a value.
    const Error &error() const { return error_; }

private:
    std::optional<T> value_;
    Error error_;
};

// For a call that gives nothing but success.
using Status = Result<std::nullptr_t>;

// A zeroed struct with its size set: perfev::sized<perfev_opts>().
template <class T>
T sized() {
    T value{};
    value.size = sizeof value;
    return value;
}

namespace detail {

template <class T>
Result<T> result(int outcome, T value) {
    return outcome < 0 ? Result<T>(Error::last()) : Result<T>(std::move(value));
}

inline Result<int> number(int outcome) {
    return result(outcome, outcome);
}
inline Status status(int outcome) {
    return result(outcome, nullptr);
}

template <class T, class Call>
Result<T> filled(Call call) {
    T value = sized<T>();
    int outcome = call(&value);
    return result(outcome, value);
}

// Asks how many there are, and then for them. Another thread may add or remove a target in between.
template <class T, class Call>
Result<std::vector<T>> listed(Call call) {
    std::vector<T> items;
    int count = call(nullptr, 0);
    while (count > 0 && static_cast<size_t>(count) > items.size()) {
        items.resize(static_cast<size_t>(count));
        count = call(items.data(), items.size());
    }
    items.resize(count > 0 ? static_cast<size_t>(count) : 0);
    return result(count, std::move(items));
}

template <class Handle, int (*Close)(Handle *)>
class Owner {
public:
    Owner() = default;
    explicit Owner(Handle *handle) : handle_(handle) {}
    Owner(Owner &&other) noexcept : handle_(other.release()) {}
    Owner &operator=(Owner &&other) noexcept {
        Close(std::exchange(handle_, other.release()));
        return *this;
    }
    ~Owner() { Close(handle_); }

    Handle *get() const { return handle_; }
    Handle *release() { return std::exchange(handle_, nullptr); }
    Status close() { return status(Close(release())); }

protected:
    template <class Self, class Call>
    static Result<Self> make(Call call) {
        Handle *handle = nullptr;
        int outcome = call(&handle);
        return result(outcome, Self(handle));
    }

private:
    Handle *handle_ = nullptr;
};

// A callback may return nothing, or something that is true to stop.
template <class Function>
struct Callback {
    Function function;
    std::exception_ptr thrown = nullptr;

    template <class... Arguments>
    int call(const Arguments &...arguments) {
        if constexpr (std::is_void_v<decltype(function(arguments...))>) {
            function(arguments...);
            return 0;
        } else {
            return function(arguments...) ? 1 : 0;
        }
    }

    template <class... Arguments>
    static int guarded(void *context, const Arguments &...arguments) noexcept {
        auto &self = *static_cast<Callback *>(context);
#if defined(__cpp_exceptions)
        try {
            return self.call(arguments...);
        } catch (...) {
            self.thrown = std::current_exception();
            return 1;
        }
#else
        return self.call(arguments...);
#endif
    }

    template <class Item>
    static int on_item(void *context, const Item *item) noexcept {
        return guarded(context, *item);
    }
    static int on_span(void *context, const void *bytes, size_t len) noexcept {
        return guarded(context, bytes, len);
    }

    Result<int> finish(int outcome) {
        if (thrown) std::rethrow_exception(std::exchange(thrown, nullptr));
        return number(outcome);
    }
};

} // namespace detail

inline Result<perfev_limits> get_limits(const perfev_host *host = nullptr) {
    return detail::filled<perfev_limits>([&](auto *out) { return perfev_get_limits(host, out); });
}

inline Result<perfev_mem> mem_decode(uint64_t data_src) {
    return detail::filled<perfev_mem>([&](auto *out) { return perfev_mem_decode(data_src, out); });
}

// each(const perfev_pmu &)
template <class Function>
Result<int> list_pmus(Function &&each, const perfev_host *host = nullptr) {
    detail::Callback<Function &> callback{each};
    return callback.finish(perfev_list_pmus(host, callback.template on_item<perfev_pmu>, &callback));
}

class Events : public detail::Owner<perfev_events, perfev_events_close> {
public:
    using Owner::Owner;

    static Result<Events> create(const perfev_host *host = nullptr) {
        return make<Events>([&](auto out) { return perfev_events_new(host, out); });
    }
    Result<int> add(const std::string &spec) {
        return detail::number(perfev_events_add(get(), spec.c_str()));
    }
    Result<int> add_attr(const char *name, const perf_event_attr &attr, int leader = -1) {
        return detail::number(perfev_events_add_attr(get(), name, &attr, leader));
    }
    Result<int> discover(const std::string &glob = "*") {
        return detail::number(perfev_events_discover(get(), glob.c_str()));
    }
    Result<int> count() const { return detail::number(perfev_events_count(get())); }
    // Null past the end.
    const perfev_event *at(size_t index) const { return perfev_events_get(get(), index); }

    Result<int> add_metrics(const std::string &spec, uint32_t flags = 0) {
        return detail::number(perfev_events_add_metrics(get(), spec.c_str(), flags));
    }
    Result<int> discover_metrics(const std::string &glob = "*") {
        return detail::number(perfev_events_discover_metrics(get(), glob.c_str()));
    }
    Result<int> count_metrics() const { return detail::number(perfev_events_count_metrics(get())); }
    // Null past the end.
    const perfev_metric *metric(size_t index) const { return perfev_events_get_metric(get(), index); }
};

class Monitor : public detail::Owner<perfev_monitor, perfev_close> {
public:
    using Owner::Owner;
    Monitor() = default;
    Monitor(Monitor &&) = default;
    // The base comes first, so the old monitor is closed before its subscriber is freed.
    Monitor &operator=(Monitor &&) = default;
    ~Monitor() { perfev_close(Owner::release()); }

    // It first stops a subscriber whose callback this object keeps, so that callback must not call it.
    perfev_monitor *release() {
        if (subscriber_) perfev_unsubscribe(get());
        subscriber_ = nullptr;
        return Owner::release();
    }

    static Result<Monitor> open(const std::string &spec, const perfev_opts &opts = sized<perfev_opts>()) {
        return make<Monitor>([&](auto out) { return perfev_open(spec.c_str(), &opts, out); });
    }
    static Result<Monitor> open(const Events &events, const perfev_opts &opts = sized<perfev_opts>()) {
        return make<Monitor>([&](auto out) { return perfev_open_events(events.get(), &opts, out); });
    }
    static Result<Monitor> open_file(int fd, const perfev_opts &opts = sized<perfev_opts>()) {
        return make<Monitor>([&](auto out) { return perfev_open_file(fd, &opts, out); });
    }
    static Result<Monitor> adopt(const Events &events, const std::vector<perfev_descriptor> &descriptors,
                                 const perfev_opts &opts = sized<perfev_opts>()) {
        return make<Monitor>([&](auto out) {
            return perfev_adopt(events.get(), descriptors.data(), descriptors.size(), &opts, out);
        });
    }

    Status enable() const { return detail::status(perfev_enable(get())); }
    Status disable() const { return detail::status(perfev_disable(get())); }
    Status reset() const { return detail::status(perfev_reset(get())); }
    Status flush() const { return detail::status(perfev_flush(get())); }
    Result<int> wait(int timeout_ms = -1) const { return detail::number(perfev_wait(get(), timeout_ms)); }
    // Safe in a signal handler, so it gives the plain C result.
    int interrupt() const noexcept { return perfev_interrupt(get()); }

    Result<int> read(uint32_t by, perfev_count *out, size_t cap) const {
        return detail::number(perfev_read(get(), by, out, cap));
    }
    Result<std::vector<perfev_count>> read(uint32_t by = PERFEV_TOTAL) const {
        return detail::listed<perfev_count>(
            [&](perfev_count *out, size_t cap) { return perfev_read(get(), by, out, cap); });
    }

    // each(const perfev_record &)
    template <class Function>
    Result<int> drain(int timeout_ms, Function &&each) const {
        detail::Callback<Function &> callback{each};
        return callback.finish(
            perfev_drain(get(), timeout_ms, callback.template on_item<perfev_record>, &callback));
    }
    // each(const void *bytes, size_t len)
    template <class Function>
    Result<int> drain_raw(int timeout_ms, Function &&each) const {
        detail::Callback<Function &> callback{each};
        return callback.finish(perfev_drain_raw(get(), timeout_ms, callback.on_span, &callback));
    }
    // each(const perfev_record &), which this object keeps until unsubscribe or its own end. So the callback
    // must not destroy or assign to this object.
    template <class Function>
    Status subscribe(Function each) {
        auto held = std::make_shared<detail::Callback<Function>>(detail::Callback<Function>{std::move(each)});
        Status outcome =
            detail::status(perfev_subscribe(get(), held->template on_item<perfev_record>, held.get()));
        if (outcome) subscriber_ = std::shared_ptr<std::exception_ptr>(held, &held->thrown);
        return outcome;
    }
    Status unsubscribe() {
        Status outcome = detail::status(perfev_unsubscribe(get()));
        if (outcome.error().reason == PERFEV_REASON_STATE)
            return outcome; // from the callback, which still runs
        auto thrown = std::move(subscriber_);
        if (thrown && *thrown) std::rethrow_exception(*thrown);
        return outcome;
    }

    Result<int> poll_fd() const { return detail::number(perfev_poll_fd(get())); }
    Result<perfev_stats> stats() const {
        return detail::filled<perfev_stats>([&](auto *out) { return perfev_get_stats(get(), out); });
    }
    // As it was opened; null past the end.
    const perfev_event *event(size_t index) const {
        return perfev_events_get(perfev_get_events(get()), index);
    }
    // A metric of the list that this was opened from, for counts that were read from this.
    Result<perfev_value> evaluate(size_t metric, const std::vector<perfev_count> &counts,
                                  const perfev_times *times = nullptr) const {
        return detail::filled<perfev_value>([&](auto *out) {
            return perfev_events_evaluate(perfev_get_events(get()), metric, counts.data(), counts.size(),
                                          times, out);
        });
    }
    Result<std::string_view> feature(uint32_t id) const {
        const void *data = nullptr;
        size_t len = 0;
        int outcome = perfev_get_feature(get(), id, &data, &len);
        return detail::result(outcome, std::string_view(static_cast<const char *>(data), len));
    }
    Status set_filter(uint32_t event, const std::string &filter) const {
        return detail::status(perfev_set_filter(get(), event, filter.c_str()));
    }
    Status attach_bpf(uint32_t event, int prog_fd) const {
        return detail::status(perfev_attach_bpf(get(), event, prog_fd));
    }

    Result<std::vector<perfev_descriptor>> descriptors() const {
        return detail::listed<perfev_descriptor>(
            [&](perfev_descriptor *out, size_t cap) { return perfev_get_descriptors(get(), out, cap); });
    }
    Status add_target(int32_t tid = 0) const { return detail::status(perfev_add_target(get(), tid)); }
    Status remove_target(int32_t tid = 0) const { return detail::status(perfev_remove_target(get(), tid)); }
    // These two are safe in a signal handler, so they give the plain C result.
    int control(uint32_t event, int32_t tid, uint32_t what, uint64_t value = 0) const noexcept {
        return perfev_control(get(), event, tid, what, value);
    }
    int take(perfev_record &out, void *buffer, size_t len) const noexcept {
        return perfev_take(get(), &out, buffer, len);
    }

private:
    // Owns the subscriber's callback, and points at what that has thrown.
    std::shared_ptr<std::exception_ptr> subscriber_;
};

class Command : public detail::Owner<perfev_command, perfev_command_close> {
public:
    using Owner::Owner;

    static Result<Command> spawn(const std::vector<std::string> &arguments,
                                 const perfev_command_opts *opts = nullptr) {
        std::vector<const char *> argv;
        for (const std::string &argument : arguments) argv.push_back(argument.c_str());
        argv.push_back(nullptr);
        return make<Command>([&](auto out) { return perfev_command_spawn(argv.data(), opts, out); });
    }
    Result<int> pid() const { return detail::number(perfev_command_pid(get())); }
    Status start() const { return detail::status(perfev_command_start(get())); }
    Status signal(int number) const { return detail::status(perfev_command_signal(get(), number)); }
    // waitpid's status, or nothing at the timeout.
    Result<std::optional<int>> wait(int timeout_ms = -1) const {
        int status = 0, ended = perfev_command_wait(get(), timeout_ms, &status);
        return detail::result(ended, ended == 1 ? std::optional<int>(status) : std::nullopt);
    }
};

class Writer : public detail::Owner<perfev_writer, perfev_writer_close> {
public:
    using Owner::Owner;

    static Result<Writer> open(int fd, const Monitor &source, uint64_t flags = 0) {
        return make<Writer>([&](auto out) { return perfev_writer_open(fd, source.get(), flags, out); });
    }
    Status add(const void *bytes, size_t len) { return detail::status(perfev_writer_add(get(), bytes, len)); }
    Status feature(uint32_t id, std::string_view data) {
        return detail::status(perfev_writer_feature(get(), id, data.data(), data.size()));
    }
    Status end_round() { return detail::status(perfev_writer_end_round(get())); }
    Status rotate(int fd) { return detail::status(perfev_writer_rotate(get(), fd)); }
    Status finish() { return detail::status(perfev_writer_finish(get())); }
};

// An array that belongs to a report, valid as the C function says.
template <class T>
struct Items {
    const T *first = nullptr;
    size_t count = 0;

    const T *begin() const { return first; }
    const T *end() const { return first + count; }
    size_t size() const { return count; }
    const T &operator[](size_t index) const { return first[index]; }
};

// A sample's frames, innermost first.
struct Stack : Items<perfev_frame> {
    // PERFEV_STACK_*.
    uint32_t end_reason = PERFEV_STACK_RECORDED;
};

class Report : public detail::Owner<perfev_report, perfev_report_close> {
public:
    using Owner::Owner;

    static Result<Report> create(const Monitor &source, const std::string &keys,
                                 const perfev_host *host = nullptr) {
        return make<Report>(
            [&](auto out) { return perfev_report_new(source.get(), keys.c_str(), host, out); });
    }
    static Result<Report> open(const Monitor &source, const perfev_report_opts &opts) {
        return make<Report>([&](auto out) { return perfev_report_open(source.get(), &opts, out); });
    }
    Status add(const perfev_record &record) { return detail::status(perfev_report_add(get(), &record)); }
    Result<int> count() const { return detail::number(perfev_report_count(get())); }
    // Null past the last, and on failure.
    const perfev_row *row(size_t rank) { return perfev_report_row(get(), rank); }
    const perfev_location *resolve(int32_t pid, uint64_t addr) {
        return perfev_report_resolve(get(), pid, addr);
    }
    const char *thread_name(int32_t tid) { return perfev_report_thread_name(get(), tid); }

    Result<Stack> stack(const perfev_record &sample) {
        Stack found;
        int count = perfev_report_stack(get(), &sample, &found.first, &found.end_reason);
        found.count = count > 0 ? static_cast<size_t>(count) : 0;
        return detail::result(count, found);
    }
    Result<Items<perfev_node>> tree(size_t rank, uint32_t direction, double least_share = 0) {
        Items<perfev_node> found;
        int count = perfev_report_tree(get(), rank, direction, least_share, &found.first);
        found.count = count > 0 ? static_cast<size_t>(count) : 0;
        return detail::result(count, found);
    }
    // Null on failure.
    const char *trace_text(const perfev_record &sample) { return perfev_report_trace_text(get(), &sample); }
    // Null past the last, and on failure.
    const char *warning(size_t index) { return perfev_report_warning(get(), index); }
    Status compare(Report &baseline) { return detail::status(perfev_report_compare(get(), baseline.get())); }
    Status write(uint32_t format, int fd) { return detail::status(perfev_report_write(get(), format, fd)); }
};

} // namespace v1_1
} // namespace perfev

#endif
