//! The mutex for everything inside a handle.
//!
//! It is built on std's, which keeps all of its state in the lock itself. parking_lot queues its waiters in one
//! table for the whole process, and a fork can leave that table locked, while the header promises that new handles
//! work in a forked child. So parking_lot serves only where no child needs the lock: in the fake kernel.

pub use std::sync::MutexGuard;
use std::sync::atomic::{AtomicU32, Ordering::Relaxed};
use std::sync::{PoisonError, TryLockError};

/// A mutex on which a thread that locks in a loop cannot starve the others.
///
/// A panic does not poison it. The handle is poisoned instead, and closing that must still take its locks.
#[derive(Debug, Default)]
pub struct Mutex<T> {
    /// How many threads are in `lock_in_turn`. While there are any, `lock` does not try to overtake them.
    waiting: AtomicU32,
    /// Held by the thread that gets `inner` next, so that a thread that unlocks and locks again waits behind it.
    next_in_line: std::sync::Mutex<()>,
    inner: std::sync::Mutex<T>,
}

impl<T> Mutex<T> {
    /// An unlocked mutex.
    pub const fn new(value: T) -> Self {
        Self {
            waiting: AtomicU32::new(0),
            next_in_line: std::sync::Mutex::new(()),
            inner: std::sync::Mutex::new(value),
        }
    }

    /// Waits for the lock.
    #[inline]
    pub fn lock(&self) -> MutexGuard<'_, T> {
        if self.waiting.load(Relaxed) == 0
            && let Some(guard) = self.try_lock()
        {
            return guard;
        }
        self.lock_in_turn()
    }

    /// Waits behind the threads that are already waiting.
    #[cold]
    fn lock_in_turn(&self) -> MutexGuard<'_, T> {
        self.waiting.fetch_add(1, Relaxed);
        let _turn = self.next_in_line.lock();
        let guard = self.inner.lock().unwrap_or_else(PoisonError::into_inner);
        self.waiting.fetch_sub(1, Relaxed);
        guard
    }

    /// Takes the lock if it is free, even if others are waiting for it.
    #[inline]
    pub fn try_lock(&self) -> Option<MutexGuard<'_, T>> {
        match self.inner.try_lock() {
            Ok(guard) => Some(guard),
            Err(TryLockError::Poisoned(poisoned)) => Some(poisoned.into_inner()),
            Err(TryLockError::WouldBlock) => None,
        }
    }
}

#[test]
fn a_holder_that_comes_straight_back_goes_after_a_waiter() {
    for _ in 0..100 {
        let order = Mutex::new(Vec::new());
        std::thread::scope(|scope| {
            let held = order.lock();
            scope.spawn(|| order.lock().push("waiter"));
            while order.waiting.load(Relaxed) == 0 || order.next_in_line.try_lock().is_ok() {
                std::thread::yield_now();
            }
            drop(held);
            order.lock().push("holder");
        });
        assert_eq!(*order.lock(), ["waiter", "holder"]);
    }
}
