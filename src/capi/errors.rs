use super::boundary::LAST_ERROR;
use super::views::NO_ERROR;
use crate::abi::*;

/// The calling thread's last failure. Never NULL. It is valid, and stays as it is, until that thread's
/// next failure or its end; a call that succeeds does not clear it.
#[unsafe(no_mangle)]
pub extern "C" fn perfev_last_error() -> *const perfev_error {
    LAST_ERROR.with(|last| &raw const last.borrow().error).unwrap_or(&NO_ERROR)
}

/// The version of the library that is running, in the form of PERFEV_VERSION.
#[unsafe(no_mangle)]
pub extern "C" fn perfev_version() -> u32 {
    PERFEV_VERSION
}
