// An agent with an event loop of its own: samples a process until that ends.
#include <errno.h>
#include <perfev.h>
#include <stdio.h>
#include <stdlib.h>
#include <sys/epoll.h>

static int on_record(void *samples, const perfev_record *record) {
    *(long *)samples += record->type == PERFEV_RECORD_SAMPLE;
    return 0;
}

int main(int argc, char **argv) {
    if (argc != 2) return fprintf(stderr, "usage: %s PID\n", argv[0]), 2;
    int32_t pid = atoi(argv[1]);
    perfev_opts opts = {
        .size = sizeof opts, .scope = PERFEV_SCOPE_PROCESS, .freq = 499, .n_pids = 1, .pids = &pid};
    perfev_monitor *monitor;
    if (perfev_open("cpu-clock:u", &opts, &monitor) < 0 || perfev_enable(monitor) < 0)
        return fprintf(stderr, "%s\n", perfev_last_error()->message), 1;

    int loop = epoll_create1(EPOLL_CLOEXEC), drained = 0;
    struct epoll_event event = {.events = EPOLLIN};
    if (epoll_ctl(loop, EPOLL_CTL_ADD, perfev_poll_fd(monitor), &event)) return perror("epoll"), 1;
    long samples = 0;
    while (drained >= 0)
        if (epoll_wait(loop, &event, 1, -1) == 1) drained = perfev_drain(monitor, 0, on_record, &samples);
    if (drained != -ENODATA) return fprintf(stderr, "%s\n", perfev_last_error()->message), 1;
    printf("%ld samples\n", samples);
    return perfev_close(monitor);
}
