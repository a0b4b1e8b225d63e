//! The AUX area of a ring.

use crate::errno::SysResult;
use crate::fd::Fd;
use crate::mapping::{ReadOnlyMapping, WritableMapping};
use crate::ring::Ring;
use perfev_core::uapi::page;
use std::sync::atomic::Ordering::{Acquire, Relaxed, Release};

/// The second buffer of a ring, which a PMU fills with its trace. Its data is copied out, never lent.
pub struct AuxArea {
    /// The ring's mapping, whose control page has `aux_head` and `aux_tail`.
    ring: WritableMapping,
    data: ReadOnlyMapping,
}

impl AuxArea {
    /// Maps the AUX area of the event that `ring` was mapped from. `bytes` is a power of two of pages.
    pub fn map(fd: &Fd, ring: &Ring, bytes: usize) -> SysResult<Self> {
        let ring = ring.mapping().clone();
        let offset = ring.len();
        ring.control().u64_at(page::AUX_OFFSET).store(offset as u64, Relaxed);
        ring.control().u64_at(page::AUX_SIZE).store(bytes as u64, Relaxed);
        let data = ReadOnlyMapping::new(fd.map_aux(offset, bytes)?);
        Ok(Self { ring, data })
    }

    /// The area's size in bytes.
    #[expect(clippy::len_without_is_empty, reason = "an area is never empty")]
    pub fn len(&self) -> usize {
        self.data.len()
    }

    /// Copies the data that an AUX record announced at `offset`. Then gives it, and all before it, back to
    /// the kernel.
    pub fn take(&mut self, offset: u64, into: &mut [u8]) {
        let control = self.ring.control();
        // The value is not needed. The load orders the copy after the PMU's writes.
        control.u64_at(page::AUX_HEAD).load(Acquire);
        self.data.copy_from_ring(0, offset, into);
        control.u64_at(page::AUX_TAIL).store(offset.wrapping_add(into.len() as u64), Release);
    }
}
