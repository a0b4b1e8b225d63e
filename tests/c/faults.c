// What the real kernel can withhold: memory, whole kinds of system call, and the truth about a file's sizes.
#include "check.h"
#include <dirent.h>
#include <linux/filter.h>
#include <linux/seccomp.h>
#include <poll.h>
#include <sys/prctl.h>

static int write_span(void *writer, const void *bytes, size_t len) {
    return perfev_writer_add(writer, bytes, len) < 0;
}

static int add_to_report(void *report, const perfev_record *record) {
    return perfev_report_add(report, record) < 0;
}

// Returns the first failure, or 0.
static int replay_and_report(int file) {
    perfev_monitor *replay = NULL;
    perfev_report *report = NULL;
    int result = perfev_open_file(file, NULL, &replay);
    if (result >= 0) result = perfev_report_new(replay, "comm,dso", NULL, &report);
    while (result >= 0) result = perfev_drain(replay, -1, add_to_report, report);
    CHECK(!perfev_report_close(report) && !perfev_close(replay));
    return result == -ENODATA ? 0 : result;
}

static int record_and_replay(int file) {
    perfev_command *command = NULL;
    perfev_monitor *live = NULL;
    perfev_writer *writer = NULL;
    int result = perfev_command_spawn((const char *[]){"true", NULL}, NULL, &command);
    if (result >= 0)
        result = perfev_open("{faults/period=16/,task-clock}:u",
                             OPTS(.scope = PERFEV_SCOPE_PROCESS, .flags = PERFEV_ON_EXEC | PERFEV_SYNTHESIZE,
                                  .ring_bytes = 1 << 16, .queue_bytes = 1 << 20,
                                  ON_PID(perfev_command_pid(command))),
                             &live);
    if (result >= 0) result = perfev_writer_open(file, live, 0, &writer);
    if (result >= 0) result = perfev_poll_fd(live);
    if (result >= 0) result = perfev_command_start(command);
    if (result >= 0) result = perfev_command_wait(command, -1, NULL);
    while (result >= 0) result = perfev_drain_raw(live, -1, write_span, writer);
    if (result == -ENODATA) result = perfev_read(live, PERFEV_BY_CPU, (perfev_count[64]){0}, 64);
    int finished = perfev_writer_close(writer);
    CHECK(!perfev_close(live) && !perfev_command_close(command));
    return result < 0 ? result : finished < 0 ? finished : replay_and_report(file);
}

// It needs neither memory nor any other call.
static int open_fds(void) {
    int count = 0;
    for (struct pollfd one = {0}; one.fd < 256; one.fd++)
        count += poll(&one, 1, 0) >= 0 && !(one.revents & POLLNVAL);
    return count;
}

static void filter_call(int call, uint32_t action) {
    struct sock_filter program[] = {
        BPF_STMT(BPF_LD | BPF_W | BPF_ABS, 0),
        BPF_JUMP(BPF_JMP | BPF_JEQ | BPF_K, call, 0, 1),
        BPF_STMT(BPF_RET | BPF_K, action),
        BPF_STMT(BPF_RET | BPF_K, SECCOMP_RET_ALLOW),
    };
    CHECK(!prctl(PR_SET_NO_NEW_PRIVS, 1, 0, 0, 0) &&
          !prctl(PR_SET_SECCOMP, SECCOMP_MODE_FILTER, &(struct sock_fprog){LENGTH(program), program}));
}

static void forbid(int call, int error) {
    filter_call(call, SECCOMP_RET_ERRNO | error);
}

// One file would cost as much as an event does.
TEST(counting_a_thread_opens_no_file) {
    need_no_sanitizer();
    perfev_monitor *monitor;
    perfev_count rows[2];
    int status;
    if (!fork()) {
        filter_call(SYS_openat, SECCOMP_RET_KILL_PROCESS);
        _exit(perfev_open("{faults,minor-faults}:u", NULL, &monitor) || perfev_enable(monitor) ||
              perfev_read(monitor, PERFEV_TOTAL, rows, 2) != 2 || perfev_close(monitor));
    }
    CHECK(wait(&status) > 0 && !status);
}

TEST(a_seccomp_filter_is_recognised) {
    forbid(SYS_perf_event_open, EPERM);
    OPEN_FAILS("cycles:u", NULL, PERMISSION, "seccomp filter");
}

TEST(any_kind_of_system_call_may_be_forbidden) {
    enum { PIDFD_OPEN = 434, CLONE3 = 435 };
    static const int CALLS[] = {SYS_perf_event_open, SYS_openat,     SYS_getdents64,     SYS_ioctl,
                                SYS_fcntl,           SYS_madvise,    SYS_clone,          CLONE3,
                                SYS_execve,          SYS_socketpair, SYS_sendto,         SYS_epoll_create1,
                                SYS_epoll_ctl,       SYS_eventfd2,   SYS_timerfd_create, SYS_pread64,
                                SYS_pwrite64,        SYS_lseek,      SYS_statx,          SYS_uname,
                                SYS_prlimit64,       SYS_prctl,      PIDFD_OPEN};
    static const int ERRORS[] = {EPERM, ENOSYS, ENOMEM, EMFILE};
    need_no_sanitizer();
    int tried = 0, refused = 0;
    for (size_t call = 0; call < LENGTH(CALLS); call++)
        for (size_t error = 0; error < (getenv("PERFEV_GUEST") ? 1 : LENGTH(ERRORS)); error++, tried++) {
            if (!fork()) {
                int file = scratch_file(), fds = open_fds();
                dup2(scratch_file(), STDERR_FILENO), fds++; // the command may fail to load, and say so
                alarm(60), forbid(CALLS[call], ERRORS[error]);
                int result = record_and_replay(file);
                CHECK(result != -ENOTRECOVERABLE && (!result || *perfev_last_error()->message) &&
                      open_fds() == fds);
                _exit(result ? 2 : 0);
            }
            int status;
            CHECK(wait(&status) > 0);
            if (status && status != 2 << 8)
                fail(__FILE__, __LINE__, "call %d with errno %d: status %#x", CALLS[call], ERRORS[error],
                     status);
            refused += status != 0;
        }
    printf("%d of %d forbidden calls gave an error, and the others were not missed\n", refused, tried);
    BETWEEN(refused, tried / 4, tried - 1);
}

static void leave_room(rlim_t bytes) {
    struct rlimit limit;
    CHECK(!getrlimit(RLIMIT_AS, &limit));
    limit.rlim_cur = (rlim_t)mapped_kib() * 1024 + bytes;
    CHECK(!setrlimit(RLIMIT_AS, &limit));
}

// Runs the work with ever more room until it succeeds.
static void sweep_memory(int (*work)(int file), rlim_t first_step) {
    int status = 1, refusals = 0;
    for (rlim_t room = 0; status; room += room < 32 * first_step ? first_step : room / 4, refusals++) {
        if (!fork()) {
            int file = scratch_file(), fds = open_fds();
            void *ballast = mmap(NULL, room + 1, PROT_NONE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
            leave_room(0);
            for (void *volatile last; (last = malloc(16));) {
            }
            munmap(ballast, room);
            int result = work(file);
            if (result && result != -ENOMEM && result != -EAGAIN && result != -ECANCELED)
                fail(__FILE__, __LINE__, "the result is %d", result);
            CHECK(open_fds() == fds);
            _exit(result ? 2 : 0);
        }
        CHECK(wait(&status) > 0);
        if (status && status != 2 << 8)
            fail(__FILE__, __LINE__, "with room for %lu bytes: status %#x", (unsigned long)room, status);
    }
    CHECK(refusals > 10);
}

TEST(every_limit_on_memory_gives_an_error_and_leaks_nothing) {
    need_no_sanitizer();
    sweep_memory(record_and_replay, 32 << 10);
}

TEST(a_failure_is_told_even_if_the_host_has_taken_every_key) {
    for (pthread_key_t key; !pthread_key_create(&key, NULL);) {
    }
    EQUAL(perfev_enable(NULL), -EBADF);
    CHECK(perfev_last_error()->reason == PERFEV_REASON_NO_MEMORY && error_says("key"));
}

enum { MANY = 900 };
static int many_tids[MANY];

static int open_and_read(const char *spec, const perfev_opts *opts) {
    static perfev_count rows[MANY];
    perfev_monitor *monitor = NULL;
    const perfev_events *events = NULL;
    int result = perfev_open(spec, opts, &monitor);
    if (result >= 0) result = perfev_read(monitor, PERFEV_BY_THREAD, rows, MANY);
    if (result >= 0 && !(events = perfev_get_events(monitor))) result = perfev_last_error()->code;
    for (int i = 0; result >= 0 && i < perfev_events_count(events); i++)
        if (!perfev_events_get(events, i)) result = perfev_last_error()->code;
    CHECK(!perfev_close(monitor));
    return result < 0 ? result : 0;
}

static int count_many_events(int unused) {
    static char spec[MANY * sizeof "faults:u"];
    for (int i = 0; i < MANY; i++) strcat(spec, i ? ",faults:u" : "faults:u");
    return (void)unused, open_and_read(spec, NULL);
}

static int count_many_threads(int unused) {
    return (void)unused, open_and_read("faults:u", OPTS(.n_pids = MANY, .pids = many_tids));
}

static int report_many_processes(int unused) {
    perfev_monitor *monitor = NULL;
    perfev_report *report = NULL;
    int result = perfev_open("faults:u", NULL, &monitor);
    if (result >= 0) result = perfev_report_new(monitor, "comm,pid,sym", NULL, &report);
    for (int pid = 1; result >= 0 && pid < 5 * MANY; pid++) {
        char name[16];
        snprintf(name, sizeof name, "%d", pid);
        perfev_comm comm = {.pid = pid, .tid = pid, .name = name};
        perfev_mmap map = {.pid = pid, .len = 1 << 20, .path = pid % 2 ? name : "/proc/self/exe"};
        perfev_record records[] = {
            {sizeof *records, PERFEV_RECORD_COMM, .body = &comm},
            {sizeof *records, PERFEV_RECORD_MMAP2, .body = &map},
            {sizeof *records, PERFEV_RECORD_SAMPLE, .pid = pid, .tid = pid, .ip = 32 * pid}};
        for (size_t i = 0; result >= 0 && i < LENGTH(records); i++)
            result = perfev_report_add(report, &records[i]);
    }
    if (result >= 0 && (result = perfev_report_count(report)) >= 0) EQUAL(result, 5 * MANY - 1);
    for (int rank = 0; result >= 0 && rank < 5 * MANY - 1; rank++)
        if (!perfev_report_row(report, rank)) result = perfev_last_error()->code;
    CHECK(!perfev_report_close(report) && !perfev_close(monitor));
    return (void)unused, result < 0 ? result : 0;
}

// Their tables are larger than anything that the library keeps in reserve.
TEST(large_jobs_also_fail_cleanly_at_every_limit_on_memory) {
    need_no_sanitizer();
    if (getenv("PERFEV_BRIEF")) skip("brief", "it takes over a minute in the emulator");
    rlim_t step = (getenv("PERFEV_GUEST") ? 96 : 32) << 10;
    sweep_memory(count_many_events, step);
    sweep_memory(report_many_processes, step);
    start_threads(MANY, 0);
    DIR *tasks = opendir("/proc/self/task");
    for (int found = 0; found < MANY;) found += (many_tids[found] = atoi(readdir(tasks)->d_name)) != 0;
    closedir(tasks);
    sweep_memory(count_many_threads, step / 2);
}

TEST(no_size_in_a_file_decides_an_allocation) {
    static const uint64_t LIES[] = {200 << 20, 0xffffffff, 1ull << 40, UINT64_MAX,
                                    0xfff8ull << 48 | PERFEV_RECORD_AUXTRACE};
    need_no_sanitizer();
    int file = scratch_file();
    EQUAL(record_and_replay(file), 0);
    leave_room(32 << 20);
    CHECK(!setrlimit(RLIMIT_CPU, &(struct rlimit){100, 100}));
    uint64_t truth;
    for (off_t at = 0; pread(file, &truth, 8, at) == 8; at += getenv("PERFEV_GUEST") ? 200 : 4) {
        for (size_t i = 0; i < LENGTH(LIES); i++) {
            EQUAL(pwrite(file, &LIES[i], 8, at), 8);
            int result = replay_and_report(file);
            if (result && result != -EBADMSG && result != -E2BIG)
                fail(__FILE__, __LINE__, "lie %zu at %ld gave %d", i, (long)at, result);
        }
        EQUAL(pwrite(file, &truth, 8, at), 8);
    }
    // A file that really is as large as it says.
    enum { LENGTH_OF_ATTRS = 32 };
    CHECK(!ftruncate(file, 1 << 30) && pwrite(file, &(uint64_t){1 << 29}, 8, LENGTH_OF_ATTRS) == 8);
    FAILS(replay_and_report(file), LIMIT, "the limit is");
}
