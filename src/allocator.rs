//! Memory for when `malloc` has none. Rust aborts if a small allocation fails, and that would end the host; on
//! this reserve, a call gets as far as returning its error.

use perfev_core::memory;
use std::alloc::{GlobalAlloc, Layout, System};
use std::cell::UnsafeCell;
use std::sync::atomic::{AtomicBool, Ordering::*};

/// The size of a block, and how many there are.
const CLASSES: [(usize, usize); 3] = [(256, 256), (4 << 10, 32), (64 << 10, 4)];
const BYTES: usize = CLASSES[0].0 * CLASSES[0].1 + CLASSES[1].0 * CLASSES[1].1 + CLASSES[2].0 * CLASSES[2].1;
const BLOCKS: usize = CLASSES[0].1 + CLASSES[1].1 + CLASSES[2].1;

/// Pages that are never touched cost no memory.
#[repr(align(256))]
struct Blocks(UnsafeCell<[u8; BYTES]>);

// SAFETY: a block is only ever reached by whoever has set its flag.
unsafe impl Sync for Blocks {}

static MEMORY: Blocks = Blocks(UnsafeCell::new([0; BYTES]));
static IS_TAKEN: [AtomicBool; BLOCKS] = [const { AtomicBool::new(false) }; BLOCKS];

/// Each block's size, offset and flag, from the smallest up.
fn blocks() -> impl Iterator<Item = (usize, usize, &'static AtomicBool)> {
    let sizes = CLASSES.into_iter().flat_map(|(size, count)| std::iter::repeat_n(size, count));
    sizes.zip(&IS_TAKEN).scan(0, |end, (size, flag)| Some((size, std::mem::replace(end, *end + size), flag)))
}

#[cold]
fn draw(layout: Layout) -> *mut u8 {
    let fits = |size: usize| layout.size() <= size && layout.align() <= align_of::<Blocks>();
    let block = blocks().find(|(size, _, is_taken)| fits(*size) && !is_taken.swap(true, Acquire));
    if block.is_some() {
        memory::note_shortage();
    }
    block.map_or(std::ptr::null_mut(), |(_, offset, _)| MEMORY.0.get().cast::<u8>().wrapping_add(offset))
}

#[inline(always)]
fn offset_of(start: *mut u8) -> Option<usize> {
    Some(start.addr().wrapping_sub(MEMORY.0.get().addr())).filter(|&offset| offset < BYTES)
}

#[cold]
fn give_back(offset: usize) {
    blocks().filter(|block| block.1 == offset).for_each(|(.., is_taken)| is_taken.store(false, Release));
}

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
