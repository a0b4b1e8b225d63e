//! Counting a thread's allocations.

use std::alloc::{GlobalAlloc, Layout, System};
use std::cell::Cell;

thread_local! {
    /// How many allocations this thread has made.
    static COUNT: Cell<usize> = const { Cell::new(0) };
    /// The sum of their sizes.
    static BYTES: Cell<usize> = const { Cell::new(0) };
}

/// The global allocator of a test program that calls [`allocations_in`].
pub struct CountingAllocator;

// SAFETY: it passes every request on to the system's allocator.
unsafe impl GlobalAlloc for CountingAllocator {
    unsafe fn alloc(&self, layout: Layout) -> *mut u8 {
        COUNT.set(COUNT.get() + 1);
        BYTES.set(BYTES.get().saturating_add(layout.size()));
        // SAFETY: the caller makes the promises that `System` needs.
        unsafe { System.alloc(layout) }
    }

    unsafe fn dealloc(&self, start: *mut u8, layout: Layout) {
        // SAFETY: the caller makes the promises that `System` needs.
        unsafe { System.dealloc(start, layout) }
    }
}

/// How many allocations `work` makes on this thread, and the sum of their sizes.
pub fn allocations_in(work: impl FnOnce()) -> (usize, usize) {
    COUNT.set(0);
    BYTES.set(0);
    work();
    (COUNT.get(), BYTES.get())
}
