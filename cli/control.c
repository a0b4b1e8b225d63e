// --control: requests from another program, in perf's protocol.
#include "target.h"
#include <fcntl.h>
#include <poll.h>
#include <pthread.h>
#include <semaphore.h>
#include <signal.h>
#include <stdatomic.h>
#include <unistd.h>

static int control_fd = -1, ack_fd = -1;
static void (*wake_run)(void);
// The thread posts one request at a time, and waits until it is finished.
static _Atomic request posted;
static const char *posted_event;
static bool is_taken;
static sem_t finished;

// Without its end of line; false at the end of the input. Clients may end a request with a NUL.
static bool read_line(char *line, size_t room) {
    size_t len = 0;
    for (char byte;;) {
        poll(&(struct pollfd){.fd = control_fd, .events = POLLIN}, 1, -1);
        ssize_t got = read(control_fd, &byte, 1);
        if (got < 0 && errno == EAGAIN) continue;
        if (got > 0 && byte && byte != '\n') {
            if (len + 1 < room) line[len++] = byte;
            // perf also takes a request that nothing ends.
            enum { PAUSE_MS = 20 };
            if (poll(&(struct pollfd){.fd = control_fd, .events = POLLIN}, 1, PAUSE_MS)) continue;
        }
        line[len] = 0;
        return got > 0 || len;
    }
}

static request parse_request(char *line) {
    static const char *const WORDS[] = {"", "enable", "disable", "snapshot", "stop", "ping"};
    size_t len = strcspn(line, " \t");
    for (request known = REQUEST_ENABLE; known < LENGTH(WORDS); known++) {
        if (strlen(WORDS[known]) != len || strncasecmp(line, WORDS[known], len)) continue;
        posted_event = line[len] ? trimmed(line + len) : NULL;
        return known;
    }
    fputs("perfev: --control takes enable, disable, snapshot, stop and ping, but not ", stderr);
    put_json(stderr, line);
    fputc('\n', stderr);
    // Its sender may be waiting for an answer.
    return REQUEST_PING;
}

static void *serve(void *unused) {
    for (char line[4096]; read_line(line, sizeof line);) {
        if (!*trimmed(line)) continue;
        posted = parse_request(trimmed(line));
        wake_run();
        sem_wait(&finished);
    }
    return unused;
}

request control_take(const char **event) {
    request waiting = atomic_exchange(&posted, REQUEST_NONE);
    is_taken |= waiting != REQUEST_NONE;
    *event = waiting ? posted_event : NULL;
    return waiting;
}

void control_finish(void) {
    // perf sends the NUL too, and its clients read five bytes.
    static const char ACK[] = "ack\n";
    if (!is_taken) return;
    is_taken = false;
    // A client that never reads must not stop the run.
    struct pollfd room = {.fd = ack_fd, .events = POLLOUT};
    if (ack_fd >= 0 && poll(&room, 1, 0) == 1 && room.revents == POLLOUT &&
        write(ack_fd, ACK, sizeof ACK) < 0)
        system_error("write", "the acknowledgement");
    sem_post(&finished);
}

// Returns -1 after saying why.
static int open_end(char *text, bool is_fifo) {
    text = trimmed(text);
    // Open for writing too, a FIFO neither blocks the open nor ends when a client closes it.
    int fd = is_fifo ? open(text, O_RDWR | O_CLOEXEC)
                     : fcntl(strcmp(text, "0") ? (int)parse_number("--control", text, INT32_MAX, false) : 0,
                             F_DUPFD_CLOEXEC, 0);
    if (fd < 0) system_error(is_fifo ? "open" : "use the descriptor", text);
    return fd;
}

int control_start(char *how, void (*wake)(void)) {
    bool is_fifo = !strncasecmp(how = trimmed(how), "fifo:", 5);
    if (!is_fifo && strncasecmp(how, "fd:", 3))
        usage_error("--control takes fifo:CTL[,ACK] or fd:CTL[,ACK]", how);
    char *control = strchr(how, ':') + 1, *ack = strchr(control, ',');
    if (ack) *ack++ = 0;
    if ((control_fd = open_end(control, is_fifo)) < 0 || (ack && (ack_fd = open_end(ack, is_fifo)) < 0))
        return EXIT_FAILURE;
    wake_run = wake;
    sem_init(&finished, 0, 0);
    sigset_t all, before;
    pthread_t thread;
    sigfillset(&all);
    pthread_sigmask(SIG_SETMASK, &all, &before);
    errno = pthread_create(&thread, NULL, serve, NULL);
    int status = errno ? system_error("start", "the thread for --control") : pthread_detach(thread);
    pthread_sigmask(SIG_SETMASK, &before, NULL);
    return status;
}
