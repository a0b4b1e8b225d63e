//! The real kernel.

use crate::direct;
use crate::errno::{SysResult, check, restart};
use crate::kernel::{Helper, Ioctl, Kernel, PidCpu};
use crate::mapping::{Access, Mapping};
use crate::signals::{BlockedSignals, SignalSet};
use perfev_core::uapi::{self, Attr, ioctl};
use std::mem::MaybeUninit;
use std::os::fd::{FromRawFd, OwnedFd, RawFd};
use std::sync::Arc;

// musl's offsets are always 64 bits wide.
#[cfg(any(target_env = "musl", target_env = "ohos"))]
use libc::{pread as pread64, pwrite as pwrite64};
#[cfg(not(any(target_env = "musl", target_env = "ohos")))]
use libc::{pread64, pwrite64};

/// The signals that a failed write raises. Their default action would kill the host program.
const WRITE_SIGNALS: [i32; 2] = [libc::SIGPIPE, libc::SIGXFSZ];

/// The [`Kernel`] that makes real system calls.
pub struct Linux;

impl Kernel for Linux {
    fn open(&self, attr: &Attr, pid_cpu: PidCpu, leader: Option<RawFd>) -> SysResult<OwnedFd> {
        // A copy, because the kernel writes its own size into an attr that it finds too large.
        let mut attr = *attr;
        attr.size = attr.size.min(size_of::<Attr>() as u32);
        let pid = pid_cpu.pid_argument();
        let group_fd = leader.unwrap_or(-1);
        let flags = libc::c_ulong::from(pid_cpu.open_flags());
        let fd = restart(|| {
            // SAFETY: `attr` is writable for `attr.size` bytes; the kernel checks any pointer inside it.
            let fd = unsafe {
                libc::syscall(uapi::SYS_PERF_EVENT_OPEN, &raw mut attr, pid, pid_cpu.cpu, group_fd, flags)
            };
            check(fd as RawFd)
        })?;
        // SAFETY: the descriptor is new, so nothing else owns it.
        Ok(unsafe { OwnedFd::from_raw_fd(fd) })
    }

    fn create(&self, helper: Helper) -> SysResult<OwnedFd> {
        const PIDFD_THREAD: i32 = libc::O_EXCL;
        // SAFETY: none of these calls takes a pointer.
        let fd = check(unsafe {
            match helper {
                Helper::Epoll => libc::epoll_create1(libc::EPOLL_CLOEXEC),
                Helper::EventFd => libc::eventfd(0, libc::EFD_CLOEXEC | libc::EFD_NONBLOCK),
                Helper::TimerFd => {
                    libc::timerfd_create(libc::CLOCK_MONOTONIC, libc::TFD_CLOEXEC | libc::TFD_NONBLOCK)
                }
                // Up to Android 11, seccomp kills an app that calls pidfd_open.
                Helper::PidFd { .. } if cfg!(any(target_os = "android", target_env = "ohos")) => {
                    return Err(libc::ENOSYS);
                }
                Helper::PidFd { pid, thread } => {
                    let flags = if thread { PIDFD_THREAD } else { 0 };
                    libc::syscall(libc::SYS_pidfd_open, pid, flags) as RawFd
                }
                Helper::Duplicate { of, at_least } => libc::fcntl(of, libc::F_DUPFD_CLOEXEC, at_least),
            }
        })?;
        // SAFETY: the descriptor is new, so nothing else owns it.
        Ok(unsafe { OwnedFd::from_raw_fd(fd) })
    }

    unsafe fn close(&self, fd: RawFd) {
        // SAFETY: the caller owns the descriptor, and gives it up.
        unsafe { libc::close(fd) };
    }

    #[inline(always)]
    fn read(&self, fd: RawFd, into: &mut [u8], offset: Option<u64>) -> SysResult<usize> {
        let start = into.as_mut_ptr();
        let len = into.len();
        restart(
            #[inline(always)]
            || match offset {
                // SAFETY: `into` is writable for `len` bytes.
                None => unsafe {
                    direct::syscall(libc::SYS_read, [fd as usize, start.expose_provenance(), len])
                },
                Some(offset) => {
                    // SAFETY: `into` is writable for `len` bytes.
                    let filled = unsafe { pread64(fd, start.cast(), len, offset as i64) };
                    Ok(check(filled)? as usize)
                }
            },
        )
    }

    #[inline(always)]
    fn read_words<'a>(&self, fd: RawFd, buffer: &'a mut [MaybeUninit<u64>]) -> &'a [u64] {
        let len = size_of_val(buffer);
        let start = buffer.as_mut_ptr();
        // SAFETY: `buffer` is writable for `len` bytes.
        match unsafe { direct::syscall(libc::SYS_read, [fd as usize, start.expose_provenance(), len]) } {
            // SAFETY: the kernel has initialized the first `filled` bytes of `buffer`.
            Ok(filled) => unsafe { std::slice::from_raw_parts(start.cast(), filled / size_of::<u64>()) },
            Err(_) => &[],
        }
    }

    fn write(&self, fd: RawFd, bytes: &[u8], offset: Option<u64>) -> SysResult<usize> {
        let blocked = BlockedSignals::new(&SignalSet::of(&WRITE_SIGNALS));
        let pending_before = SignalSet::pending();
        let result = restart(|| {
            // SAFETY: `bytes` is readable for its length.
            let written = unsafe {
                match offset {
                    None => libc::write(fd, bytes.as_ptr().cast(), bytes.len()),
                    Some(offset) => pwrite64(fd, bytes.as_ptr().cast(), bytes.len(), offset as i64),
                }
            };
            Ok(check(written)? as usize)
        });
        if result != Ok(bytes.len()) {
            // A signal that was pending before the write is the host program's, and stays.
            let pending = SignalSet::pending();
            for signal in WRITE_SIGNALS {
                if pending.contains(signal) && !pending_before.contains(signal) {
                    blocked.discard(signal);
                }
            }
        }
        result
    }

    #[inline(always)]
    fn ioctl(&self, fd: RawFd, request: Ioctl<'_>) -> SysResult<u64> {
        let mut id = 0u64;
        let (number, argument) = match request {
            Ioctl::Enable => (ioctl::ENABLE, 0),
            Ioctl::Disable => (ioctl::DISABLE, 0),
            Ioctl::Refresh(overflows) => (ioctl::REFRESH, overflows as usize),
            Ioctl::Period(ref rate) => (ioctl::PERIOD, std::ptr::from_ref(rate).expose_provenance()),
            Ioctl::Id => (ioctl::ID, (&raw mut id).expose_provenance()),
            Ioctl::SetOutput(to) => (ioctl::SET_OUTPUT, to as usize),
            Ioctl::SetFilter(text) => (ioctl::SET_FILTER, text.as_ptr().expose_provenance()),
            Ioctl::SetBpf(program) => (ioctl::SET_BPF, program as usize),
            Ioctl::Pause(paused) => (ioctl::PAUSE_OUTPUT, usize::from(paused)),
        };
        restart(
            #[inline(always)]
            || {
                // SAFETY: a request that takes a pointer gets one to a live `u64` or to a C string.
                unsafe { direct::syscall(libc::SYS_ioctl, [fd as usize, number as usize, argument]) }
            },
        )?;
        Ok(id)
    }

    fn map(&self, fd: RawFd, offset: usize, len: usize, access: Access) -> SysResult<Arc<Mapping>> {
        Mapping::of_event(fd, offset, len, access).map(Arc::new)
    }

    fn watch(&self, epoll: RawFd, fd: RawFd, events: i32, token: u64) -> SysResult<()> {
        let mut event = libc::epoll_event { events: events as u32, u64: token };
        // SAFETY: `event` outlives the call.
        check(unsafe { libc::epoll_ctl(epoll, libc::EPOLL_CTL_ADD, fd, &raw mut event) })?;
        Ok(())
    }
}
