//! What every export does around its work: pin the handle, stop panics, and record a failure.

use crate::handles::{self, HandleRef, Health, Object};
use crate::per_thread::PerThread;
use crate::views::ErrorView;
use ::perfev_monitor::forked;
use perfev_core::abi::{PERFEV_REASON_HANDLE, PERFEV_REASON_PANIC};
use perfev_core::error::{Detail, Error, Result, catch_panic, note_panic_place};
use std::cell::RefCell;
use std::ffi::c_int;
use std::sync::atomic::{AtomicBool, Ordering::Relaxed};

/// Each thread's last failure.
pub static LAST_ERROR: PerThread<RefCell<ErrorView>> = PerThread::new();
/// Whether the C library has ever had no room for a thread's `LAST_ERROR`.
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
    install_panic_hook();
    catch_panic(work).unwrap_or_else(|error| fail(&error))
}

/// The library must not print, so a panic's place goes into the error instead. Its copy of the standard library is
/// its own, so no host's hook is replaced. Tests and debug builds print as well.
fn install_panic_hook() {
    static IS_INSTALLED: AtomicBool = AtomicBool::new(false);
    if IS_INSTALLED.load(Relaxed) || IS_INSTALLED.swap(true, Relaxed) {
        return;
    }
    let print = cfg!(any(test, debug_assertions)).then(std::panic::take_hook);
    std::panic::set_hook(Box::new(move |panic| {
        if let Some(place) = panic.location() {
            note_panic_place(place);
        }
        if let Some(print) = &print {
            print(panic);
        }
    }));
}

/// The error for a handle that cannot be used. `health` is `None` if it is not open.
#[cold]
#[inline(never)]
fn refusal(name: &str, health: Option<Health>) -> Error {
    match health {
        Some(Health::Inherited) => forked(name),
        Some(_) => Error::new(
            PERFEV_REASON_PANIC,
            libc::ENOTRECOVERABLE,
            format!("libperfev has met a bug of its own in this {name}"),
        )
        .with_hint("close the handle, and please report how this came about"),
        None => Error::new(PERFEV_REASON_HANDLE, libc::EBADF, format!("the handle is not an open {name}"))
            .with_hint("it is NULL, closed, or of another kind"),
    }
}

/// The object of a handle that can be used.
#[inline(always)]
pub fn valid_ref<T: Object>(handle: *const T::Handle) -> Result<HandleRef<T>> {
    match handles::pin::<T>(handle) {
        Some((pinned, Health::Valid)) => Ok(pinned),
        other => Err(refusal(T::NAME, other.map(|(_, health)| health))),
    }
}

/// Runs `work` on a handle's object. A panic poisons the handle.
#[inline(always)]
fn attempt<T: Object, R>(handle: *const T::Handle, work: impl FnOnce(&T) -> Result<R>) -> Result<R> {
    let pinned = valid_ref::<T>(handle)?;
    let outcome = catch_panic(
        #[inline(always)]
        || work(pinned.object()),
    );
    if outcome.as_ref().is_err_and(|error| error.reason == PERFEV_REASON_PANIC) {
        pinned.poison();
    }
    outcome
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
    attempt(handle, work).unwrap_or_else(|error| {
        fail(&error);
        std::ptr::null()
    })
}

/// For an export that closes a handle. The object is freed when the last call on it has left.
pub fn close<T: Object>(handle: *const T::Handle) -> c_int {
    guarded(|| match handles::pin::<T>(handle).filter(|(pinned, _)| pinned.mark_closed()) {
        Some((pinned, Health::Inherited)) => {
            pinned.object().close_in_child();
            // Dropping it would take the locks of threads that this process lacks.
            std::mem::forget(pinned);
            Ok(0)
        }
        Some((pinned, _)) => pinned.object().shut_down().map(|()| 0),
        None if handle.is_null() => Ok(0),
        None => Err(refusal(T::NAME, None)),
    })
}

/// A count as a result, which cannot go negative.
#[inline]
pub fn count(count: impl TryInto<c_int>) -> c_int {
    count.try_into().unwrap_or(c_int::MAX)
}
