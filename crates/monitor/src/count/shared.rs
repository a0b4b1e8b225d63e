//! The counters behind their lock, with the fast path kept in step.

use super::counters::Counters;
use super::fast_path::FastPath;
use perfev_core::lock::{Mutex, MutexGuard};
use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering::SeqCst};

/// The counters of a monitor that several threads use.
pub struct SharedCounters {
    /// It holds the leader, and so is dropped before the counters, which close members first.
    pub fast_path: Option<Arc<FastPath>>,
    counters: Mutex<Counters>,
    /// Whether the targets have exited, after which nothing may enable the events again.
    has_ended: AtomicBool,
}

impl SharedCounters {
    pub fn new(counters: Counters, only_counts: bool) -> Self {
        let fast_path = if only_counts { FastPath::new(&counters).map(Arc::new) } else { None };
        Self { fast_path, counters: Mutex::new(counters), has_ended: false.into() }
    }

    /// For work that changes nothing that the fast path has a copy of.
    pub fn lock(&self) -> MutexGuard<'_, Counters> {
        self.counters.lock()
    }

    /// For any other work.
    #[inline(always)]
    pub fn with<T>(&self, work: impl FnOnce(&mut Counters) -> T) -> T {
        let counters = &mut *self.counters.lock();
        match &self.fast_path {
            Some(fast_path) => fast_path.around(counters, self.has_ended(), work),
            None => work(counters),
        }
    }

    #[inline]
    pub fn has_ended(&self) -> bool {
        self.has_ended.load(SeqCst)
    }

    /// Notes that the targets have exited, and closes the fast path, which would enable the events again.
    pub fn end(&self) {
        self.has_ended.store(true, SeqCst);
        self.with(|_| ());
    }
}
