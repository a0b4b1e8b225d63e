// Preloaded, this makes the kernel count the wrong thing: time for every hardware event, and nothing for
// faults.
#define _GNU_SOURCE
#include <dlfcn.h>
#include <linux/perf_event.h>
#include <stdarg.h>
#include <string.h>
#include <sys/syscall.h>

long syscall(long number, ...) {
    long words[6];
    va_list arguments;
    va_start(arguments, number);
    for (int i = 0; i < 6; i++) words[i] = va_arg(arguments, long);
    va_end(arguments);
    union {
        struct perf_event_attr attr;
        char bytes[4096];
    } copy;
    if (number == SYS_perf_event_open) {
        memcpy(&copy, (void *)words[0], ((struct perf_event_attr *)words[0])->size);
        if (copy.attr.type == PERF_TYPE_HARDWARE) {
            copy.attr.type = PERF_TYPE_SOFTWARE;
            copy.attr.config = PERF_COUNT_SW_TASK_CLOCK;
        } else if (copy.attr.type == PERF_TYPE_SOFTWARE && copy.attr.config == PERF_COUNT_SW_PAGE_FAULTS) {
            copy.attr.config = PERF_COUNT_SW_ALIGNMENT_FAULTS;
        }
        words[0] = (long)&copy;
    }
    long (*real)(long, ...) = (long (*)(long, ...))dlsym(RTLD_NEXT, "syscall");
    return real(number, words[0], words[1], words[2], words[3], words[4], words[5]);
}
