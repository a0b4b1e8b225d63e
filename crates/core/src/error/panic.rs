//! A panic as an error that says what the bug was, and where.

use super::{Error, Result};
use crate::abi::PERFEV_REASON_PANIC;
use crate::lock::Mutex;
use std::any::Any;
use std::panic::{AssertUnwindSafe, Location, catch_unwind};

/// Where the last panic was. It is only ever tried, since a fork can leave it locked.
static PLACE: Mutex<Option<String>> = Mutex::new(None);

/// For a panic hook, which alone learns the place. Without one, the error has only the panic's text.
pub fn note_panic_place(place: &Location<'_>) {
    if let Some(mut last) = PLACE.try_lock() {
        *last = Some(format!(" at {}:{}", place.file(), place.line()));
    }
}

/// Runs `work`, and turns a panic into an error.
#[inline(always)]
pub fn catch_panic<T>(work: impl FnOnce() -> Result<T>) -> Result<T> {
    catch_unwind(AssertUnwindSafe(work)).unwrap_or_else(|payload| Err(error_of(&*payload)))
}

#[cold]
fn error_of(payload: &(dyn Any + Send)) -> Error {
    let text =
        payload.downcast_ref::<&str>().copied().or(payload.downcast_ref::<String>().map(String::as_str));
    let place = PLACE.try_lock().and_then(|mut last| last.take()).unwrap_or_default();
    let message = format!("libperfev met a bug of its own{place}: {}", text.unwrap_or("it has no text"));
    Error::new(PERFEV_REASON_PANIC, libc::ENOTRECOVERABLE, message)
        .with_hint("close the handle, and please report how this came about")
}
