// What the C++ tests share.
#pragma once

#include <cstdio>
#include <cstdlib>
#include <sys/mman.h>
#include <unistd.h>

#define CHECK(condition)                                                                                     \
    ((condition) ? (void)0 : (fprintf(stderr, "%s:%d: %s\n", __FILE__, __LINE__, #condition), exit(1)))

// Causes one page fault for each page.
inline void touch_pages(size_t pages) {
    size_t page = static_cast<size_t>(getpagesize()), len = pages * page;
    void *memory = mmap(nullptr, len, PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
    CHECK(memory != MAP_FAILED);
    madvise(memory, len, MADV_NOHUGEPAGE);
    for (size_t at = 0; at < len; at += page) static_cast<volatile char *>(memory)[at] = 1;
    munmap(memory, len);
}
