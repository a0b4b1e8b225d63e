//! Signal masks.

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
