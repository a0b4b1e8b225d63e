//! Under `PERFEV_QUEUE_ON_DEMAND`, an idle consumer sleeps in the same epoll set as the queue's thread.
//!
//! For each wake-up, epoll wakes only one sleeper: the one that came last. That is the consumer while it keeps up.
//! It is the queue's thread while the consumer is in a callback, or waits for a CPU. Either may empty the rings, so
//! only speed depends on which it is. But a notification for the consumer can then wake the wrong thread, which has
//! to pass it on.

use std::sync::atomic::{AtomicBool, Ordering::SeqCst};
use std::sync::{Condvar, Mutex, MutexGuard, PoisonError};
use std::time::Duration;

/// How long either thread stays out of the set for the other's sake. At the highest rate, a ring of 4 MiB fills with
/// user stacks in five times this.
const PATIENCE: Duration = Duration::from_micros(150);
/// The queue's thread waits longer for a starved consumer while few records come, but a burst may begin at any time.
const MOST_DOUBLINGS: u32 = 4;

/// Gets each notification to a consumer that shares its epoll set. `wake` must wake one of the set's sleepers.
#[derive(Default)]
pub struct SharedSleep {
    /// Whether the consumer has been notified since it last woke.
    is_notified: AtomicBool,
    /// Whether the consumer may be in `epoll_wait`.
    is_asleep: AtomicBool,
    /// Whether the queue's thread has waited for the consumer since that last woke.
    is_awaited: Mutex<bool>,
    has_woken: Condvar,
    /// Whether it did so during the consumer's last sleep.
    was_awaited: AtomicBool,
}

impl SharedSleep {
    /// Ends the consumer's sleep that is under way, or else its next. It is async-signal-safe if `wake` is.
    pub fn notify(&self, wake: impl FnOnce()) {
        self.is_notified.store(true, SeqCst);
        if self.is_asleep.load(SeqCst) {
            wake();
        }
    }

    /// For the consumer: runs `wait`, unless there is a notification.
    pub fn sleep<T>(&self, wait: impl FnOnce() -> T) -> Option<T> {
        if self.was_awaited.load(SeqCst) && !self.is_notified.load(SeqCst) {
            // This lets the queue's thread back into the set first, so that the next wake-up is the consumer's.
            std::thread::sleep(PATIENCE);
        }
        self.is_asleep.store(true, SeqCst);
        let outcome = (!self.is_notified.load(SeqCst)).then(wait);
        self.is_asleep.store(false, SeqCst);
        self.is_notified.store(false, SeqCst);
        let was_awaited = std::mem::take(&mut *self.lock());
        self.was_awaited.store(was_awaited, SeqCst);
        if was_awaited {
            self.has_woken.notify_one();
        }
        outcome
    }

    /// For the queue's thread, before each sleep: wakes a consumer whose wake-up it may have taken. False if that is
    /// not awake yet. The caller must then stay out of the set, where it would take this wake-up too.
    /// `quiet_passes` is how often in a row it has found the rings nearly empty meanwhile.
    pub fn pass_on(&self, quiet_passes: u32, wake: impl FnOnce()) -> bool {
        let is_owed = || self.is_notified.load(SeqCst) && self.is_asleep.load(SeqCst);
        if !is_owed() {
            return true;
        }
        *self.lock() = true;
        wake();
        let patience = PATIENCE * (1 << quiet_passes.min(MOST_DOUBLINGS));
        drop(self.has_woken.wait_timeout_while(self.lock(), patience, |_| is_owed()));
        !is_owed()
    }

    fn lock(&self) -> MutexGuard<'_, bool> {
        self.is_awaited.lock().unwrap_or_else(PoisonError::into_inner)
    }
}
