//! The exports that open, switch and close a monitor.

use crate::arguments::{self, create, null};
use crate::boundary::{close, fail, guarded, on, pointer_from, valid_ref};
use crate::events::EventsObject;
use crate::handles::{self, HandleRef, Kind, Object};
use crate::options;
use ::perfev_monitor::{FastPath, Monitor, WaitOutcome};
use perfev_core::abi::{PERFEV_REASON_INTERRUPTED, perfev_events, perfev_monitor, perfev_opts};
use perfev_core::error::{Detail, Error, Result};
use perfev_core::lock::Mutex;
use perfev_sys::Descriptors;
use std::ffi::{CString, c_char, c_int};
use std::panic::{AssertUnwindSafe, catch_unwind};
use std::sync::Arc;
use std::time::Duration;

/// What a `perfev_monitor` stands for.
pub(super) struct MonitorObject {
    pub monitor: Monitor,
    /// The handle that `perfev_get_events` lends.
    events: Mutex<Option<usize>>,
}

impl MonitorObject {
    pub fn new(monitor: Monitor) -> Self {
        Self { monitor, events: Mutex::default() }
    }
}

// SAFETY: no other type has this kind.
unsafe impl Object for MonitorObject {
    const KIND: Kind = Kind::Monitor;
    const NAME: &'static str = "perfev_monitor";
    type Handle = perfev_monitor;

    fn shut_down(&self) -> Result<()> {
        self.monitor.shut_down();
        Ok(())
    }

    fn close_in_child(&self) {
        // SAFETY: the object is forgotten next.
        unsafe { self.monitor.all_descriptors().close_all() };
    }
}

impl Drop for MonitorObject {
    fn drop(&mut self) {
        if let Some(handle) = *self.events.lock() {
            close::<EventsObject>(std::ptr::without_provenance(handle));
        }
    }
}

/// A static, so that an interrupted call allocates nothing.
pub(super) static INTERRUPTED: Detail =
    Detail::fixed(PERFEV_REASON_INTERRUPTED, libc::EINTR, "perfev_interrupt ended the call");

/// For an export that takes a monitor and returns an int.
#[inline(always)]
pub(super) fn on_monitor(handle: *mut perfev_monitor, work: impl FnOnce(&Monitor) -> Result<c_int>) -> c_int {
    on(
        handle,
        #[inline(always)]
        |object: &MonitorObject| work(&object.monitor),
    )
}

/// A negative timeout waits for ever.
pub(super) fn timeout(timeout_ms: c_int) -> Option<Duration> {
    u64::try_from(timeout_ms).ok().map(Duration::from_millis)
}

/// Resolves an event string and opens its events, disabled. Close the monitor with perfev_close. Here,
/// unlike in perfev_events_add, PERFEV_FALLBACK and PERFEV_PARTIAL also cover a name that is right but
/// that this machine lacks.
/// Errors: those of perfev_events_add and of perfev_open_events.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn perfev_open(
    spec: *const c_char,
    opts: *const perfev_opts,
    out: *mut *mut perfev_monitor,
) -> c_int {
    // SAFETY: the header's convention for pointers.
    guarded(|| unsafe {
        create(out, || {
            let given = options::read(opts)?;
            let host = arguments::host(given.host)?;
            let text = arguments::text(spec, "the event string")?;
            Monitor::open_text(Descriptors::real(), host, text, &given.options).map(MonitorObject::new)
        })
    })
}

/// Opens a copy of a list, disabled. An error names the event, the CPU and the thread.
/// Errors: PERFEV_REASON_PERMISSION, _NO_PMU, _ABSENT_EVENT, _TARGET, _GROUP, _RATE, _UNSUPPORTED,
/// _OLD_KERNEL, _BUSY, _FD_LIMIT, _LOCK_LIMIT and _RING_SIZE.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn perfev_open_events(
    events: *const perfev_events,
    opts: *const perfev_opts,
    out: *mut *mut perfev_monitor,
) -> c_int {
    // SAFETY: the header's convention for pointers.
    guarded(|| unsafe {
        create(out, || {
            let events = valid_ref::<EventsObject>(events)?.object().shared.lock().try_clone()?;
            Monitor::open_list(Descriptors::real(), events, &options::read(opts)?.options)
                .map(MonitorObject::new)
        })
    })
}

/// Whether `work` has done the job. If not, the call is left to the slow path, and so is reporting any error. That
/// includes a panic: the slow path does the same work under the lock, and poisons the handle if it panics too.
#[inline(always)]
pub(super) fn try_fast_path(pinned: &HandleRef<MonitorObject>, work: impl FnOnce(&FastPath) -> bool) -> bool {
    let (true, Some(fast_path)) = (pinned.is_own(), pinned.object().monitor.unchecked_fast_path()) else {
        return false;
    };
    let outcome = catch_unwind(AssertUnwindSafe(
        #[inline(always)]
        || work(fast_path),
    ));
    outcome.unwrap_or(false)
}

#[inline(always)]
fn switch(monitor: *mut perfev_monitor, on: bool) -> c_int {
    // A C function cannot unwind, so a call of it is a jump that saves no register.
    #[inline(never)]
    extern "C" fn slow_path(monitor: *mut perfev_monitor, on: bool) -> c_int {
        on_monitor(monitor, |monitor| if on { monitor.enable() } else { monitor.disable() }.map(|()| 0))
    }
    let Some(pinned) = handles::pin_fast(monitor) else { return slow_path(monitor, on) };
    let is_done = try_fast_path(
        &pinned,
        #[inline(always)]
        |fast_path| fast_path.switch(on),
    );
    pinned.release();
    if is_done { 0 } else { slow_path(monitor, on) }
}

/// Starts every group. It does nothing for a recording, or once the targets have ended.
#[unsafe(no_mangle)]
pub extern "C" fn perfev_enable(monitor: *mut perfev_monitor) -> c_int {
    switch(monitor, true)
}

/// Stops every group, and flushes. Counts are kept, and go on at the next enable.
#[unsafe(no_mangle)]
pub extern "C" fn perfev_disable(monitor: *mut perfev_monitor) -> c_int {
    switch(monitor, false)
}

/// Waits until the targets have ended: 1 if they have, 0 at the timeout. With a subscriber, it waits until
/// that has stopped instead, having delivered its last record. Counts stay readable afterwards.
/// Errors: -EINTR after perfev_interrupt; -EDEADLK from the subscriber's own callback.
#[unsafe(no_mangle)]
pub extern "C" fn perfev_wait(monitor: *mut perfev_monitor, timeout_ms: c_int) -> c_int {
    on_monitor(monitor, |monitor| {
        Ok(match monitor.wait(timeout(timeout_ms))? {
            WaitOutcome::Interrupted => fail(&INTERRUPTED),
            outcome => c_int::from(outcome == WaitOutcome::Ended),
        })
    })
}

/// Makes one perfev_wait or drain whose timeout is not 0 return -EINTR: one that is under way, or else the
/// next. It never stops the subscriber. It is safe in a signal handler, so it
/// leaves the thread's perfev_error as it is.
#[unsafe(no_mangle)]
pub extern "C" fn perfev_interrupt(monitor: *mut perfev_monitor) -> c_int {
    let interrupt = |object: &MonitorObject| {
        object.monitor.interrupt();
        Ok(0)
    };
    handles::in_signal_handler(monitor, interrupt).unwrap_or_else(|errno| -errno)
}

/// The monitor's events as they were opened: with their final attrs, their ids, and the flags of any
/// compromise. The list is the monitor's, and goes when that is closed. NULL on failure.
#[unsafe(no_mangle)]
pub extern "C" fn perfev_get_events(monitor: *mut perfev_monitor) -> *const perfev_events {
    pointer_from(monitor, |object: &MonitorObject| {
        let mut lent = object.events.lock();
        let events = object.monitor.shared_events()?;
        if lent.is_none() {
            *lent = Some(handles::insert(EventsObject::new(Arc::clone(events), true))?.addr());
        }
        Ok(lent.map_or(std::ptr::null(), std::ptr::without_provenance))
    })
}

/// Makes a tracepoint or a probe count and sample only the hits that pass a filter in the kernel's syntax,
/// as in "prev_pid == 42". An event takes one filter, once.
/// Errors: PERFEV_REASON_SYNTAX; _STATE for a second filter; _UNSUPPORTED for another kind of event.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn perfev_set_filter(
    monitor: *mut perfev_monitor,
    event: u32,
    filter: *const c_char,
) -> c_int {
    on_monitor(monitor, |monitor| {
        // SAFETY: the header's convention for pointers.
        let filter = unsafe { arguments::optional_bytes(filter, "filter") }?.ok_or_else(|| null("filter"))?;
        let filter = CString::new(filter.trim_ascii()).map_err(|_| Error::argument("filter holds a NUL"))?;
        monitor.set_filter(event as usize, &filter).map(|()| 0)
    })
}

/// Runs a BPF program whenever an event fires, on every thread and CPU, until the monitor is closed. A CPU
/// that refuses fails the call. A program that returns 0 drops the sample. On a tracepoint, the kernel runs
/// it once for every hit on the machine, and 0 hides that hit from all users of perf events. Each descriptor
/// of a probe is a probe of its own, so there it may run once for each.
#[unsafe(no_mangle)]
pub extern "C" fn perfev_attach_bpf(monitor: *mut perfev_monitor, event: u32, prog_fd: c_int) -> c_int {
    on_monitor(monitor, |monitor| monitor.attach_raw_bpf(event as usize, prog_fd).map(|()| 0))
}

/// Closes a monitor. It may race with any other call on it. It wakes a blocked call, which gives -EBADF,
/// and waits for a running callback, so the callback's context can be freed when it returns; from that
/// callback itself, it returns at once. The descriptors and rings go when the last call has left.
#[unsafe(no_mangle)]
pub extern "C" fn perfev_close(monitor: *mut perfev_monitor) -> c_int {
    close::<MonitorObject>(monitor)
}
