//! The fields of a mapping's first page. For an event, that is `struct perf_event_mmap_page`.
//!
//! Each view is one pointer, so it stays in a register. Offsets are constants, so their checks compile away.

use std::marker::PhantomData;
use std::sync::atomic::Ordering::{Acquire, Relaxed};
use std::sync::atomic::{AtomicU32, AtomicU64, fence};

/// No architecture has smaller pages.
const MIN_PAGE_BYTES: usize = 4096;

/// A pointer to the field at `offset`. Panics unless the field is aligned and inside the page.
#[inline(always)]
fn field<T>(page: *mut u8, offset: usize) -> *mut T {
    assert!(offset.is_multiple_of(size_of::<T>()) && offset < MIN_PAGE_BYTES);
    page.wrapping_add(offset).cast()
}

/// A page that may be read-only. Rust only defines relaxed loads there, no wider than a pointer.
#[derive(Clone, Copy)]
pub(crate) struct ReadOnlyPage<'a> {
    start: *mut u8,
    mapping: PhantomData<&'a ()>,
}

impl ReadOnlyPage<'_> {
    /// # Safety
    /// `start` must be the start of a page that stays readable for the view's lifetime. This process must
    /// only access the page with atomics.
    #[inline(always)]
    pub unsafe fn new(start: *mut u8) -> Self {
        Self { start, mapping: PhantomData }
    }

    /// A relaxed load.
    #[inline(always)]
    pub fn load_u32(self, offset: usize) -> u32 {
        // SAFETY: the field is aligned and mapped, and a relaxed load of 32 bits needs no write access.
        unsafe { &*field::<AtomicU32>(self.start, offset) }.load(Relaxed)
    }

    /// A relaxed load. A 32-bit target loads the two halves separately, so they may be of different ages.
    #[inline(always)]
    pub fn load_u64(self, offset: usize) -> u64 {
        if cfg!(target_pointer_width = "64") {
            // SAFETY: the field is aligned and mapped, and a relaxed load of a pointer's width needs no write
            // access.
            unsafe { &*field::<AtomicU64>(self.start, offset) }.load(Relaxed)
        } else {
            let low = self.load_u32(offset);
            let high = self.load_u32(offset + size_of::<u32>());
            u64::from(high) << u32::BITS | u64::from(low)
        }
    }

    /// As [`ReadOnlyPage::load_u64`], with acquire order.
    pub fn acquire_u64(self, offset: usize) -> u64 {
        let value = self.load_u64(offset);
        fence(Acquire);
        value
    }
}

/// A writable page, which allows any atomic access.
#[derive(Clone, Copy)]
pub(crate) struct WritablePage<'a> {
    start: *mut u8,
    mapping: PhantomData<&'a ()>,
}

impl<'a> WritablePage<'a> {
    /// # Safety
    /// `start` must be the start of a page that stays writable for `'a`. This process must only access the
    /// page with atomics.
    #[inline]
    pub unsafe fn new(start: *mut u8) -> Self {
        Self { start, mapping: PhantomData }
    }

    /// The 32-bit field at `offset`.
    #[inline]
    pub fn u32_at(self, offset: usize) -> &'a AtomicU32 {
        // SAFETY: the field is aligned, writable for `'a`, and only accessed with atomics.
        unsafe { AtomicU32::from_ptr(field(self.start, offset)) }
    }

    /// The 64-bit field at `offset`.
    #[inline]
    pub fn u64_at(self, offset: usize) -> &'a AtomicU64 {
        // SAFETY: the field is aligned, writable for `'a`, and only accessed with atomics.
        unsafe { AtomicU64::from_ptr(field(self.start, offset)) }
    }

    /// The same page, for code that only loads.
    pub fn read_only(self) -> ReadOnlyPage<'a> {
        ReadOnlyPage { start: self.start, mapping: PhantomData }
    }
}
