//! The seam between the library and the kernel: one call for each system call, never one for each record.

use super::{Mapping, SysResult};
use perfev_core::uapi::Attr;
use std::ffi::CStr;
use std::mem::MaybeUninit;
use std::os::fd::RawFd;
use std::sync::Arc;

/// Where an event counts.
#[derive(Clone, Copy, Debug, PartialEq)]
pub struct PidCpu {
    /// -1 for every thread.
    pub tid: i32,
    /// -1 for every CPU.
    pub cpu: i32,
    pub cgroup: Option<RawFd>,
}

impl PidCpu {
    pub const THIS_THREAD: Self = Self { tid: 0, cpu: -1, cgroup: None };

    pub fn cpu_wide(cpu: i32) -> Self {
        Self { tid: -1, cpu, cgroup: None }
    }
}

#[derive(Clone, Copy, Debug)]
pub enum Ioctl<'a> {
    Enable,
    Disable,
    Id,
    SetOutput(RawFd),
    SetFilter(&'a CStr),
    SetBpf(RawFd),
    Pause(bool),
}

/// A descriptor that is not an event.
#[derive(Clone, Copy, Debug)]
pub enum Helper {
    Epoll,
    EventFd,
    TimerFd,
    /// Readable once the process, or with `thread` that one thread, has exited.
    PidFd {
        pid: i32,
        thread: bool,
    },
    /// A copy with the lowest free number from `at_least` up.
    Duplicate {
        of: RawFd,
        at_least: RawFd,
    },
}

pub trait Kernel: Send + Sync {
    fn open(&self, attr: &Attr, site: PidCpu, leader: Option<RawFd>) -> SysResult<RawFd>;
    fn create(&self, helper: Helper) -> SysResult<RawFd>;
    fn close(&self, fd: RawFd);
    /// Reads at `offset`, or from the current position.
    fn read(&self, fd: RawFd, into: &mut [u8], offset: Option<u64>) -> SysResult<usize>;
    /// The words that one read gives; none if it fails.
    fn read_words<'a>(&self, fd: RawFd, room: &'a mut [MaybeUninit<u64>]) -> &'a [u64] {
        room.fill(MaybeUninit::new(0));
        // SAFETY: every word has just been set.
        let words: &mut [u64] =
            unsafe { std::slice::from_raw_parts_mut(room.as_mut_ptr().cast(), room.len()) };
        let filled = self.read(fd, zerocopy::IntoBytes::as_mut_bytes(words), None).unwrap_or(0);
        &words[..filled / 8]
    }
    /// Writes, at `offset` or from the current position, and raises no signal.
    fn write(&self, fd: RawFd, bytes: &[u8], offset: Option<u64>) -> SysResult<usize>;
    /// Returns the id for [`Ioctl::Id`], and otherwise 0.
    fn ioctl(&self, fd: RawFd, request: Ioctl<'_>) -> SysResult<u64>;
    fn map(&self, fd: RawFd, offset: usize, len: usize, writable: bool) -> SysResult<Arc<Mapping>>;
    /// Adds `fd` to an epoll set.
    fn watch(&self, epoll: RawFd, fd: RawFd, token: u64) -> SysResult<()>;
}
