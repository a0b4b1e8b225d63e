//! The library's own threads.

use crate::signals::{BlockedSignals, SignalSet};
use perfev_core::error::{Error, Result};
use perfev_core::memory;
use std::os::unix::thread::JoinHandleExt;
use std::thread::{Builder, JoinHandle};

/// As much as a main thread usually has, since the subscriber runs the caller's code.
const STACK_BYTES: usize = 8 << 20;
/// The host program's runtime and its crash handlers need these signals on every thread.
const NEVER_BLOCKED: [i32; 6] =
    [libc::SIGSEGV, libc::SIGBUS, libc::SIGFPE, libc::SIGILL, libc::SIGTRAP, libc::SIGSYS];

/// The thread pointer, which tells threads apart without a system call. It is never 0 or 1.
/// A new thread may get the token of one that has exited.
#[inline(always)]
pub fn thread_token() -> usize {
    let token: usize;
    // SAFETY: each variant only reads the thread pointer, which the C library has set.
    unsafe {
        #[cfg(target_arch = "aarch64")]
        std::arch::asm!("mrs {}, tpidr_el0", out(reg) token, options(nostack, nomem, preserves_flags));
        #[cfg(target_arch = "x86_64")]
        std::arch::asm!("mov {}, fs:0", out(reg) token, options(nostack, readonly, preserves_flags));
        #[cfg(not(any(target_arch = "aarch64", target_arch = "x86_64")))]
        (token = libc::pthread_self() as usize);
    }
    token
}

/// Starts a thread that handles none of the host program's signals. On failure, `body` is dropped.
pub fn spawn_thread(name: &str, body: impl FnOnce() + Send + 'static) -> Result<JoinHandle<()>> {
    /// std sets up thread-local variables with `malloc`, and libc aborts if that fails. This is enough for them.
    const LOCAL_BYTES: usize = 2 << 20;
    memory::probe(STACK_BYTES + LOCAL_BYTES, "a thread")?;
    // The new thread inherits this mask.
    let _blocked = BlockedSignals::new(&SignalSet::all_but(&NEVER_BLOCKED));
    let spawned = Builder::new().name(name.to_owned()).stack_size(STACK_BYTES).spawn(body);
    spawned.map_err(|error| Error::system(error.raw_os_error().unwrap_or(libc::EAGAIN), "start a thread"))
}

/// Whether `thread` is the caller. `std::thread::current` would allocate on a thread of the host program's.
pub fn is_this_thread(thread: &JoinHandle<()>) -> bool {
    // SAFETY: the call takes no argument.
    thread.as_pthread_t() as usize == unsafe { libc::pthread_self() } as usize
}
