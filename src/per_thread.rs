//! A value for each thread. Unlike `thread_local!`, it never aborts for want of memory.

use once_cell::race::OnceBox;
use std::ffi::c_void;
use std::marker::PhantomData;

/// A `pthread_key_t`, created at its first use, whose values are boxes of `T`.
pub struct PerThread<T> {
    key: OnceBox<libc::pthread_key_t>,
    value: PhantomData<fn() -> T>,
}

impl<T> PerThread<T> {
    pub const fn new() -> Self {
        Self { key: OnceBox::new(), value: PhantomData }
    }

    /// `None` if this thread has no value.
    pub fn with<R>(&self, work: impl FnOnce(&T) -> R) -> Option<R> {
        // SAFETY: the key's value is NULL or this thread's box, which lasts until the thread exits.
        unsafe { libc::pthread_getspecific(*self.key.get()?).cast::<T>().as_ref() }.map(work)
    }

    /// Gives this thread a value if it has none, and if the C library has room for it.
    pub fn start_with(&self, make: impl FnOnce() -> T) {
        extern "C" fn at_thread_exit<T>(value: *mut c_void) {
            // SAFETY: it came from `Box::into_raw`, and the C library has cleared the key.
            drop(unsafe { Box::from_raw(value.cast::<T>()) });
        }
        let key = self.key.get_or_try_init(|| {
            let mut key = Box::new(0);
            // SAFETY: `key` outlives the call, and the library is never unloaded.
            let failure = unsafe { libc::pthread_key_create(&raw mut *key, Some(at_thread_exit::<T>)) };
            if failure == 0 { Ok(key) } else { Err(()) }
        });
        if let (Ok(&key), None) = (key, self.with(|_| ())) {
            let value = Box::into_raw(Box::new(make())).cast();
            // SAFETY: the key is valid, and its destructor takes this type.
            if unsafe { libc::pthread_setspecific(key, value) } != 0 {
                at_thread_exit::<T>(value);
            }
        }
    }
}
