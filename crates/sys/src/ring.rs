//! The head and tail of a ring. The words between them are ours to read, and no others are lent out.

use super::{Fd, Mapping, SysResult, TimeConversion, prefetch, process};
use perfev_core::uapi::page;
use std::sync::Arc;
use std::sync::atomic::Ordering::{Acquire, Relaxed, Release};
use std::sync::atomic::fence;

/// A position counts words, and wraps. Rings are small enough for differences to stay right.
pub struct Ring {
    map: Arc<Mapping>,
    data: *const u64,
    /// The length in words, less one.
    mask: usize,
    /// In bytes, as the kernel counts it.
    tail: u64,
    readable_words: u32,
}

// SAFETY: `data` points into `map`, which is itself `Send`.
unsafe impl Send for Ring {}

impl Ring {
    /// Maps an event's ring, with `bytes` of data: a power of two of pages.
    pub fn map(fd: &Fd, bytes: usize) -> SysResult<Self> {
        fd.map(0, process::page_bytes() + bytes, true).map(Self::new)
    }

    /// How a trace's timestamps relate to the records' times, if the control page tells.
    pub fn time_conversion(&self) -> Option<TimeConversion> {
        self.map.time_conversion()
    }

    fn new(map: Arc<Mapping>) -> Self {
        let bytes = map.len() - process::page_bytes();
        assert!(bytes.is_power_of_two());
        let (data, tail) = (
            map.range(process::page_bytes(), bytes).cast(),
            map.control().u64_at(page::DATA_TAIL).load(Relaxed),
        );
        Self { data, mask: bytes / 8 - 1, tail, readable_words: 0, map }
    }

    #[inline(always)]
    pub fn words(&self) -> usize {
        self.mask + 1
    }

    #[inline(always)]
    pub fn tail(&self) -> u32 {
        (self.tail / 8) as u32
    }

    /// The head as of the last [`Ring::refresh`].
    #[inline(always)]
    pub fn head(&self) -> u32 {
        self.tail().wrapping_add(self.readable_words)
    }

    /// The words that the kernel has written and we have not released, as of now.
    #[inline]
    pub fn filled(&self) -> usize {
        // A 32-bit kernel's head wraps at 2^32.
        let bytes = self.map.control().u64_at(page::DATA_HEAD).load(Acquire).wrapping_sub(self.tail) as u32;
        (bytes as usize / 8).min(self.words())
    }

    /// Makes what the kernel has written since the last call readable.
    pub fn refresh(&mut self) {
        self.readable_words = self.filled() as u32;
    }

    /// The readable words from `position` on, up to the ring's end; empty if there are none.
    #[inline(always)]
    pub fn run(&self, position: u32) -> &[u64] {
        let left = self.readable_words.saturating_sub(position.wrapping_sub(self.tail())) as usize;
        let index = position as usize & self.mask;
        // SAFETY: the words lie inside the mapping, and between the tail and a head that was loaded with
        // acquire order. The kernel leaves them alone until `release`, which this borrow rules out.
        unsafe { std::slice::from_raw_parts(self.data.add(index), left.min(self.words() - index)) }
    }

    /// Appends `words` from `position` on, across the ring's end; fewer if fewer are readable.
    pub fn copy(&self, position: u32, words: usize, out: &mut Vec<u64>) {
        let first = self.run(position);
        let first = &first[..first.len().min(words)];
        let second = self.run(position.wrapping_add(first.len() as u32));
        out.extend_from_slice(first);
        out.extend_from_slice(&second[..second.len().min(words - first.len())]);
    }

    /// Gives the words before `position` back to the kernel.
    #[inline]
    pub fn release(&mut self, position: u32) {
        let words = position.wrapping_sub(self.tail());
        if words != 0 && words <= self.readable_words {
            self.readable_words -= words;
            self.tail = self.tail.wrapping_add(u64::from(words) * 8);
            self.map.control().u64_at(page::DATA_TAIL).store(self.tail, Release);
        }
    }

    /// Starts to load the words at `position`, which need not be readable yet.
    #[inline(always)]
    pub fn prefetch(&self, position: u32) {
        prefetch(self.data.wrapping_add(position as usize & self.mask));
    }
}

/// Copies out of memory that the kernel may be writing to, from `from` on and around the end.
fn copy_around(map: &Mapping, start: usize, from: u64, into: &mut [u8]) {
    let size = map.len() - start;
    let at = from as usize & (size - 1);
    let (first, second) = into.split_at_mut(into.len().min(size - at));
    for (offset, piece) in [(start + at, first), (start, second)] {
        // SAFETY: `range` has checked the source, and no reference to it is made.
        unsafe {
            std::ptr::copy_nonoverlapping(map.range(offset, piece.len()), piece.as_mut_ptr(), piece.len())
        };
    }
}

/// For a ring that the kernel writes backwards and overwrites: appends what was written since the head was
/// at `*seen`, newest first. The last record may be cut. `pause` stops and resumes the kernel's output.
fn snapshot(
    map: &Mapping,
    seen: &mut u64,
    out: &mut Vec<u64>,
    pause: impl Fn(bool) -> SysResult<u64>,
) -> SysResult<()> {
    use zerocopy::IntoBytes;
    let (head, size) = (map.control().u64_at(page::DATA_HEAD), map.len() - process::page_bytes());
    if head.load(Acquire) == *seen {
        return Ok(());
    }
    pause(true)?;
    let newest = head.load(Acquire);
    let written = seen.wrapping_sub(newest) as usize;
    let start = out.len();
    out.resize(start + written.min(size) / 8, 0);
    copy_around(map, process::page_bytes(), newest, out[start..].as_mut_bytes());
    // A pause does not wait for a writer, which overwrites the oldest words.
    fence(Acquire);
    let overrun = newest.wrapping_sub(head.load(Relaxed)) as usize;
    out.truncate(start + size.saturating_sub(overrun) / 8);
    *seen = newest;
    pause(false).map(drop)
}

/// A ring that the kernel writes backwards and overwrites.
pub struct OverwriteRing {
    map: Arc<Mapping>,
    /// Where the head was at the last snapshot.
    seen: u64,
}

impl OverwriteRing {
    /// As [`Ring::map`]. The mapping is read-only, which is what makes the kernel overwrite.
    pub fn map(fd: &Fd, bytes: usize) -> SysResult<Self> {
        Ok(Self { map: fd.map(0, process::page_bytes() + bytes, false)?, seen: 0 })
    }

    /// As [`Ring::time_conversion`].
    pub fn time_conversion(&self) -> Option<TimeConversion> {
        self.map.time_conversion()
    }

    /// The most words that a snapshot appends.
    pub fn words(&self) -> usize {
        (self.map.len() - process::page_bytes()) / 8
    }

    /// Appends what was written since the last snapshot, newest first. `fd` is the event that it was mapped from.
    pub fn snapshot(&mut self, fd: &Fd, out: &mut Vec<u64>) -> SysResult<()> {
        snapshot(&self.map, &mut self.seen, out, |paused| fd.ioctl(super::Ioctl::Pause(paused)))
    }
}

/// The second area of a ring, which a PMU fills with its trace.
pub struct AuxArea {
    control: Arc<Mapping>,
    data: Arc<Mapping>,
}

impl AuxArea {
    pub fn map(fd: &Fd, ring: &Ring, bytes: usize) -> SysResult<Self> {
        let control = &ring.map;
        control.control().u64_at(page::AUX_OFFSET).store(control.len() as u64, Relaxed);
        control.control().u64_at(page::AUX_SIZE).store(bytes as u64, Relaxed);
        Ok(Self { data: fd.map(control.len(), bytes, true)?, control: Arc::clone(control) })
    }

    pub fn len(&self) -> usize {
        self.data.len()
    }

    /// Copies the data that an AUX record announced, and gives it and all before it back.
    pub fn take(&mut self, offset: u64, into: &mut [u8]) {
        self.control.control().u64_at(page::AUX_HEAD).load(Acquire);
        copy_around(&self.data, 0, offset, into);
        self.control.control().u64_at(page::AUX_TAIL).store(offset.wrapping_add(into.len() as u64), Release);
    }
}
