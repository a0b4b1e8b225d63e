//! Sets of signals, and blocking them on one thread.

use std::ptr;

/// The highest signal number, `SIGRTMAX`.
pub(crate) const LAST_SIGNAL: i32 = 64;

/// A `sigset_t`. All of its methods are async-signal-safe.
pub(crate) struct SignalSet {
    raw: libc::sigset_t,
}

impl SignalSet {
    /// No signal.
    pub fn empty() -> Self {
        // SAFETY: zeros are a valid `sigset_t`.
        let mut set: libc::sigset_t = unsafe { std::mem::zeroed() };
        // SAFETY: the set outlives the call.
        unsafe { libc::sigemptyset(&raw mut set) };
        Self { raw: set }
    }

    /// Just these signals.
    pub fn of(signals: &[i32]) -> Self {
        let mut set = Self::empty();
        for &signal in signals {
            // SAFETY: the set outlives the call.
            unsafe { libc::sigaddset(&raw mut set.raw, signal) };
        }
        set
    }

    /// Every signal except these.
    pub fn all_but(signals: &[i32]) -> Self {
        let mut set = Self::empty();
        // SAFETY: the set outlives the call.
        unsafe { libc::sigfillset(&raw mut set.raw) };
        for &signal in signals {
            // SAFETY: the set outlives the call.
            unsafe { libc::sigdelset(&raw mut set.raw, signal) };
        }
        set
    }

    /// The signals that are blocked on this thread and waiting to be delivered.
    pub fn pending() -> Self {
        let mut set = Self::empty();
        // SAFETY: the set outlives the call.
        unsafe { libc::sigpending(&raw mut set.raw) };
        set
    }

    /// Whether `signal` is in the set.
    pub fn contains(&self, signal: i32) -> bool {
        // SAFETY: the set outlives the call.
        unsafe { libc::sigismember(&raw const self.raw, signal) == 1 }
    }

    /// Makes this the calling thread's signal mask.
    pub fn set_as_mask(&self) {
        // SAFETY: the set outlives the call, and the pointer for the old mask may be null.
        unsafe { libc::pthread_sigmask(libc::SIG_SETMASK, &raw const self.raw, ptr::null_mut()) };
    }
}

/// Blocks signals on this thread until it is dropped.
pub(crate) struct BlockedSignals {
    mask_before: SignalSet,
}

impl BlockedSignals {
    /// Adds `signals` to this thread's mask.
    pub fn new(signals: &SignalSet) -> Self {
        let mut mask_before = SignalSet::empty();
        // SAFETY: both sets outlive the call.
        unsafe { libc::pthread_sigmask(libc::SIG_BLOCK, &raw const signals.raw, &raw mut mask_before.raw) };
        Self { mask_before }
    }

    /// Accepts a signal that is blocked and pending, so that it is never delivered.
    pub fn discard(&self, signal: i32) {
        let set = SignalSet::of(&[signal]);
        let mut accepted = 0;
        // SAFETY: both arguments outlive the call.
        unsafe { libc::sigwait(&raw const set.raw, &raw mut accepted) };
    }
}

impl Drop for BlockedSignals {
    fn drop(&mut self) {
        self.mask_before.set_as_mask();
    }
}
