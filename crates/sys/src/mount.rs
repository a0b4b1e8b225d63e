//! A file system that only this process can reach.

use crate::errno::{SysResult, check};
use std::ffi::{CStr, c_char, c_long};
use std::os::fd::{AsRawFd, FromRawFd, OwnedFd, RawFd};
use std::ptr::null;

// Every architecture that we build for has these numbers, but not every target of the libc crate.
const SYS_FSOPEN: c_long = 430;
const SYS_FSCONFIG: c_long = 431;
const SYS_FSMOUNT: c_long = 432;
/// `FSOPEN_CLOEXEC` and `FSMOUNT_CLOEXEC`.
const CLOEXEC: u32 = 1;
const FSCONFIG_CMD_CREATE: u32 = 6;

/// Mounts a file system without attaching it anywhere, and returns its root folder. The mount ends when that is
/// closed. It takes Linux 5.2 and `CAP_SYS_ADMIN`.
pub fn mount_detached(file_system: &CStr) -> SysResult<OwnedFd> {
    // SAFETY: the name is a C string, the other pointers may be null, and each descriptor is new.
    unsafe {
        let context =
            OwnedFd::from_raw_fd(check(libc::syscall(SYS_FSOPEN, file_system.as_ptr(), CLOEXEC))? as RawFd);
        let no_text = null::<c_char>();
        check(libc::syscall(SYS_FSCONFIG, context.as_raw_fd(), FSCONFIG_CMD_CREATE, no_text, no_text, 0))?;
        let root = check(libc::syscall(SYS_FSMOUNT, context.as_raw_fd(), CLOEXEC, 0))?;
        Ok(OwnedFd::from_raw_fd(root as RawFd))
    }
}
