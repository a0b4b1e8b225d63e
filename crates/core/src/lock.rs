//! The library's mutex.
//!
//! It is built on the standard one, which needs no thread-local variable. On Android and OpenHarmony, and in a
//! library that was loaded by `dlopen`, the first use of such a variable calls `malloc` and aborts if that fails.

pub use std::sync::MutexGuard;
use std::sync::atomic::{AtomicU32, Ordering::Relaxed};
use std::sync::{PoisonError, TryLockError};

/// A thread that locks it in a loop cannot starve the others. A panic does not poison it, but the handle, which
/// can then still be closed.
#[derive(Debug, Default)]
pub struct Mutex<T> {
    waiting: AtomicU32,
    /// Held by whoever is next, so that the last holder must queue behind.
    turnstile: std::sync::Mutex<()>,
    inner: std::sync::Mutex<T>,
}

impl<T> Mutex<T> {
    pub const fn new(value: T) -> Self {
        Self {
            waiting: AtomicU32::new(0),
            turnstile: std::sync::Mutex::new(()),
            inner: std::sync::Mutex::new(value),
        }
    }

    #[inline]
    pub fn lock(&self) -> MutexGuard<'_, T> {
        if self.waiting.load(Relaxed) == 0
            && let Some(guard) = self.try_lock()
        {
            return guard;
        }
        self.lock_in_turn()
    }

    #[cold]
    fn lock_in_turn(&self) -> MutexGuard<'_, T> {
        self.waiting.fetch_add(1, Relaxed);
        let _turn = self.turnstile.lock();
        let guard = self.inner.lock().unwrap_or_else(PoisonError::into_inner);
        self.waiting.fetch_sub(1, Relaxed);
        guard
    }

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
            while order.waiting.load(Relaxed) == 0 || order.turnstile.try_lock().is_ok() {
                std::thread::yield_now();
            }
            drop(held);
            order.lock().push("holder");
        });
        assert_eq!(*order.lock(), ["waiter", "holder"]);
    }
}
