// One process opens events, and another reads them: here a helper that may be privileged opens on its client,
// and sends the attr and the descriptor over a Unix socket.
#include <inttypes.h>
#include <linux/perf_event.h>
#include <perfev.h>
#include <stdio.h>
#include <string.h>
#include <sys/mman.h>
#include <sys/socket.h>
#include <sys/wait.h>
#include <unistd.h>

enum { RING_BYTES = 256 << 10, PAGES = 1000 };

// What goes beside the descriptor.
typedef struct {
    perfev_descriptor descriptor;
    // Room for an attr that is newer than this program's kernel headers.
    union {
        struct perf_event_attr attr;
        char attr_bytes[512];
    };
} message;

typedef union {
    struct cmsghdr header;
    char bytes[CMSG_SPACE(sizeof(int))];
} one_descriptor;

static int fail(void) {
    fprintf(stderr, "%s\nhint: %s\n", perfev_last_error()->message, perfev_last_error()->hint);
    return 1;
}

static int helper(int socket, int32_t client) {
    perfev_opts opts = {.size = sizeof opts,
                        .flags = PERFEV_RING_PER_THREAD,
                        .ring_bytes = RING_BYTES,
                        .pids = &client,
                        .n_pids = 1};
    perfev_monitor *monitor;
    message sent = {0};
    if (perfev_open("page-faults/period=10/u", &opts, &monitor) < 0 ||
        perfev_get_descriptors(monitor, &sent.descriptor, 1) != 1)
        return fail();
    const struct perf_event_attr *attr = perfev_events_get(perfev_get_events(monitor), 0)->parts[0]->attr;
    memcpy(sent.attr_bytes, attr, attr->size);

    one_descriptor rights = {
        {.cmsg_len = CMSG_LEN(sizeof(int)), .cmsg_level = SOL_SOCKET, .cmsg_type = SCM_RIGHTS}};
    memcpy(CMSG_DATA(&rights.header), &sent.descriptor.fd, sizeof(int));
    struct msghdr envelope = {.msg_iov = &(struct iovec){&sent, sizeof sent},
                              .msg_iovlen = 1,
                              .msg_control = &rights,
                              .msg_controllen = sizeof rights};
    // This monitor was never enabled, so its close leaves the client's events alone.
    return sendmsg(socket, &envelope, 0) < 0 || perfev_close(monitor);
}

static int count_sample(void *samples, const perfev_record *record) {
    *(int *)samples += record->type == PERFEV_RECORD_SAMPLE;
    return 0;
}

static int client(int socket) {
    message got;
    one_descriptor rights;
    struct msghdr envelope = {.msg_iov = &(struct iovec){&got, sizeof got},
                              .msg_iovlen = 1,
                              .msg_control = &rights,
                              .msg_controllen = sizeof rights};
    if (recvmsg(socket, &envelope, MSG_CMSG_CLOEXEC) != sizeof got) return 1;
    // The descriptor has another number in this process.
    memcpy(&got.descriptor.fd, CMSG_DATA(&rights.header), sizeof(int));
    got.descriptor.leader_fd = got.descriptor.fd;

    perfev_opts opts = {.size = sizeof opts, .ring_bytes = RING_BYTES};
    perfev_events *events;
    perfev_monitor *monitor;
    if (perfev_events_new(NULL, &events) < 0 ||
        perfev_events_add_attr(events, "page-faults", &got.attr, -1) < 0 ||
        perfev_adopt(events, &got.descriptor, 1, &opts, &monitor) < 0)
        return fail();
    close(got.descriptor.fd);

    size_t page = (size_t)sysconf(_SC_PAGESIZE);
    volatile char *area =
        mmap(NULL, PAGES * page, PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
    madvise((void *)area, PAGES * page, MADV_NOHUGEPAGE);
    perfev_enable(monitor);
    for (size_t i = 0; i < PAGES; i++) area[i * page] = 1;
    perfev_disable(monitor);

    int samples = 0;
    perfev_count faults;
    while (perfev_drain(monitor, 0, count_sample, &samples) > 0) {
    }
    perfev_read(monitor, PERFEV_TOTAL, &faults, 1);
    printf("%" PRIu64 " faults, %d samples\n", faults.value, samples);
    return perfev_events_close(events) || perfev_close(monitor);
}

int main(void) {
    int ends[2], status;
    if (socketpair(AF_UNIX, SOCK_SEQPACKET, 0, ends)) return 1;
    pid_t pid = fork();
    close(ends[pid == 0]);
    if (pid == 0) return client(ends[0]);
    int failed = helper(ends[1], pid);
    close(ends[1]);
    return waitpid(pid, &status, 0) != pid || status || failed;
}
