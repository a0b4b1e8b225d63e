//! The exports for the last error, and for the version.

use crate::boundary::{HAS_LOST_A_DETAIL, LAST_ERROR};
use crate::views::NO_ERROR;
use perfev_core::abi::{PERFEV_REASON_NO_MEMORY, PERFEV_VERSION, perfev_error};
use std::sync::atomic::Ordering::Relaxed;

/// The calling thread's last failure. Never NULL. It is valid, and stays as it is, until that thread's
/// next failure or its end; a call that succeeds does not clear it. If the C library has no room to keep
/// it, the reason is PERFEV_REASON_NO_MEMORY.
#[unsafe(no_mangle)]
pub extern "C" fn perfev_last_error() -> *const perfev_error {
    const LOST: perfev_error = perfev_error {
        reason: PERFEV_REASON_NO_MEMORY,
        code: -libc::ENOMEM,
        message: c"the C library had no memory, or no thread-specific key, for the detail of a failure"
            .as_ptr(),
        ..NO_ERROR
    };
    let otherwise = if HAS_LOST_A_DETAIL.load(Relaxed) { &LOST } else { &NO_ERROR };
    LAST_ERROR.with(|last| &raw const last.borrow().error).unwrap_or(otherwise)
}

/// The version of the library that is running, in the form of PERFEV_VERSION.
#[unsafe(no_mangle)]
pub extern "C" fn perfev_version() -> u32 {
    PERFEV_VERSION
}
