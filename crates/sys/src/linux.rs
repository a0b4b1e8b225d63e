//! The real kernel.

use super::signals::SignalMask;
use super::{Helper, Ioctl, Kernel, Mapping, PidCpu, SysResult, check, direct, restart};
use perfev_core::uapi::{self, Attr, ioctl};
use std::mem::MaybeUninit;
use std::os::fd::RawFd;
use std::sync::Arc;

#[cfg(any(target_env = "musl", target_env = "ohos"))]
use libc::{pread as pread64, pwrite as pwrite64};
#[cfg(not(any(target_env = "musl", target_env = "ohos")))]
use libc::{pread64, pwrite64};

pub struct Linux;

impl Kernel for Linux {
    fn open(&self, attr: &Attr, site: PidCpu, leader: Option<RawFd>) -> SysResult<RawFd> {
        // The kernel writes its own size into an attr that it finds too large.
        let mut attr = *attr;
        attr.size = attr.size.min(size_of::<Attr>() as u32);
        let flags = uapi::OPEN_FD_CLOEXEC | if site.cgroup.is_some() { uapi::OPEN_PID_CGROUP } else { 0 };
        let (pid, leader, flags) =
            (site.cgroup.unwrap_or(site.tid), leader.unwrap_or(-1), libc::c_ulong::from(flags));
        restart(|| {
            // SAFETY: `attr` is writable for `attr.size` bytes; the kernel checks any pointer inside it.
            let fd = unsafe {
                libc::syscall(uapi::SYS_PERF_EVENT_OPEN, &raw mut attr, pid, site.cpu, leader, flags)
            };
            check(fd as RawFd)
        })
    }

    fn create(&self, helper: Helper) -> SysResult<RawFd> {
        const PIDFD_THREAD: i32 = libc::O_EXCL;
        // SAFETY: none of these calls takes a pointer.
        check(unsafe {
            match helper {
                Helper::Epoll => libc::epoll_create1(libc::EPOLL_CLOEXEC),
                Helper::EventFd => libc::eventfd(0, libc::EFD_CLOEXEC | libc::EFD_NONBLOCK),
                Helper::TimerFd => {
                    libc::timerfd_create(libc::CLOCK_MONOTONIC, libc::TFD_CLOEXEC | libc::TFD_NONBLOCK)
                }
                // An app's seccomp filter kills for this call, up to Android 11.
                Helper::PidFd { .. } if cfg!(any(target_os = "android", target_env = "ohos")) => {
                    return Err(libc::ENOSYS);
                }
                Helper::PidFd { pid, thread } => {
                    libc::syscall(libc::SYS_pidfd_open, pid, if thread { PIDFD_THREAD } else { 0 }) as RawFd
                }
                Helper::Duplicate { of, at_least } => libc::fcntl(of, libc::F_DUPFD_CLOEXEC, at_least),
            }
        })
    }

    fn close(&self, fd: RawFd) {
        // SAFETY: only `Descriptors` calls this, once, for a descriptor that it owns.
        unsafe { libc::close(fd) };
    }

    #[inline(always)]
    fn read(&self, fd: RawFd, into: &mut [u8], offset: Option<u64>) -> SysResult<usize> {
        let (start, len) = (into.as_mut_ptr(), into.len());
        restart(
            #[inline(always)]
            || match offset {
                // SAFETY: `into` is writable for `len` bytes.
                None => unsafe {
                    direct::syscall(libc::SYS_read, [fd as usize, start.expose_provenance(), len])
                },
                Some(at) => {
                    // SAFETY: as above.
                    check(unsafe { pread64(fd, start.cast(), len, at as i64) }).map(|read| read as usize)
                }
            },
        )
    }

    #[inline(always)]
    fn read_words<'a>(&self, fd: RawFd, room: &'a mut [MaybeUninit<u64>]) -> &'a [u64] {
        let (start, len) = (room.as_mut_ptr(), size_of_val(room));
        // SAFETY: `room` is writable for `len` bytes, and the kernel has filled as many of them as it says.
        unsafe {
            match direct::syscall(libc::SYS_read, [fd as usize, start.expose_provenance(), len]) {
                Ok(filled) => std::slice::from_raw_parts(start.cast(), filled / 8),
                Err(_) => &[],
            }
        }
    }

    fn write(&self, fd: RawFd, bytes: &[u8], offset: Option<u64>) -> SysResult<usize> {
        let (start, len) = (bytes.as_ptr().cast(), bytes.len());
        let mask = SignalMask::block(&[libc::SIGPIPE, libc::SIGXFSZ]);
        let pending_before = mask.pending();
        let result = restart(|| {
            // SAFETY: `bytes` is readable for `len` bytes.
            let written = unsafe {
                offset.map_or_else(|| libc::write(fd, start, len), |at| pwrite64(fd, start, len, at as i64))
            };
            check(written).map(|written| written as usize)
        });
        if result != Ok(len) {
            mask.discard(
                mask.pending().filter(|signal| !pending_before.clone().any(|before| before == *signal)),
            );
        }
        result
    }

    #[inline(always)]
    fn ioctl(&self, fd: RawFd, request: Ioctl<'_>) -> SysResult<u64> {
        let mut id = 0u64;
        let (number, argument) = match request {
            Ioctl::Enable => (ioctl::ENABLE, 0),
            Ioctl::Disable => (ioctl::DISABLE, 0),
            Ioctl::Id => (ioctl::ID, (&raw mut id).expose_provenance()),
            Ioctl::SetOutput(to) => (ioctl::SET_OUTPUT, to as usize),
            Ioctl::SetFilter(text) => (ioctl::SET_FILTER, text.as_ptr().expose_provenance()),
            Ioctl::SetBpf(program) => (ioctl::SET_BPF, program as usize),
            Ioctl::Pause(paused) => (ioctl::PAUSE_OUTPUT, usize::from(paused)),
        };
        // SAFETY: the two requests that take a pointer get one to a live `u64` and to a C string.
        restart(|| unsafe { direct::syscall(libc::SYS_ioctl, [fd as usize, number as usize, argument]) })?;
        Ok(id)
    }

    fn map(&self, fd: RawFd, offset: usize, len: usize, writable: bool) -> SysResult<Arc<Mapping>> {
        Mapping::new(Some(fd), offset, len, writable).map(Arc::new)
    }

    fn watch(&self, epoll: RawFd, fd: RawFd, token: u64) -> SysResult<()> {
        let mut event = libc::epoll_event { events: libc::EPOLLIN as u32, u64: token };
        // SAFETY: `event` outlives the call.
        check(unsafe { libc::epoll_ctl(epoll, libc::EPOLL_CTL_ADD, fd, &raw mut event) }).map(drop)
    }
}
