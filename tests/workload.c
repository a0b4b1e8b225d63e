// A program for the command's tests: it touches 2000 pages of one array, and then spins in one function.
#include <stdlib.h>
#include <sys/mman.h>
#include <sys/prctl.h>

volatile char big_array[2000 * 4096];

__attribute__((noinline)) void hot_function(long turns) {
    for (volatile long i = 0; i < turns; i++) {
    }
}

int main(int argc, char **argv) {
    prctl(PR_SET_THP_DISABLE, 1, 0, 0, 0);
    if (argc > 2) prctl(PR_SET_NAME, argv[2]);
    for (size_t at = 0; at < sizeof big_array; at += 4096) big_array[at] = 1;
    hot_function(argc > 1 ? atol(argv[1]) : 0);
    return 0;
}
