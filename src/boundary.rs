//! What every export does around its work: pin the handle, stop panics, and record a failure.

use crate::handles::{self, Health, Object, Pin};
use crate::per_thread::PerThread;
use crate::views::ErrorView;
use perfev_core::abi::{PERFEV_REASON_FORKED, PERFEV_REASON_HANDLE, PERFEV_REASON_PANIC};
use perfev_core::error::{Detail, Error, Result};
use std::cell::RefCell;
use std::ffi::c_int;
use std::panic::{AssertUnwindSafe, catch_unwind};
use std::sync::atomic::{AtomicBool, Ordering::Relaxed};

pub static LAST_ERROR: PerThread<RefCell<ErrorView>> = PerThread::new();
pub static HAS_LOST_A_DETAIL: AtomicBool = AtomicBool::new(false);

/// Records a failure for this thread, and returns its negative errno.
#[cold]
#[inline(never)]
pub fn fail(detail: &Detail) -> c_int {
    LAST_ERROR.start_with(|| RefCell::new(ErrorView::NONE));
    if LAST_ERROR.with(|last| last.borrow_mut().set(detail)).is_none() {
        HAS_LOST_A_DETAIL.store(true, Relaxed);
    }
    -detail.errno
}

/// For an export that takes no handle.
pub fn guarded(work: impl FnOnce() -> Result<c_int>) -> c_int {
    silence_panics();
    catch_unwind(AssertUnwindSafe(work))
        .unwrap_or_else(|_| Err(Error::panicked()))
        .unwrap_or_else(|error| fail(&error))
}

/// The library must not print. Its copy of the standard library is its own, so no host's hook is replaced.
fn silence_panics() {
    static IS_SILENT: AtomicBool = AtomicBool::new(cfg!(debug_assertions));
    if !IS_SILENT.load(Relaxed) && !IS_SILENT.swap(true, Relaxed) {
        std::panic::set_hook(Box::new(|_| {}));
    }
}

#[cold]
#[inline(never)]
pub fn refusal(name: &str, health: Option<Health>) -> Error {
    match health {
        Some(Health::Inherited) => Error::new(
            PERFEV_REASON_FORKED,
            libc::ECHILD,
            format!("this {name} belongs to the process that forked this one"),
        )
        .with_hint("close it, and make a new one"),
        Some(_) => Error::panicked(),
        None => Error::new(PERFEV_REASON_HANDLE, libc::EBADF, format!("the handle is not an open {name}"))
            .with_hint("it is NULL, closed, or of another kind"),
    }
}

#[inline(always)]
pub fn sound_pin<T: Object>(handle: *const T::Handle) -> Result<Pin<T>> {
    match handles::pin::<T>(handle) {
        Some((pin, Health::Sound)) => Ok(pin),
        other => Err(refusal(T::NAME, other.map(|(_, health)| health))),
    }
}

#[inline(always)]
fn attempt<T: Object, R>(handle: *const T::Handle, work: impl FnOnce(&T) -> Result<R>) -> Result<R> {
    let pin = sound_pin::<T>(handle)?;
    let outcome = catch_unwind(AssertUnwindSafe(
        #[inline(always)]
        || work(pin.object()),
    ))
    .unwrap_or_else(|_| Err(Error::panicked()));
    outcome.inspect_err(|error| {
        if error.reason == PERFEV_REASON_PANIC {
            pin.poison();
        }
    })
}

/// For an export that takes a handle and returns an int.
#[inline(always)]
pub fn on<T: Object>(handle: *const T::Handle, work: impl FnOnce(&T) -> Result<c_int>) -> c_int {
    attempt(handle, work).unwrap_or_else(|error| fail(&error))
}

/// For an export that takes a handle and returns a pointer, or NULL on failure.
pub fn pointer_from<T: Object, R>(
    handle: *const T::Handle,
    work: impl FnOnce(&T) -> Result<*const R>,
) -> *const R {
    attempt(handle, work).unwrap_or_else(|error| (fail(&error), std::ptr::null()).1)
}

pub fn close<T: Object>(handle: *const T::Handle) -> c_int {
    guarded(|| match handles::pin::<T>(handle).filter(|(pin, _)| pin.mark_closed()) {
        Some((pin, Health::Inherited)) => {
            pin.object().close_in_child();
            std::mem::forget(pin); // dropping would take the locks of threads that this process lacks
            Ok(0)
        }
        Some((pin, _)) => pin.object().shut_down().map(|()| 0),
        None if handle.is_null() => Ok(0),
        None => Err(refusal(T::NAME, None)),
    })
}

/// A count as a result, which cannot go negative.
#[inline(always)]
pub fn count(count: impl TryInto<c_int>) -> c_int {
    count.try_into().unwrap_or(c_int::MAX)
}
