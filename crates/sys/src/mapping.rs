//! Memory that is shared with the kernel.
//!
//! [`Mapping`] owns the pages. [`ReadOnlyMapping`] and [`WritableMapping`] access them, with atomics only.

use crate::control_page::{ReadOnlyPage, WritablePage};
use crate::errno::{SysResult, errno};
use crate::fork::epoch;
use crate::process::page_bytes;
use std::os::fd::RawFd;
use std::sync::Arc;
use std::sync::atomic::{AtomicUsize, Ordering::Relaxed};

/// The protection of a mapping.
#[derive(Clone, Copy, PartialEq)]
pub enum Access {
    /// `PROT_READ`.
    ReadOnly,
    /// `PROT_READ | PROT_WRITE`.
    ReadWrite,
}

/// A range of pages from `mmap`, at least one long. Dropping it unmaps them.
pub struct Mapping {
    start: *mut u8,
    len: usize,
    access: Access,
    /// For an event's mapping, the [`epoch`] of the process that made it. A forked child does not inherit such
    /// a mapping, and must not unmap whatever it has at that address.
    made_in: Option<u32>,
}

// SAFETY: the pages belong to the process, so any thread may use them and unmap them.
unsafe impl Send for Mapping {}
// SAFETY: the fields never change, and no method of `&Mapping` touches the pages. Whoever follows the pointer
// from `range` answers for that access. All of those are atomic but for `Ring::run`, which has its own argument.
unsafe impl Sync for Mapping {}

impl Mapping {
    /// Maps part of an event.
    pub(crate) fn of_event(fd: RawFd, offset: usize, len: usize, access: Access) -> SysResult<Self> {
        let start = mmap(len, access, libc::MAP_SHARED, fd, offset)?;
        Ok(Self { start, len, access, made_in: Some(epoch()) })
    }

    /// Maps zeroed, writable memory.
    pub(crate) fn anonymous(len: usize) -> SysResult<Self> {
        let access = Access::ReadWrite;
        let start = mmap(len, access, libc::MAP_PRIVATE | libc::MAP_ANONYMOUS, -1, 0)?;
        Ok(Self { start, len, access, made_in: None })
    }

    /// Maps one page that a forked child sees as zeros. `None` if that fails, as it does before Linux 4.14.
    pub(crate) fn wiped_on_fork() -> Option<Self> {
        const MADV_WIPEONFORK: i32 = 18;
        let page = Self::anonymous(page_bytes()).ok()?;
        // SAFETY: the range is exactly this mapping.
        let result = unsafe { libc::madvise(page.start.cast(), page.len, MADV_WIPEONFORK) };
        if result == 0 { Some(page) } else { None }
    }

    /// A pointer to the `len` bytes at `offset`. Panics unless they lie inside the mapping.
    #[inline]
    pub(crate) fn range(&self, offset: usize, len: usize) -> *mut u8 {
        assert!(offset <= self.len && len <= self.len - offset);
        self.start.wrapping_add(offset)
    }
}

impl Drop for Mapping {
    fn drop(&mut self) {
        if self.made_in.is_none_or(|made_in| made_in == epoch()) {
            // SAFETY: the range is exactly this mapping, and nothing borrows from it any more.
            unsafe { libc::munmap(self.start.cast(), self.len) };
        }
    }
}

/// Makes a mapping at an address that the kernel chooses.
fn mmap(len: usize, access: Access, flags: i32, fd: RawFd, offset: usize) -> SysResult<*mut u8> {
    let protection = match access {
        Access::ReadOnly => libc::PROT_READ,
        Access::ReadWrite => libc::PROT_READ | libc::PROT_WRITE,
    };
    // SAFETY: neither caller passes MAP_FIXED, so the new mapping replaces no other.
    let start =
        unsafe { libc::mmap(std::ptr::null_mut(), len, protection, flags, fd, offset as libc::off_t) };
    if start == libc::MAP_FAILED { Err(errno()) } else { Ok(start.cast()) }
}

/// A mapping that is only loaded from, and that the kernel may be writing to meanwhile.
///
/// Every load is relaxed and no wider than a pointer, since Rust defines no other atomic access to read-only
/// memory. For acquire order, a load is followed by a fence.
#[derive(Clone)]
pub(crate) struct ReadOnlyMapping {
    mapping: Arc<Mapping>,
}

impl ReadOnlyMapping {
    /// Any mapping will do, even a writable one.
    pub fn new(mapping: Arc<Mapping>) -> Self {
        Self { mapping }
    }

    /// The length in bytes.
    pub fn len(&self) -> usize {
        self.mapping.len
    }

    /// The first page.
    #[inline(always)]
    pub fn control(&self) -> ReadOnlyPage<'_> {
        // SAFETY: the mapping starts with a readable page, and outlives the borrow.
        unsafe { ReadOnlyPage::new(self.mapping.start) }
    }

    /// Fills `into` from the ring that runs from `ring_start` to the mapping's end, whose size is a power of
    /// two. The copy starts at `position` modulo that size, and wraps around.
    pub fn copy_from_ring(&self, ring_start: usize, position: u64, into: &mut [u8]) {
        let ring_bytes = self.len() - ring_start;
        let offset = position as usize & (ring_bytes - 1);
        let (before_wrap, after_wrap) = into.split_at_mut(into.len().min(ring_bytes - offset));
        self.copy(ring_start + offset, before_wrap);
        self.copy(ring_start, after_wrap);
    }

    /// Fills `into` with the bytes from `offset` on, by loading each aligned word that they overlap.
    fn copy(&self, offset: usize, mut into: &mut [u8]) {
        const WORD_BYTES: usize = size_of::<usize>();
        if into.is_empty() {
            return;
        }
        let skipped = offset % WORD_BYTES;
        let count = (skipped + into.len()).div_ceil(WORD_BYTES);
        let start = self.mapping.range(offset - skipped, count * WORD_BYTES);
        // SAFETY: the words are aligned, and `range` has checked that they are mapped. They only get relaxed
        // loads, which are defined on read-only memory and do not race with the kernel's writes.
        let mut words: &[AtomicUsize] = unsafe { std::slice::from_raw_parts(start.cast(), count) };
        let load = |word: &AtomicUsize| word.load(Relaxed).to_ne_bytes();

        if skipped != 0 {
            let (first, rest) = into.split_at_mut(into.len().min(WORD_BYTES - skipped));
            first.copy_from_slice(&load(&words[0])[skipped..skipped + first.len()]);
            into = rest;
            words = &words[1..];
        }
        let (whole_words, last) = into.as_chunks_mut::<WORD_BYTES>();
        for (bytes, word) in whole_words.iter_mut().zip(words) {
            *bytes = load(word);
        }
        if !last.is_empty() {
            last.copy_from_slice(&load(&words[whole_words.len()])[..last.len()]);
        }
    }
}

/// A mapping whose first page may also be stored to.
#[derive(Clone)]
pub(crate) struct WritableMapping {
    mapping: Arc<Mapping>,
}

impl WritableMapping {
    /// Panics if the mapping is read-only.
    pub fn new(mapping: Arc<Mapping>) -> Self {
        assert!(mapping.access == Access::ReadWrite);
        Self { mapping }
    }

    /// The length in bytes.
    pub fn len(&self) -> usize {
        self.mapping.len
    }

    /// Whether it is ordinary memory, and not an event's.
    pub fn is_anonymous(&self) -> bool {
        self.mapping.made_in.is_none()
    }

    /// As [`Mapping::range`].
    pub fn range(&self, offset: usize, len: usize) -> *mut u8 {
        self.mapping.range(offset, len)
    }

    /// The first page.
    #[inline]
    pub fn control(&self) -> WritablePage<'_> {
        // SAFETY: the mapping starts with a page that `new` has checked is writable, and outlives the borrow.
        unsafe { WritablePage::new(self.mapping.start) }
    }
}

#[test]
fn a_copy_may_start_and_end_anywhere_and_wraps() {
    let len = page_bytes();
    let byte_at = |offset: usize| (offset % len % 251) as u8;
    let mapping = Mapping::anonymous(len).unwrap();
    for offset in 0..len {
        // SAFETY: the byte is mapped and writable, and nothing else uses it yet.
        unsafe { mapping.range(offset, 1).write(byte_at(offset)) };
    }
    let mapping = ReadOnlyMapping::new(Arc::new(mapping));
    for position in len - 30..len + 10 {
        for count in 0..40 {
            let mut copied = vec![0; count];
            mapping.copy_from_ring(0, position as u64, &mut copied);
            assert_eq!(copied, (position..position + count).map(byte_at).collect::<Vec<_>>());
        }
    }
}
