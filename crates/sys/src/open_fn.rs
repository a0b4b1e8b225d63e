//! A caller's stand-in for `perf_event_open`.

use crate::errno::{SysResult, check, errno_of};
use crate::kernel::PidCpu;
use perfev_core::uapi::Attr;
use std::os::fd::{AsRawFd, OwnedFd, RawFd};
use std::sync::Arc;
use std::{fmt, io};
use zerocopy::IntoBytes;

/// The arguments of one `perf_event_open`.
#[derive(Debug)]
#[non_exhaustive]
pub struct OpenRequest<'a> {
    /// The kernel's `struct perf_event_attr`, 8-byte aligned. A probe's points to its path, in this process.
    pub attr: &'a [u8],
    /// The thread, -1 for all, or a cgroup's descriptor.
    pub pid: i32,
    /// The CPU, or -1 for all.
    pub cpu: i32,
    /// The group's leader, or -1.
    pub leader_fd: RawFd,
    /// `PERF_FLAG_*`.
    pub flags: u64,
}

/// What an [`OpenFn`] calls.
type Open = dyn Fn(&OpenRequest<'_>) -> io::Result<OwnedFd> + Send + Sync;

/// Opens events in the library's place, as by asking a privileged helper. It also gets the trial opens that find
/// the cause of a failure, and may be called on a library thread.
#[derive(Clone)]
pub struct OpenFn(Arc<Open>);

impl OpenFn {
    /// # Safety
    /// Each descriptor that `open` returns must be a new perf event with the attr that was asked for, whose ring
    /// nobody else maps. Records are lent straight from that ring.
    pub unsafe fn new(
        open: impl Fn(&OpenRequest<'_>) -> io::Result<OwnedFd> + Send + Sync + 'static,
    ) -> Self {
        Self(Arc::new(open))
    }

    pub(crate) fn call(&self, attr: &Attr, target: PidCpu, leader: Option<RawFd>) -> SysResult<OwnedFd> {
        let attr = Attr { size: attr.size.min(size_of::<Attr>() as u32), ..*attr };
        let request = OpenRequest {
            attr: &attr.as_bytes()[..(attr.size as usize).max(Attr::MIN_BYTES)],
            pid: target.pid_argument(),
            cpu: target.cpu,
            leader_fd: leader.unwrap_or(-1),
            flags: target.open_flags().into(),
        };
        let event = (self.0)(&request).map_err(errno_of)?;
        // A descriptor that came over a socket may lack the flag.
        // SAFETY: the call takes no pointer.
        check(unsafe { libc::fcntl(event.as_raw_fd(), libc::F_SETFD, libc::FD_CLOEXEC) })?;
        Ok(event)
    }
}

impl fmt::Debug for OpenFn {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str("OpenFn")
    }
}
