//! The system calls that tests replace or make fail, as a trait.

use crate::errno::SysResult;
use crate::mapping::{Access, Mapping};
use perfev_core::uapi::{Attr, OPEN_FD_CLOEXEC, OPEN_PID_CGROUP};
use std::ffi::CStr;
use std::mem::MaybeUninit;
use std::os::fd::{OwnedFd, RawFd};
use std::sync::Arc;
use zerocopy::IntoBytes;

/// Where an event counts: the `pid` and `cpu` arguments of `perf_event_open`.
#[derive(Clone, Copy, Debug, PartialEq)]
pub struct PidCpu {
    /// The thread: 0 for the calling one, and -1 for all.
    pub tid: i32,
    /// The CPU, or -1 for all.
    pub cpu: i32,
    /// A cgroup's open directory, which takes the place of `tid`.
    pub cgroup: Option<RawFd>,
}

impl PidCpu {
    /// The calling thread, on any CPU.
    pub const THIS_THREAD: Self = Self { tid: 0, cpu: -1, cgroup: None };

    /// Every thread, on one CPU.
    pub fn cpu_wide(cpu: i32) -> Self {
        Self { tid: -1, cpu, cgroup: None }
    }

    /// The `pid` argument.
    pub(crate) fn pid_argument(self) -> i32 {
        self.cgroup.unwrap_or(self.tid)
    }

    /// The `flags` argument.
    pub(crate) fn open_flags(self) -> u32 {
        OPEN_FD_CLOEXEC | if self.cgroup.is_some() { OPEN_PID_CGROUP } else { 0 }
    }
}

/// A `PERF_EVENT_IOC_*` request with its argument.
#[derive(Clone, Copy, Debug)]
pub enum Ioctl<'a> {
    /// Starts the event.
    Enable,
    /// Stops the event.
    Disable,
    /// Starts the event, and lets it overflow this many more times.
    Refresh(i32),
    /// Sets the period, or the frequency of an event that has one.
    Period(u64),
    /// Asks for the id that the event's records carry.
    Id,
    /// Sends the event's records to the ring of this other event.
    SetOutput(RawFd),
    /// Sets a tracepoint filter or an address filter.
    SetFilter(&'a CStr),
    /// Attaches this BPF program.
    SetBpf(RawFd),
    /// Pauses output to the ring, or with `false` resumes it.
    Pause(bool),
}

/// A kind of descriptor to create that is not an event.
#[derive(Clone, Copy, Debug)]
pub enum Helper {
    /// An epoll set.
    Epoll,
    /// A non-blocking eventfd.
    EventFd,
    /// A non-blocking timerfd on `CLOCK_MONOTONIC`.
    TimerFd,
    /// A pidfd, which is readable once its process has exited.
    PidFd {
        /// The process or thread.
        pid: i32,
        /// Whether to watch that one thread, rather than the process.
        thread: bool,
    },
    /// A duplicate of another descriptor.
    Duplicate {
        /// The descriptor to duplicate.
        of: RawFd,
        /// The duplicate gets the lowest free number from here up.
        at_least: RawFd,
    },
}

/// One method for each system call, so nothing here is called for each record. New descriptors are close-on-exec.
///
/// The crate does not export it, because `unsafe` code relies on what its implementations return.
pub trait Kernel: Send + Sync {
    /// `perf_event_open`.
    fn open(&self, attr: &Attr, pid_cpu: PidCpu, leader: Option<RawFd>) -> SysResult<OwnedFd>;

    /// Creates a descriptor that is not an event.
    fn create(&self, helper: Helper) -> SysResult<OwnedFd>;

    /// Closes a descriptor.
    ///
    /// # Safety
    /// The caller must own `fd`, and not use it again.
    unsafe fn close(&self, fd: RawFd);

    /// Reads at `offset`, or from the current position.
    fn read(&self, fd: RawFd, into: &mut [u8], offset: Option<u64>) -> SysResult<usize>;

    /// Reads once, and returns the part of `buffer` that was filled. That is empty if the read fails.
    fn read_words<'a>(&self, fd: RawFd, buffer: &'a mut [MaybeUninit<u64>]) -> &'a [u64] {
        buffer.fill(MaybeUninit::new(0));
        // SAFETY: every word has just been initialized.
        let words: &mut [u64] =
            unsafe { std::slice::from_raw_parts_mut(buffer.as_mut_ptr().cast(), buffer.len()) };
        let filled = self.read(fd, words.as_mut_bytes(), None).unwrap_or(0);
        &words[..filled / size_of::<u64>()]
    }

    /// Writes at `offset`, or at the current position. It raises neither SIGPIPE nor SIGXFSZ.
    fn write(&self, fd: RawFd, bytes: &[u8], offset: Option<u64>) -> SysResult<usize>;

    /// Returns the id for [`Ioctl::Id`], and otherwise 0.
    fn ioctl(&self, fd: RawFd, request: Ioctl<'_>) -> SysResult<u64>;

    /// Makes a new mapping of an event. It is in an `Arc` so that a test's kernel can keep a weak reference.
    fn map(&self, fd: RawFd, offset: usize, len: usize, access: Access) -> SysResult<Arc<Mapping>>;

    /// Adds `fd` to an epoll set.
    fn watch(&self, epoll: RawFd, fd: RawFd, events: i32, token: u64) -> SysResult<()>;
}
