// Work whose true counts are known.
#include "verify.h"
#include <sched.h>
#include <sys/mman.h>
#include <time.h>
#include <unistd.h>

#if defined(__x86_64__) || defined(__i386__)
#define LOOP "1: dec %0\n jnz 1b"
#elif defined(__aarch64__) || defined(__arm__)
#define LOOP "1: subs %0, %0, #1\n bne 1b"
#elif defined(__riscv)
#define LOOP "1: addi %0, %0, -1\n bnez %0, 1b"
#endif

// It has a section of its own, so that the linker says where it ends.
__attribute__((noinline, section("perfev_known_loop"))) void known_loop(unsigned long turns) {
#ifdef LOOP
    __asm__ volatile(LOOP : "+r"(turns) : : "cc");
#else
    while (turns--) __asm__ volatile("");
#endif
}

#ifdef LOOP
const bool HAS_KNOWN_LOOP = true;
#else
const bool HAS_KNOWN_LOOP = false;
#endif

bool is_in_known_loop(uint64_t address) {
    extern const char __start_perfev_known_loop[], __stop_perfev_known_loop[];
    return address >= (uintptr_t)__start_perfev_known_loop && address < (uintptr_t)__stop_perfev_known_loop;
}

fresh_memory map_fresh_pages(size_t count) {
    size_t bytes = count * (size_t)sysconf(_SC_PAGESIZE);
    char *start = mmap(NULL, bytes, PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
    if (start == MAP_FAILED) exit(system_error("allocate", "memory"));
    madvise(start, bytes, MADV_NOHUGEPAGE);
    return (fresh_memory){start, bytes};
}

void touch_pages(fresh_memory memory) {
    size_t page = (size_t)sysconf(_SC_PAGESIZE);
    for (size_t at = 0; at < memory.bytes; at += page) ((volatile char *)memory.start)[at] = 0;
}

void load_scattered(fresh_memory memory, unsigned long loads) {
    uint32_t state = 1;
    // Each address depends on the load before it, so that no prefetcher can run ahead.
    while (loads--)
        state =
            state * 1664525 + 1013904223 + ((volatile uint8_t *)memory.start)[(state >> 4) % memory.bytes];
}

void unmap_pages(fresh_memory memory) {
    munmap(memory.start, memory.bytes);
}

uint64_t thread_cpu_ns(void) {
    struct timespec now;
    clock_gettime(CLOCK_THREAD_CPUTIME_ID, &now);
    return (uint64_t)now.tv_sec * 1000000000 + (uint64_t)now.tv_nsec;
}

bool pin_to_cpu(int cpu) {
    cpu_set_t only;
    CPU_ZERO(&only);
    CPU_SET(cpu, &only);
    return sched_setaffinity(0, sizeof only, &only) == 0;
}
