//! A list of events that several threads use.

use crate::list::Events;
use perfev_core::lock::Mutex;
use std::ops::Deref;
use std::sync::atomic::{AtomicU64, Ordering::SeqCst};

/// A list that a monitor may still change, as when a CPU comes back with new ids.
#[derive(Default)]
pub struct SharedEvents {
    events: Mutex<Events>,
    version: AtomicU64,
}

impl SharedEvents {
    /// Shares a list.
    pub fn new(events: Events) -> Self {
        Self { events: Mutex::new(events), version: AtomicU64::new(0) }
    }

    /// Locks the list for reading.
    pub fn lock(&self) -> impl Deref<Target = Events> {
        self.events.lock()
    }

    /// Changes the list under its lock, and raises the version.
    pub fn update<T>(&self, change: impl FnOnce(&mut Events) -> T) -> T {
        let mut events = self.events.lock();
        self.version.fetch_add(1, SeqCst);
        change(&mut events)
    }

    /// A number that differs after each update. Reading it takes no lock.
    #[inline]
    pub fn version(&self) -> u64 {
        self.version.load(SeqCst)
    }
}
