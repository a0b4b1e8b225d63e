//! The state of one handle, in one word, so that a call pins its object with a single atomic operation.
//!
//! `tests/models.rs` checks this file with loom.

use super::sync::{AtomicU64, spin_loop};
use std::sync::atomic::Ordering::{AcqRel, Acquire, Relaxed, Release};

/// Calls under way. The last to leave a closed handle frees it.
const CALL: u64 = 1;
/// Calls from signal handlers, which must never be the ones to free.
const SIGNAL_CALL: u64 = 1 << 20;
const CLOSED: u64 = 1 << 32;
const POISONED: u64 = 1 << 33;
/// The bits from here up say whose the slot is: a generation above a kind. Kind 0 is a free slot.
const IDENTITY_SHIFT: u32 = 34;
pub const KIND_BITS: u32 = 3;
pub const GENERATION_BITS: u32 = if usize::BITS == 32 { 17 } else { 64 - IDENTITY_SHIFT - KIND_BITS };

const CALLS: u64 = SIGNAL_CALL - CALL;
const SIGNAL_CALLS: u64 = CLOSED - SIGNAL_CALL;

/// The counts of calls, the two flags, and the identity, at the bits above.
#[derive(Default)]
pub struct State(AtomicU64);

impl State {
    /// Opens a free slot for an object that is already in place, and returns its generation.
    pub fn open(&self, kind: u64) -> u64 {
        let generation =
            ((self.0.load(Relaxed) >> (IDENTITY_SHIFT + KIND_BITS)) + 1) % (1 << GENERATION_BITS);
        self.0.store((generation << KIND_BITS | kind) << IDENTITY_SHIFT, Release);
        generation
    }

    /// Keeps the object alive, if the slot is open and is this one. Says whether it is poisoned.
    #[inline(always)]
    fn enter(&self, generation: u64, kind: u64, unit: u64) -> Option<bool> {
        let is_open =
            |state: u64| state & CLOSED == 0 && state >> IDENTITY_SHIFT == generation << KIND_BITS | kind;
        self.0
            .fetch_update(Acquire, Relaxed, |state| is_open(state).then_some(state + unit))
            .ok()
            .map(|state| state & POISONED != 0)
    }

    #[inline(always)]
    pub fn pin(&self, generation: u64, kind: u64) -> Option<bool> {
        self.enter(generation, kind, CALL)
    }

    /// Gives up at any obstacle, another call that comes at the same moment among them.
    #[inline(always)]
    pub fn pin_if_valid(&self, generation: u64, kind: u64) -> bool {
        let state = self.0.load(Relaxed);
        state / CLOSED == (generation << KIND_BITS | kind) * ((1 << IDENTITY_SHIFT) / CLOSED)
            && self.0.compare_exchange_weak(state, state + CALL, Acquire, Relaxed).is_ok()
    }

    pub fn pin_in_signal(&self, generation: u64, kind: u64) -> Option<bool> {
        self.enter(generation, kind, SIGNAL_CALL)
    }

    /// True if the caller must now free the object, which nobody else can reach any more.
    #[inline(always)]
    pub fn unpin(&self) -> bool {
        let before = self.0.fetch_sub(CALL, AcqRel);
        before & CLOSED != 0 && self.was_last(before)
    }

    #[cold]
    #[inline(always)]
    fn was_last(&self, before: u64) -> bool {
        let is_last = before & CALLS == CALL;
        // A signal handler's call is short, and never blocks.
        while is_last && self.0.load(Acquire) & SIGNAL_CALLS != 0 {
            spin_loop();
        }
        is_last
    }

    pub fn unpin_in_signal(&self) {
        self.0.fetch_sub(SIGNAL_CALL, Release);
    }

    /// For a caller that holds a pin. False if another has closed it first.
    pub fn close(&self) -> bool {
        self.0.fetch_or(CLOSED, AcqRel) & CLOSED == 0
    }

    /// For a caller that holds a pin.
    pub fn poison(&self) {
        self.0.fetch_or(POISONED, Relaxed);
    }
}
