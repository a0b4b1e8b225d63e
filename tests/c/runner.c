// usage: c-tests [WORD...]   runs the tests whose file or name has one of the words; all without any.
// PERFEV_MAY_SKIP lists the needs that may go unmet. If it is not set, any may.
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
    tests[n_tests].file = file, tests[n_tests].name = name, tests[n_tests++].run = run;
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

void skip(const char *need, const char *why) {
    const char *allowed = getenv("PERFEV_MAY_SKIP");
    bool is_expected = !allowed || strstr(allowed, need);
    printf("%s %s: [%s] %s\n", is_expected ? "skip" : "unexpected skip of", current, need, why);
    fflush(stdout);
    _exit(is_expected ? SKIPPED : 1);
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
        perfev_monitor *monitor;
        if (perfev_open("dummy:u", NULL, &monitor) < 0) skip("perf-events", perfev_last_error()->message);
        perfev_close(monitor);
        // ThreadSanitizer starts a thread of its own with the first of ours, which tests would count.
        pthread_t first;
        if (getenv("PERFEV_SANITIZER"))
            pthread_create(&first, NULL, nothing, NULL), pthread_join(first, NULL);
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
        ++*(outcome == SKIPPED ? &skipped : outcome ? &failed : &passed);
    }
    printf("c-tests: %d passed, %d failed, %d skipped\n", passed, failed, skipped);
    return failed || !(passed + skipped);
}
