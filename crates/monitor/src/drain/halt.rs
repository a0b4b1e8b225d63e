//! What ends a drain or a wait early: a close, an unsubscribe, or `perfev_interrupt`.

use perfev_core::abi::PERFEV_REASON_HANDLE;
use perfev_core::error::Error;
use std::sync::atomic::{AtomicBool, AtomicU8, Ordering::SeqCst};

// The bits of `Halt::reasons`.
const CLOSED: u8 = 1;
const UNSUBSCRIBING: u8 = 2;

/// The error of a call that a close has ended.
pub fn closed() -> Error {
    Error::new(PERFEV_REASON_HANDLE, libc::EBADF, "the monitor was closed during this call")
}

/// The requests to stop. Whoever makes one also wakes the sleepers.
#[derive(Default)]
pub struct Halt {
    /// While this is not 0, the consumer stops after the record at hand.
    pub reasons: AtomicU8,
    is_interrupted: AtomicBool,
}

impl Halt {
    pub fn is_requested(&self) -> bool {
        self.reasons.load(SeqCst) != 0
    }

    /// False if it was closed already.
    pub fn close(&self) -> bool {
        self.reasons.fetch_or(CLOSED, SeqCst) & CLOSED == 0
    }

    pub fn is_closed(&self) -> bool {
        self.reasons.load(SeqCst) & CLOSED != 0
    }

    pub fn begin_unsubscribing(&self) {
        self.reasons.fetch_or(UNSUBSCRIBING, SeqCst);
    }

    pub fn end_unsubscribing(&self) {
        self.reasons.fetch_and(!UNSUBSCRIBING, SeqCst);
    }

    /// It is async-signal-safe.
    pub fn interrupt(&self) {
        self.is_interrupted.store(true, SeqCst);
    }

    /// True for one caller after each [`Halt::interrupt`].
    pub fn take_interrupt(&self) -> bool {
        self.is_interrupted.load(SeqCst) && self.is_interrupted.swap(false, SeqCst)
    }
}
