//! Fault injection: the real kernel, with one system call that fails.

use crate::errno::SysResult;
use crate::kernel::{Helper, Ioctl, Kernel, PidCpu};
use crate::linux::Linux;
use crate::mapping::{Access, Mapping};
use parking_lot::Mutex;
use perfev_core::error::Errno;
use perfev_core::uapi::Attr;
use std::os::fd::{OwnedFd, RawFd};
use std::sync::{Arc, Weak};

/// The ways in which `perf_event_open` can fail.
const OPEN_ERRNOS: [Errno; 17] = [
    libc::EMFILE,
    libc::ENFILE,
    libc::ENOMEM,
    libc::EACCES,
    libc::EPERM,
    libc::EINVAL,
    libc::ENOENT,
    libc::ENODEV,
    libc::ESRCH,
    libc::E2BIG,
    libc::EOPNOTSUPP,
    libc::EBUSY,
    libc::ENOSPC,
    libc::EOVERFLOW,
    libc::EBADF,
    libc::EFAULT,
    libc::ENOSYS,
];

/// The real kernel, except that one call fails. It also tracks descriptors and mappings, to show leaks.
#[derive(Default)]
pub struct Faulty(pub Mutex<Faults>);

/// The fault to inject, and what has happened so far.
#[derive(Default)]
pub struct Faults {
    /// The index of the call that fails, and an index into the errnos that such a call can give.
    /// Nothing fails if the call has too few errnos.
    pub plan: (usize, usize),
    /// How many calls have been made, not counting `close`.
    pub calls: usize,
    /// The errno of the fault, once it has been injected.
    pub injected: Option<Errno>,
    /// The descriptors opened, less those closed.
    pub open_fds: isize,
    /// Every mapping that has been made.
    pub mappings: Vec<Weak<Mapping>>,
}

impl Faulty {
    fn faults(&self) -> parking_lot::MutexGuard<'_, Faults> {
        let Self(faults) = self;
        faults.lock()
    }

    /// Counts a call that can give `errnos`, and fails if it is the planned one.
    fn inject(&self, errnos: &[Errno]) -> SysResult<()> {
        let mut faults = self.faults();
        let (failing_call, errno_index) = faults.plan;
        let this_call = faults.calls;
        faults.calls += 1;
        if this_call == failing_call
            && let Some(&errno) = errnos.get(errno_index)
        {
            faults.injected = Some(errno);
            return Err(errno);
        }
        Ok(())
    }
}

impl Kernel for Faulty {
    fn open(&self, attr: &Attr, pid_cpu: PidCpu, leader: Option<RawFd>) -> SysResult<OwnedFd> {
        self.inject(&OPEN_ERRNOS)?;
        let fd = Linux.open(attr, pid_cpu, leader)?;
        self.faults().open_fds += 1;
        Ok(fd)
    }

    fn create(&self, helper: Helper) -> SysResult<OwnedFd> {
        self.inject(&[libc::EMFILE, libc::ENFILE, libc::ENOMEM, libc::ENODEV])?;
        let fd = Linux.create(helper)?;
        self.faults().open_fds += 1;
        Ok(fd)
    }

    unsafe fn close(&self, fd: RawFd) {
        self.faults().open_fds -= 1;
        // SAFETY: the caller owns the descriptor, and gives it up.
        unsafe { Linux.close(fd) };
    }

    fn read(&self, fd: RawFd, into: &mut [u8], offset: Option<u64>) -> SysResult<usize> {
        self.inject(&[libc::EIO, libc::ENOMEM, libc::EACCES, libc::ECHILD])?;
        Linux.read(fd, into, offset)
    }

    fn write(&self, fd: RawFd, bytes: &[u8], offset: Option<u64>) -> SysResult<usize> {
        self.inject(&[libc::ENOSPC, libc::EIO, libc::EDQUOT, libc::EPIPE])?;
        Linux.write(fd, bytes, offset)
    }

    fn ioctl(&self, fd: RawFd, request: Ioctl<'_>) -> SysResult<u64> {
        self.inject(&[libc::EINVAL, libc::EACCES, libc::ENODEV])?;
        Linux.ioctl(fd, request)
    }

    fn map(&self, fd: RawFd, offset: usize, len: usize, access: Access) -> SysResult<Arc<Mapping>> {
        self.inject(&[libc::EPERM, libc::ENOMEM, libc::EINVAL])?;
        let mapping = Linux.map(fd, offset, len, access)?;
        self.faults().mappings.push(Arc::downgrade(&mapping));
        Ok(mapping)
    }

    fn watch(&self, epoll: RawFd, fd: RawFd, events: i32, token: u64) -> SysResult<()> {
        self.inject(&[libc::ENOMEM, libc::ENOSPC])?;
        Linux.watch(epoll, fd, events, token)
    }
}
