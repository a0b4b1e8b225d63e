// usage: c-tests [WORD...]   runs the tests whose file or name has one of the words; all without any.
// PERFEV_MAY_SKIP lists the needs that may go unmet, with commas between. If it is not set, any may.
#include "check.h"
#include <stdarg.h>

enum { MAX_TESTS = 256, SKIPPED = 77, TIME_LIMIT_S = 240 };

static struct {
    const char *file, *name;
    void (*run)(void);
} tests[MAX_TESTS];
static size_t n_tests;
static const char *current;

void add_test(const char *file, const char *name, void (*run)(void)) {
    if (n_tests == MAX_TESTS) abort();
    tests[n_tests].file = file;
    tests[n_tests].name = name;
    tests[n_tests].run = run;
    n_tests++;
}

void fail(const char *file, int line, const char *format, ...) {
    va_list arguments;
    va_start(arguments, format);
    printf("%s:%d: ", file, line);
    vprintf(format, arguments);
    va_end(arguments);
    printf("\n    last error: %s [%s]\n", perfev_last_error()->message, perfev_last_error()->hint);
    fflush(stdout);
    _exit(1);
}

// Whether a word is one of the items of a comma-separated list.
static bool is_listed(const char *list, const char *word) {
    while (*list) {
        size_t length = strcspn(list, ",");
        if (length == strlen(word) && !strncmp(list, word, length)) return true;
        list += length;
        if (*list == ',') list++;
    }
    return false;
}

void skip(const char *need, const char *why) {
    const char *allowed = getenv("PERFEV_MAY_SKIP");
    bool is_expected = !allowed || is_listed(allowed, need);
    printf("%s %s: [%s] %s\n", is_expected ? "skip" : "unexpected skip of", current, need, why);
    fflush(stdout);
    _exit(is_expected ? SKIPPED : 1);
}

// It asks the kernel itself, so that a broken library fails the tests and cannot skip them.
static void need_perf_events(void) {
    struct perf_event_attr attr = {
        .type = PERF_TYPE_SOFTWARE,
        .size = sizeof attr,
        .config = PERF_COUNT_SW_DUMMY,
        .disabled = 1,
        .exclude_kernel = 1,
        .exclude_hv = 1,
    };
    int fd = (int)syscall(SYS_perf_event_open, &attr, 0, -1, -1, 0ul);
    if (fd < 0) skip("perf-events", strerror(errno));
    close(fd);
}

static void *nothing(void *unused) {
    return unused;
}

static int run(size_t index) {
    current = tests[index].name;
    fflush(stdout);
    pid_t pid = fork();
    if (!pid) {
        setpgid(0, 0);
        alarm(TIME_LIMIT_S);
        need_perf_events();
        // ThreadSanitizer starts a thread of its own with the first of ours, which tests would count.
        if (getenv("PERFEV_SANITIZER")) {
            pthread_t first;
            pthread_create(&first, NULL, nothing, NULL);
            pthread_join(first, NULL);
        }
        tests[index].run();
        exit(0);
    }
    int status = -1;
    waitid(P_PID, pid, &(siginfo_t){0}, WEXITED | WNOWAIT);
    kill(-pid, SIGKILL); // whatever a failed test has left running
    waitpid(pid, &status, 0);
    if (WIFEXITED(status) && WEXITSTATUS(status) == SKIPPED) return SKIPPED;
    printf(WIFSIGNALED(status) ? "FAIL %s: signal %d\n"
           : status            ? "FAIL %s\n"
                               : "ok %s\n",
           current, WTERMSIG(status));
    return status != 0;
}

int main(int argc, char **argv) {
    int passed = 0, failed = 0, skipped = 0;
    for (size_t i = 0; i < n_tests; i++) {
        bool wanted = argc == 1;
        for (int word = 1; word < argc; word++)
            wanted |= strstr(tests[i].file, argv[word]) || strstr(tests[i].name, argv[word]);
        if (!wanted) continue;
        int outcome = run(i);
        if (outcome == SKIPPED)
            skipped++;
        else if (outcome)
            failed++;
        else
            passed++;
    }
    printf("c-tests: %d passed, %d failed, %d skipped\n", passed, failed, skipped);
    return failed || !(passed + skipped);
}
