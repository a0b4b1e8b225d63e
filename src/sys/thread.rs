//! The library's own threads, and signal masks.

use crate::error::{Error, Result};
use once_cell::race::OnceBox;
use std::thread::JoinHandle;

/// As much as a main thread usually has, since the subscriber runs the caller's code.
const STACK_BYTES: usize = 8 << 20;
/// A host's runtime and its crash handlers need these on every thread.
const NEVER_BLOCKED: [i32; 6] =
    [libc::SIGSEGV, libc::SIGBUS, libc::SIGFPE, libc::SIGILL, libc::SIGTRAP, libc::SIGSYS];

/// Tells live threads apart without a system call; never 0 or 1.
#[inline(always)]
pub fn thread_token() -> usize {
    // SAFETY: the call takes no argument and cannot fail.
    unsafe { libc::pthread_self() as usize }
}

/// Starts a named thread that takes none of the host's signals.
pub fn spawn_thread<T: Send + 'static>(
    name: &str,
    body: impl FnOnce() -> T + Send + 'static,
) -> Result<JoinHandle<T>> {
    let _inherited = SignalMask::block_all_but(&NEVER_BLOCKED);
    let thread = std::thread::Builder::new().name(name.to_owned()).stack_size(STACK_BYTES).spawn(body);
    thread.map_err(|error| Error::system(error.raw_os_error().unwrap_or(libc::EAGAIN), "start a thread"))
}

/// Runs a function when a thread exits. glibc aborts if it has no memory to note a thread-local's destructor.
pub struct ExitHook(OnceBox<libc::pthread_key_t>);

impl ExitHook {
    pub const fn new() -> Self {
        Self(OnceBox::new())
    }

    /// For this thread. If that fails, the function is not run.
    pub fn arm(&self, run: extern "C" fn(*mut std::ffi::c_void)) {
        let key = self.0.get_or_try_init(|| {
            let mut key = Box::new(0);
            // SAFETY: `key` outlives the call, and the library is never unloaded.
            if unsafe { libc::pthread_key_create(&raw mut *key, Some(run)) } == 0 { Ok(key) } else { Err(()) }
        });
        if let Ok(&key) = key {
            // SAFETY: the key is valid, and its value, which only has to be set, is never followed.
            unsafe { libc::pthread_setspecific(key, std::ptr::dangling()) };
        }
    }
}

/// Blocks signals on this thread until it is dropped.
pub(super) struct SignalMask {
    before: libc::sigset_t,
    blocked: &'static [i32],
}

/// The set of `signals`, or of all others.
pub(super) fn signal_set(signals: &[i32], inverted: bool) -> libc::sigset_t {
    // SAFETY: zeros are a valid `sigset_t`, and each call gets a pointer to it.
    unsafe {
        let mut set: libc::sigset_t = std::mem::zeroed();
        (if inverted { libc::sigfillset } else { libc::sigemptyset })(&raw mut set);
        for &signal in signals {
            (if inverted { libc::sigdelset } else { libc::sigaddset })(&raw mut set, signal);
        }
        set
    }
}

impl SignalMask {
    fn with(set: libc::sigset_t, blocked: &'static [i32]) -> Self {
        let mut before = signal_set(&[], false);
        // SAFETY: both sets outlive the call.
        unsafe { libc::pthread_sigmask(libc::SIG_BLOCK, &raw const set, &raw mut before) };
        Self { before, blocked }
    }

    pub fn block(signals: &'static [i32]) -> Self {
        Self::with(signal_set(signals, false), signals)
    }

    pub fn block_all_but(signals: &[i32]) -> Self {
        Self::with(signal_set(signals, true), &[])
    }

    /// Which of the signals given to [`SignalMask::block`] are waiting.
    pub fn pending(&self) -> impl Iterator<Item = i32> + Clone + use<> {
        let mut set = signal_set(&[], false);
        // SAFETY: `set` outlives the call.
        unsafe { libc::sigpending(&raw mut set) };
        // SAFETY: as above.
        self.blocked
            .iter()
            .copied()
            .filter(move |&signal| unsafe { libc::sigismember(&raw const set, signal) } == 1)
    }

    /// Takes signals that are waiting, so that they are never delivered.
    pub fn discard(&self, signals: impl Iterator<Item = i32>) {
        for mut signal in signals {
            let set = signal_set(&[signal], false);
            // SAFETY: both arguments outlive the call.
            unsafe { libc::sigwait(&raw const set, &raw mut signal) };
        }
    }
}

impl Drop for SignalMask {
    fn drop(&mut self) {
        // SAFETY: the set outlives the call.
        unsafe { libc::pthread_sigmask(libc::SIG_SETMASK, &raw const self.before, std::ptr::null_mut()) };
    }
}
