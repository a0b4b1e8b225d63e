//! System calls made inline, without libc's wrapper, for reading and enabling events.
//!
//! The kernel's speculation mitigations clear the CPU's return predictor, so every function that a system call
//! returns through costs a misprediction. libc's wrapper would be one more of those. This is also why every
//! function between the C entry point and the `read` or `ioctl` system call is `#[inline(always)]`.
//!
//! The user-space counter read is `#[inline(always)]` too. It is a few dozen instructions, so a call, and the
//! registers that a call makes its caller save, would be much of its cost.

use crate::errno::SysResult;
use std::ffi::c_long;

/// Makes a system call with three arguments.
///
/// # Safety
/// The arguments must be valid for the call.
#[cfg(any(target_arch = "x86_64", target_arch = "aarch64"))]
#[inline(always)]
pub(crate) unsafe fn syscall(number: c_long, [first, second, third]: [usize; 3]) -> SysResult<usize> {
    let result: isize;
    #[cfg(target_arch = "x86_64")]
    // SAFETY: this is the kernel's calling convention, and the caller vouches for the arguments.
    unsafe {
        std::arch::asm!("syscall", inlateout("rax") number as isize => result, in("rdi") first,
            in("rsi") second, in("rdx") third, lateout("rcx") _, lateout("r11") _, options(nostack));
    }
    #[cfg(target_arch = "aarch64")]
    // SAFETY: this is the kernel's calling convention, and the caller vouches for the arguments.
    unsafe {
        std::arch::asm!("svc 0", in("x8") number, inlateout("x0") first => result, in("x1") second,
            in("x2") third, options(nostack));
    }
    usize::try_from(result).map_err(|_| -result as i32)
}

/// Makes a system call with three arguments, through libc on this architecture.
///
/// # Safety
/// The arguments must be valid for the call.
#[cfg(not(any(target_arch = "x86_64", target_arch = "aarch64")))]
#[inline(always)]
pub(crate) unsafe fn syscall(number: c_long, [first, second, third]: [usize; 3]) -> SysResult<usize> {
    // SAFETY: the caller vouches for the arguments.
    let result = unsafe { libc::syscall(number, first, second, third) };
    crate::errno::check(result).map(|result| result as usize)
}
