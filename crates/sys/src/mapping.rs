//! Memory that is shared with the kernel.

use super::{SysResult, epoch, errno, process};
use perfev_core::uapi::page;
use std::marker::PhantomData;
use std::os::fd::RawFd;
use std::sync::atomic::{AtomicU32, AtomicU64, Ordering::Relaxed};

pub struct Mapping {
    start: *mut u8,
    len: usize,
    /// A forked child does not inherit an event's mapping, and may have other memory at its address.
    made_in: Option<u32>,
}

// SAFETY: the memory belongs to no thread, and shared references reach it through atomics only.
unsafe impl Send for Mapping {}
// SAFETY: as above.
unsafe impl Sync for Mapping {}

/// From ticks of the CPU's counter to the kernel's perf clock.
#[derive(Clone, Copy, Debug, Default, PartialEq)]
pub struct TimeConversion {
    pub shift: u64,
    pub mult: u64,
    pub zero: u64,
    /// For a counter of under 64 bits: a recent value and the mask of its width. Otherwise both are 0.
    pub cycles: u64,
    pub mask: u64,
}

impl TimeConversion {
    pub fn nanoseconds(&self, ticks: u64) -> u64 {
        self.scale(if self.mask == 0 { ticks } else { self.widen(ticks) })
    }

    #[inline(always)]
    pub(super) fn widen(&self, ticks: u64) -> u64 {
        self.cycles.wrapping_add(ticks.wrapping_sub(self.cycles) & self.mask)
    }

    #[inline(always)]
    pub(super) fn scale(&self, ticks: u64) -> u64 {
        self.zero.wrapping_add(((u128::from(ticks) * u128::from(self.mult)) >> (self.shift & 63)) as u64)
    }
}

impl Mapping {
    /// Maps a descriptor, or fresh memory.
    pub(super) fn new(fd: Option<RawFd>, offset: usize, len: usize, writable: bool) -> SysResult<Self> {
        let prot = if writable { libc::PROT_READ | libc::PROT_WRITE } else { libc::PROT_READ };
        let flags = if fd.is_some() { libc::MAP_SHARED } else { libc::MAP_PRIVATE | libc::MAP_ANONYMOUS };
        // SAFETY: without MAP_FIXED, a new mapping disturbs no other.
        let start = unsafe {
            libc::mmap(std::ptr::null_mut(), len, prot, flags, fd.unwrap_or(-1), offset as libc::off_t)
        };
        if start == libc::MAP_FAILED {
            return Err(errno());
        }
        Ok(Self { start: start.cast(), len, made_in: fd.map(|_| epoch()) })
    }

    pub(super) fn wiped_on_fork() -> Option<Self> {
        const MADV_WIPEONFORK: i32 = 18;
        let page = Self::new(None, 0, process::page_bytes(), true).ok()?;
        // SAFETY: the range is exactly this mapping.
        (unsafe { libc::madvise(page.start.cast(), page.len, MADV_WIPEONFORK) } == 0).then_some(page)
    }

    pub fn len(&self) -> usize {
        self.len
    }

    /// A pointer to `len` bytes at `offset`, which must lie inside.
    #[inline(always)]
    pub(super) fn range(&self, offset: usize, len: usize) -> *mut u8 {
        assert!(offset <= self.len && len <= self.len - offset);
        self.start.wrapping_add(offset)
    }

    #[inline(always)]
    pub(super) fn control(&self) -> ControlPage<'_> {
        ControlPage(self.start, PhantomData)
    }

    /// How a trace's timestamps relate to the records' times, if this control page tells.
    pub fn time_conversion(&self) -> Option<TimeConversion> {
        let capabilities = self.control().u64_at(page::CAPABILITIES).load(Relaxed);
        (capabilities & page::CAP_USER_TIME_ZERO != 0)
            .then(|| self.control().conversion_with(page::TIME_ZERO, capabilities))
    }
}

/// A mapping's first page, in a form that stays in a register. Every mapping is at least that long.
#[derive(Clone, Copy)]
pub(super) struct ControlPage<'a>(*mut u8, PhantomData<&'a Mapping>);

impl<'a> ControlPage<'a> {
    #[inline(always)]
    fn field<T>(self, offset: usize) -> *mut T {
        const SMALLEST_PAGE: usize = 4096;
        assert!(offset.is_multiple_of(size_of::<T>()) && offset < SMALLEST_PAGE);
        self.0.wrapping_add(offset).cast()
    }

    #[inline(always)]
    pub fn u64_at(self, offset: usize) -> &'a AtomicU64 {
        // SAFETY: the pointer is aligned, and mapped for `'a`.
        unsafe { AtomicU64::from_ptr(self.field(offset)) }
    }

    #[inline(always)]
    pub fn u32_at(self, offset: usize) -> &'a AtomicU32 {
        // SAFETY: as in `u64_at`.
        unsafe { AtomicU32::from_ptr(self.field(offset)) }
    }

    /// Reads the conversion with `zero` taken from the field at that offset.
    #[inline(always)]
    pub fn conversion_with(self, zero: usize, capabilities: u64) -> TimeConversion {
        const { assert!(page::TIME_SHIFT == page::PMC_WIDTH + 2 && page::TIME_MULT == page::PMC_WIDTH + 4) };
        let packed = self.u64_at(page::PMC_WIDTH).load(Relaxed);
        let short = |field: usize| {
            if capabilities & page::CAP_USER_TIME_SHORT == 0 { 0 } else { self.u64_at(field).load(Relaxed) }
        };
        let (cycles, mask) = (short(page::TIME_CYCLES), short(page::TIME_MASK));
        TimeConversion {
            shift: packed >> 16 & 0xffff,
            mult: packed >> 32,
            zero: self.u64_at(zero).load(Relaxed),
            cycles,
            mask,
        }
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
