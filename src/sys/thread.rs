//! The library's own threads. Those of the standard library start with thread-local variables, and so could
//! abort for want of memory.

use super::signals::SignalMask;
use crate::error::{Error, Result};
use std::ffi::{CStr, c_void};
use std::mem::{ManuallyDrop, MaybeUninit};
use std::panic::{AssertUnwindSafe, catch_unwind};
use std::ptr;

/// As much as a main thread usually has, since the subscriber runs the caller's code.
const STACK_BYTES: usize = 8 << 20;
/// A host's runtime and its crash handlers need these on every thread.
const NEVER_BLOCKED: [i32; 6] =
    [libc::SIGSEGV, libc::SIGBUS, libc::SIGFPE, libc::SIGILL, libc::SIGTRAP, libc::SIGSYS];

/// Tells live threads apart without a system call; never 0 or 1.
#[inline(always)]
pub fn thread_token() -> usize {
    let token: usize;
    // SAFETY: each way only reads the thread pointer, which the C library has set.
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

struct Start {
    name: &'static CStr,
    body: Box<dyn FnOnce() + Send>,
}

extern "C" fn run(start: *mut c_void) -> *mut c_void {
    // SAFETY: `Thread::start` made the box for this thread alone.
    let Start { name, body } = *unsafe { Box::from_raw(start.cast::<Start>()) };
    // SAFETY: the name is a C string.
    unsafe { libc::prctl(libc::PR_SET_NAME, name.as_ptr()) };
    catch_unwind(AssertUnwindSafe(body)).ok();
    ptr::null_mut()
}

/// Dropping it lets the thread run on.
pub struct Thread(libc::pthread_t);

// SAFETY: any thread may join or detach another.
unsafe impl Send for Thread {}

impl Thread {
    /// The thread takes none of the host's signals. On failure, `body` is dropped.
    pub fn spawn(name: &'static CStr, body: impl FnOnce() + Send + 'static) -> Result<Self> {
        Self::start(Start { name, body: Box::new(body) })
    }

    fn start(start: Start) -> Result<Self> {
        let _inherited = SignalMask::block_all_but(&NEVER_BLOCKED);
        let (start, mut settings) = (Box::into_raw(Box::new(start)), MaybeUninit::uninit());
        let mut thread = MaybeUninit::uninit();
        // SAFETY: the settings are initialised before their use. The box goes either to the new thread or back.
        unsafe {
            libc::pthread_attr_init(settings.as_mut_ptr());
            libc::pthread_attr_setstacksize(settings.as_mut_ptr(), STACK_BYTES);
            let errno = libc::pthread_create(thread.as_mut_ptr(), settings.as_ptr(), run, start.cast());
            libc::pthread_attr_destroy(settings.as_mut_ptr());
            if errno != 0 {
                drop(Box::from_raw(start));
                return Err(Error::system(errno, "start a thread"));
            }
            Ok(Self(thread.assume_init()))
        }
    }

    pub fn join(self) {
        // SAFETY: the thread has been neither joined nor detached, as both consume this.
        unsafe { libc::pthread_join(ManuallyDrop::new(self).0, ptr::null_mut()) };
    }
}

impl Drop for Thread {
    fn drop(&mut self) {
        // SAFETY: as in `join`.
        unsafe { libc::pthread_detach(self.0) };
    }
}
