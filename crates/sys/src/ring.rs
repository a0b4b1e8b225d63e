//! A ring that the kernel writes forwards, and never past `data_tail`.

use crate::errno::SysResult;
use crate::fd::Fd;
use crate::mapping::{Access, Mapping, WritableMapping};
use crate::prefetch::prefetch;
use crate::process::page_bytes;
use crate::time_conversion::TimeConversion;
use perfev_core::uapi::page;
use std::sync::Arc;
use std::sync::atomic::Ordering::{Acquire, Relaxed, Release};

/// Records are whole 64-bit words.
pub(crate) const WORD_BYTES: usize = size_of::<u64>();

/// The only reader of an event's ring, and so the only writer of its `data_tail`.
///
/// It lends out the words between the tail and the head, and no others. A position counts words and wraps at
/// 2^32. Rings are far smaller than that, so the wrapping difference of two positions is their distance.
pub struct Ring {
    mapping: WritableMapping,
    /// The first word after the control page.
    data: *const u64,
    /// The length in words, less one.
    mask: usize,
    /// Our copy of `data_tail`, which counts bytes.
    tail: u64,
    /// The words from the tail to the head, as of the last [`Ring::refresh`].
    readable_words: u32,
}

// SAFETY: `data` points into `mapping`, which is `Send` and moves with it.
unsafe impl Send for Ring {}

impl Ring {
    /// Maps an event's ring. `bytes` is its size: a power of two of pages.
    ///
    /// Fails with EBUSY if the ring is mapped already, or if the event writes to another's. Fails with EINVAL
    /// under `write_backward`, where the words between the tail and the head are the ones being written.
    pub fn map(fd: &Fd, bytes: usize) -> SysResult<Self> {
        if fd.writes_backward() {
            return Err(libc::EINVAL);
        }
        Ok(Self::on(fd.map_ring(page_bytes() + bytes, Access::ReadWrite)?, bytes))
    }

    fn on(mapping: Arc<Mapping>, bytes: usize) -> Self {
        let mapping = WritableMapping::new(mapping);
        assert!(bytes.is_power_of_two() && bytes >= WORD_BYTES);
        Self {
            data: mapping.range(page_bytes(), bytes).cast(),
            mask: bytes / WORD_BYTES - 1,
            tail: mapping.control().u64_at(page::DATA_TAIL).load(Relaxed),
            readable_words: 0,
            mapping,
        }
    }

    /// A ring in ordinary memory, which [`Ring::push`] writes to.
    pub fn anonymous(bytes: usize) -> SysResult<Self> {
        Ok(Self::on(Arc::new(Mapping::anonymous(page_bytes() + bytes)?), bytes))
    }

    /// Writes to an anonymous ring, as the kernel does to an event's. Panics if the words do not fit.
    pub fn push(&mut self, words: &[u64]) {
        assert!(self.mapping.is_anonymous() && words.len() <= self.words() - self.filled());
        let data_head = self.mapping.control().u64_at(page::DATA_HEAD);
        let head = data_head.load(Relaxed);
        let index = (head / WORD_BYTES as u64) as usize & self.mask;
        let (before_wrap, after_wrap) = words.split_at(words.len().min(self.words() - index));
        // SAFETY: both parts lie inside the mapping, which is writable. No kernel shares it, and `&mut self` rules
        // out a borrow from `run`.
        unsafe {
            let data = self.data.cast_mut();
            data.add(index).copy_from_nonoverlapping(before_wrap.as_ptr(), before_wrap.len());
            data.copy_from_nonoverlapping(after_wrap.as_ptr(), after_wrap.len());
        }
        data_head.store(head.wrapping_add(size_of_val(words) as u64), Release);
    }

    /// Skips what another process has read since we last did, as a worker that adopted the ring may have.
    #[inline]
    pub fn follow_tail(&mut self) {
        let shared = self.mapping.control().u64_at(page::DATA_TAIL).load(Relaxed);
        if shared != self.tail {
            self.tail = shared;
            self.readable_words = 0;
        }
    }

    /// The mapping, for the AUX area's fields in its control page. The caller must leave `data_tail` alone.
    pub(crate) fn mapping(&self) -> &WritableMapping {
        &self.mapping
    }

    /// How a trace's timestamps relate to the records' times, if the control page tells.
    pub fn time_conversion(&self) -> Option<TimeConversion> {
        TimeConversion::for_traces(self.mapping.control().read_only())
    }

    /// The ring's size in words.
    #[inline]
    pub fn words(&self) -> usize {
        self.mask + 1
    }

    /// The position of the oldest word that has not been released.
    #[inline]
    pub fn tail(&self) -> u32 {
        (self.tail / WORD_BYTES as u64) as u32
    }

    /// The position after the newest word, as of the last [`Ring::refresh`].
    #[inline]
    pub fn head(&self) -> u32 {
        self.tail().wrapping_add(self.readable_words)
    }

    /// How many words the kernel has written and we have not released, as of now.
    #[inline]
    pub fn filled(&self) -> usize {
        let head = self.mapping.control().u64_at(page::DATA_HEAD).load(Acquire);
        // A 32-bit kernel's head wraps at 2^32.
        let bytes = head.wrapping_sub(self.tail) as u32;
        (bytes as usize / WORD_BYTES).min(self.words())
    }

    /// Makes what the kernel has written since the last call readable.
    #[inline]
    pub fn refresh(&mut self) {
        self.readable_words = self.filled() as u32;
    }

    /// The readable words from `position` on, up to where the ring wraps. Empty if there are none.
    #[inline]
    pub fn run(&self, position: u32) -> &[u64] {
        let left = self.readable_words.saturating_sub(position.wrapping_sub(self.tail())) as usize;
        let index = position as usize & self.mask;
        // SAFETY: the words lie inside the mapping, between the tail and a head that was loaded with acquire
        // order. The kernel leaves them alone until `data_tail` passes them. `Fd::map_ring` allows no second
        // mapping of the ring, short of a `SoleReader`'s promise, so only `release` moves the tail, and this borrow rules that out.
        unsafe { std::slice::from_raw_parts(self.data.add(index), left.min(self.words() - index)) }
    }

    /// Appends `words` words from `position` on, wrapping around. It appends fewer if fewer are readable.
    pub fn copy(&self, position: u32, words: usize, out: &mut Vec<u64>) {
        let first = self.run(position);
        let first = &first[..first.len().min(words)];
        let second = self.run(position.wrapping_add(first.len() as u32));
        out.extend_from_slice(first);
        out.extend_from_slice(&second[..second.len().min(words - first.len())]);
    }

    /// Gives the words before `position` back to the kernel. A position outside the readable words is ignored.
    #[inline]
    pub fn release(&mut self, position: u32) {
        let words = position.wrapping_sub(self.tail());
        if words != 0 && words <= self.readable_words {
            self.readable_words -= words;
            self.tail = self.tail.wrapping_add(u64::from(words) * WORD_BYTES as u64);
            self.mapping.control().u64_at(page::DATA_TAIL).store(self.tail, Release);
        }
    }

    /// Prefetches the words at `position`, which need not be readable yet.
    #[inline]
    pub fn prefetch(&self, position: u32) {
        prefetch(self.data.wrapping_add(position as usize & self.mask));
    }
}

#[cfg(all(test, feature = "fake"))]
mod tests {
    use super::*;
    use crate::fake::Fake;
    use crate::{Descriptors, Ioctl, PidCpu};
    use perfev_core::uapi::Attr;

    #[test]
    fn a_ring_has_one_reader_at_a_time() {
        let descriptors = Descriptors::new(Fake::unchecked());
        let open = || descriptors.open(&Attr::dummy(), PidCpu::THIS_THREAD, None).unwrap();
        let event = open();
        let ring = Ring::map(&event, page_bytes()).unwrap();
        let duplicate = descriptors.duplicate(event.raw()).unwrap();
        let redirected = open();
        redirected.ioctl(Ioctl::SetOutput(event.raw())).unwrap();
        for fd in [&event, &duplicate, &redirected] {
            assert_eq!(Ring::map(fd, page_bytes()).err(), Some(libc::EBUSY));
        }
        drop(ring);
        assert!(Ring::map(&event, page_bytes()).is_ok());
    }
}
