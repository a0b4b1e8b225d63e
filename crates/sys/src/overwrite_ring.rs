//! A ring that the kernel writes backwards and overwrites.

use crate::errno::SysResult;
use crate::fd::Fd;
use crate::kernel::Ioctl;
use crate::mapping::{Access, ReadOnlyMapping};
use crate::process::page_bytes;
use crate::ring::WORD_BYTES;
use crate::time_conversion::TimeConversion;
use perfev_core::uapi::page;
use std::sync::atomic::{Ordering::Acquire, fence};
use zerocopy::IntoBytes;

/// The ring of a `write_backward` event. It has no tail, so its records are copied out rather than lent.
pub struct OverwriteRing {
    mapping: ReadOnlyMapping,
    /// `data_head` at the last snapshot. It counts down. A 32-bit build only relies on its low half.
    last_head: u64,
}

impl OverwriteRing {
    /// Maps an event's ring. `bytes` is a power-of-two number of pages, without the control page. The mapping is
    /// read-only, which is what makes the kernel overwrite.
    pub fn map(fd: &Fd, bytes: usize) -> SysResult<Self> {
        let mapping = ReadOnlyMapping::new(fd.map_ring(page_bytes() + bytes, Access::ReadOnly)?);
        Ok(Self { mapping, last_head: 0 })
    }

    /// As [`crate::Ring::time_conversion`].
    pub fn time_conversion(&self) -> Option<TimeConversion> {
        TimeConversion::for_traces(self.mapping.control())
    }

    /// The ring's size in words, which is the most that a snapshot appends.
    pub fn words(&self) -> usize {
        self.bytes() / WORD_BYTES
    }

    fn bytes(&self) -> usize {
        self.mapping.len() - page_bytes()
    }

    /// Appends what was written since the last snapshot, newest first. The last record may be cut short.
    /// `fd` is the event that the ring was mapped from. Output is paused during the copy.
    pub fn snapshot(&mut self, fd: &Fd, out: &mut Vec<u64>) -> SysResult<()> {
        let control = self.mapping.control();
        if control.acquire_u64(page::DATA_HEAD) == self.last_head {
            return Ok(());
        }
        fd.ioctl(Ioctl::Pause(true))?;
        let head = control.acquire_u64(page::DATA_HEAD);
        let written = self.last_head.wrapping_sub(head) as usize;
        let start = out.len();
        out.resize(start + written.min(self.bytes()) / WORD_BYTES, 0);
        self.mapping.copy_from_ring(page_bytes(), head, out[start..].as_mut_bytes());

        // Pausing does not wait for a write in progress, which overwrites the oldest words. Drop those.
        fence(Acquire);
        let overwritten = head.wrapping_sub(control.load_u64(page::DATA_HEAD)) as usize;
        out.truncate(start + self.bytes().saturating_sub(overwritten) / WORD_BYTES);
        self.last_head = head;
        fd.ioctl(Ioctl::Pause(false))?;
        Ok(())
    }
}
