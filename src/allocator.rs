//! Memory for when `malloc` has none. Rust aborts if a small allocation fails, and that would end the host; on
//! this reserve, a call gets as far as returning its error.

use perfev_core::memory;
use std::alloc::{GlobalAlloc, Layout, System};
use std::cell::UnsafeCell;
use std::sync::atomic::{
    AtomicBool,
    Ordering::{Acquire, Release},
};

/// Blocks of one size.
struct Class {
    bytes: usize,
    count: usize,
}

/// From the smallest up.
const CLASSES: [Class; 4] = [
    Class { bytes: 256, count: 256 },
    Class { bytes: 4 << 10, count: 32 },
    Class { bytes: 64 << 10, count: 8 },
    Class { bytes: 1 << 20, count: 2 },
];

/// All classes together.
const TOTAL: Class = {
    let mut total = Class { bytes: 0, count: 0 };
    let mut index = 0;
    while index < CLASSES.len() {
        total.bytes += CLASSES[index].bytes * CLASSES[index].count;
        total.count += CLASSES[index].count;
        index += 1;
    }
    total
};

/// Pages that are never touched cost no memory.
#[repr(align(256))]
struct Reserve(UnsafeCell<[u8; TOTAL.bytes]>);

// SAFETY: a block is only ever reached by whoever has set its flag.
unsafe impl Sync for Reserve {}

static RESERVE: Reserve = Reserve(UnsafeCell::new([0; TOTAL.bytes]));
static IS_TAKEN: [AtomicBool; TOTAL.count] = [const { AtomicBool::new(false) }; TOTAL.count];

/// One block of the reserve.
struct Block {
    offset: usize,
    bytes: usize,
    is_taken: &'static AtomicBool,
}

/// From the smallest up.
fn blocks() -> impl Iterator<Item = Block> {
    let sizes = CLASSES.into_iter().flat_map(|class| std::iter::repeat_n(class.bytes, class.count));
    let mut end = 0;
    sizes.zip(&IS_TAKEN).map(move |(bytes, is_taken)| {
        end += bytes;
        Block { offset: end - bytes, bytes, is_taken }
    })
}

/// The smallest free block that fits, or null.
#[cold]
fn draw(layout: Layout) -> *mut u8 {
    let fits = |block: &Block| layout.size() <= block.bytes && layout.align() <= align_of::<Reserve>();
    let Some(block) = blocks().find(|block| fits(block) && !block.is_taken.swap(true, Acquire)) else {
        return std::ptr::null_mut();
    };
    memory::note_shortage();
    RESERVE.0.get().cast::<u8>().wrapping_add(block.offset)
}

/// Where an allocation lies in the reserve; `None` if it is the system's.
#[inline]
fn offset_of(start: *mut u8) -> Option<usize> {
    Some(start.addr().wrapping_sub(RESERVE.0.get().addr())).filter(|&offset| offset < TOTAL.bytes)
}

#[cold]
fn give_back(offset: usize) {
    if let Some(block) = blocks().find(|block| block.offset == offset) {
        block.is_taken.store(false, Release);
    }
}

/// The system's allocator, and then the reserve.
pub(super) struct Allocator;

#[global_allocator]
static ALLOCATOR: Allocator = Allocator;

// SAFETY: a block is large and aligned enough, belongs to one owner until it is given back, and never reaches
// the system's allocator, which serves all else.
unsafe impl GlobalAlloc for Allocator {
    unsafe fn alloc(&self, layout: Layout) -> *mut u8 {
        // SAFETY: the caller's promises are the same.
        let start = unsafe { System.alloc(layout) };
        if start.is_null() { draw(layout) } else { start }
    }

    unsafe fn alloc_zeroed(&self, layout: Layout) -> *mut u8 {
        // SAFETY: as above.
        let start = unsafe { System.alloc_zeroed(layout) };
        let block = if start.is_null() { draw(layout) } else { return start };
        if !block.is_null() {
            // SAFETY: the block has that many bytes.
            unsafe { block.write_bytes(0, layout.size()) };
        }
        block
    }

    unsafe fn dealloc(&self, start: *mut u8, layout: Layout) {
        match offset_of(start) {
            Some(offset) => give_back(offset),
            // SAFETY: it came from the system's allocator, with this layout.
            None => unsafe { System.dealloc(start, layout) },
        }
    }

    unsafe fn realloc(&self, start: *mut u8, layout: Layout, size: usize) -> *mut u8 {
        // SAFETY: the caller vouches for the old block and the new size, and a failed realloc leaves the old block.
        unsafe {
            if offset_of(start).is_none() {
                let grown = System.realloc(start, layout, size);
                if !grown.is_null() {
                    return grown;
                }
            }
            let moved = self.alloc(Layout::from_size_align_unchecked(size, layout.align()));
            if !moved.is_null() {
                moved.copy_from_nonoverlapping(start, layout.size().min(size));
                self.dealloc(start, layout);
            }
            moved
        }
    }
}
