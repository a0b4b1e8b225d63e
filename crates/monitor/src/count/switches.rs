//! What each event was last told for all of its threads, so that a thread or a CPU that joins gets the same.

use perfev_core::error::Result;
use perfev_core::memory;
use perfev_events::Event;
use std::sync::atomic::Ordering::{Relaxed, SeqCst};
use std::sync::atomic::{AtomicBool, AtomicU32, AtomicU64};

/// One event's state.
struct Switch {
    /// The index of its group's leader, whose `is_on` counts.
    leader: usize,
    is_on: AtomicBool,
    /// 0 while it has the rate that it was opened with.
    rate: AtomicU64,
}

/// It takes no lock, since `perfev_control` and the fast path write to it.
#[derive(Default)]
pub struct Switches {
    events: Vec<Switch>,
    /// Rises with each change that `perfev_control` makes here.
    generation: AtomicU32,
    /// Whether `perfev_control` has ever started or stopped a group apart from the others.
    has_diverged: AtomicBool,
}

impl Switches {
    pub fn new(events: &[Event]) -> Result<Self> {
        let switch = |event: &Event| Switch {
            leader: event.leader,
            is_on: AtomicBool::new(false),
            rate: AtomicU64::new(0),
        };
        Ok(Self {
            events: memory::collect(events.iter().map(switch), "the events' states")?,
            ..Self::default()
        })
    }

    /// For the whole monitor.
    pub fn set_all(&self, on: bool) {
        for event in &self.events {
            event.is_on.store(on, Relaxed);
        }
    }

    #[inline(always)]
    pub fn set_group(&self, leader: usize, on: bool) {
        if let Some(event) = self.events.get(leader) {
            event.is_on.store(on, Relaxed);
        }
    }

    pub fn generation(&self) -> u32 {
        self.generation.load(SeqCst)
    }

    pub fn next_generation(&self) {
        self.generation.fetch_add(1, SeqCst);
    }

    pub fn leader_of(&self, event: usize) -> usize {
        self.events[event].leader
    }

    /// Whether the group of this event is on.
    pub fn is_on(&self, event: usize) -> bool {
        self.events[self.leader_of(event)].is_on.load(Relaxed)
    }

    pub fn is_any_on(&self) -> bool {
        (0..self.events.len()).any(|event| self.is_on(event))
    }

    pub fn set_rate(&self, event: usize, rate: u64) {
        self.events[event].rate.store(rate, Relaxed);
    }

    /// The event's rate, if it has been changed for all threads.
    pub fn changed_rate(&self, event: usize) -> Option<u64> {
        Some(self.events[event].rate.load(Relaxed)).filter(|&rate| rate != 0)
    }

    pub fn note_divergence(&self) {
        self.has_diverged.store(true, Relaxed);
    }

    pub fn has_diverged(&self) -> bool {
        self.has_diverged.load(Relaxed)
    }
}
