// Causes the given number of thousands of page faults, under 256 different chains of calls.
#include <stdlib.h>
#include <sys/mman.h>
#include <unistd.h>

static void left(volatile char *address, unsigned path), right(volatile char *address, unsigned path);

// Each bit of `path` below its highest picks the next function.
#define STEP(name, value)                                                                                    \
    __attribute__((noinline)) static void name(volatile char *address, unsigned path) {                      \
        if (path == 1)                                                                                       \
            *address = value;                                                                                \
        else                                                                                                 \
            (path & 1 ? left : right)(address, path >> 1);                                                   \
        __asm__ volatile("");                                                                                \
    }
STEP(left, 1)
STEP(right, 2)

int main(int argc, char **argv) {
    size_t page = (size_t)getpagesize(), len = 1000 * page;
    volatile char *memory = mmap(NULL, len, PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
    if (argc != 2 || memory == MAP_FAILED) return 2;
    madvise((void *)memory, len, MADV_NOHUGEPAGE);
    for (long round = atol(argv[1]); round > 0; round--) {
        for (size_t at = 0; at < len; at += page) left(memory + at, 256 + rand() % 256);
        madvise((void *)memory, len, MADV_DONTNEED);
    }
    return 0;
}
