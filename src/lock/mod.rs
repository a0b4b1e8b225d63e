//! The library's mutex.
//!
//! It is the standard one, which needs no thread-local variable. On Android and OpenHarmony, and in a library
//! that was loaded by `dlopen`, the first use of such a variable calls `malloc` and aborts if that fails.

pub use std::sync::MutexGuard;
use std::sync::{PoisonError, TryLockError};

/// A panic poisons the handle instead, which can then still be closed.
#[derive(Debug, Default)]
pub struct Mutex<T>(std::sync::Mutex<T>);

impl<T> Mutex<T> {
    pub const fn new(value: T) -> Self {
        Self(std::sync::Mutex::new(value))
    }

    #[inline]
    pub fn lock(&self) -> MutexGuard<'_, T> {
        self.0.lock().unwrap_or_else(PoisonError::into_inner)
    }

    pub fn try_lock(&self) -> Option<MutexGuard<'_, T>> {
        match self.0.try_lock() {
            Ok(guard) => Some(guard),
            Err(TryLockError::Poisoned(poisoned)) => Some(poisoned.into_inner()),
            Err(TryLockError::WouldBlock) => None,
        }
    }
}
