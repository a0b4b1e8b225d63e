// usage: paths ROUNDS [signals]
// Each round faults 100 times under go_left, and 300 times under go_right. With a second word, it sends
// SIGUSR2 to its parent in between.
#include <signal.h>
#include <stdlib.h>
#include <sys/mman.h>
#include <unistd.h>
#if __has_include(<sys/sdt.h>)
#include <sys/sdt.h>
#else
#define DTRACE_PROBE(provider, name)
#endif

static size_t page_bytes;
// It is written after each call, so that none is a jump.
static volatile int returns;

__attribute__((noinline)) void touch(volatile char *memory, size_t pages) {
    for (size_t i = 0; i < pages; i++) memory[i * page_bytes] = 1;
}

__attribute__((noinline)) void go_left(char *memory) {
    touch(memory, 100), returns++;
}

__attribute__((noinline)) void go_right(char *memory) {
    touch(memory + 100 * page_bytes, 300), returns++;
}

int main(int argc, char **argv) {
    page_bytes = (size_t)getpagesize();
    char *memory = mmap(NULL, 400 * page_bytes, PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
    if (argc < 2 || memory == MAP_FAILED) return 2;
    for (int round = atoi(argv[1]); round > 0; round--) {
        DTRACE_PROBE(paths, round);
        go_left(memory);
        if (argc > 2) kill(getppid(), SIGUSR2);
        go_right(memory);
        madvise(memory, 400 * page_bytes, MADV_DONTNEED);
        if (argc > 2) usleep(200000);
    }
    return 0;
}
