//! The results of system calls.

use perfev_core::error::Errno;
use std::io;

/// The result of a system call. The errno is positive.
pub type SysResult<T> = Result<T, Errno>;

/// This thread's errno.
pub(crate) fn errno() -> Errno {
    errno_of(io::Error::last_os_error())
}

/// The errno of a system call that std made.
pub(crate) fn errno_of(error: io::Error) -> Errno {
    error.raw_os_error().unwrap_or(libc::EIO)
}

/// The result of a call that fails by returning a negative number and setting errno.
#[inline]
pub(crate) fn check<T: Default + PartialOrd>(result: T) -> SysResult<T> {
    if result < T::default() { Err(errno()) } else { Ok(result) }
}

/// Repeats a call for as long as signal handlers interrupt it.
#[inline(always)]
pub(crate) fn restart<T>(mut call: impl FnMut() -> SysResult<T>) -> SysResult<T> {
    loop {
        match call() {
            Err(libc::EINTR) => {}
            result => return result,
        }
    }
}

/// Runs `work`, and then puts this thread's errno back, as a signal handler must.
pub fn keeping_errno<T>(work: impl FnOnce() -> T) -> T {
    #[cfg(target_os = "android")]
    use libc::__errno as errno_location;
    #[cfg(not(target_os = "android"))]
    use libc::__errno_location as errno_location;
    let before = errno();
    let outcome = work();
    // SAFETY: the C library gives the address of this thread's errno.
    unsafe { errno_location().write(before) };
    outcome
}
