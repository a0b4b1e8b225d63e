// Causes the given number of thousands of page faults.
#include <stdlib.h>
#include <sys/mman.h>
#include <unistd.h>

int main(int argc, char **argv) {
    size_t page = (size_t)getpagesize(), len = 1000 * page;
    volatile char *memory = mmap(NULL, len, PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
    if (argc != 2 || memory == MAP_FAILED) return 2;
    madvise((void *)memory, len, MADV_NOHUGEPAGE);
    for (long round = atol(argv[1]); round > 0; round--) {
        for (size_t at = 0; at < len; at += page) memory[at] = 1;
        madvise((void *)memory, len, MADV_DONTNEED);
    }
    return 0;
}
