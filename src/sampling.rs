//! The exports that deliver records.

use crate::arguments::{null, write_struct};
use crate::boundary::{count, fail};
use crate::opening::{INTERRUPTED, on_monitor, timeout};
use crate::options::Context;
use ::perfev_monitor::{Drained, Record};
use perfev_core::abi::{
    PERFEV_REASON_ENDED, PERFEV_REASON_STOPPED, perfev_monitor, perfev_record_fn, perfev_span_fn,
    perfev_stats,
};
use perfev_core::error::{Detail, Result};
use std::ffi::{c_int, c_void};
use std::ops::ControlFlow;
use std::os::fd::AsRawFd;

// Statics, so that a drain that ends so allocates nothing.
static STOPPED: Detail =
    Detail::fixed(PERFEV_REASON_STOPPED, libc::ECANCELED, "the callback stopped the drain");
static ENDED: Detail =
    Detail::fixed(PERFEV_REASON_ENDED, libc::ENODATA, "the stream has ended, and every record is delivered");

fn result_of(drained: Drained) -> c_int {
    match drained {
        Drained::Records(records) => count(records),
        Drained::Stopped => fail(&STOPPED),
        Drained::Interrupted => fail(&INTERRUPTED),
        _ => fail(&ENDED),
    }
}

fn flow(result: c_int) -> ControlFlow<()> {
    if result == 0 { ControlFlow::Continue(()) } else { ControlFlow::Break(()) }
}

/// A closure that calls `callback`.
///
/// # Safety
/// `callback` must be safe to call with `ctx` and a record, for as long as the closure lives.
unsafe fn closure_for(
    callback: perfev_record_fn,
    ctx: *mut c_void,
) -> Result<impl FnMut(Record<'_>) -> ControlFlow<()> + Send + 'static> {
    let callback = callback.ok_or_else(|| null("callback"))?;
    let context = Context::new(ctx);
    // SAFETY: the caller's promise.
    Ok(move |record: Record<'_>| flow(unsafe { callback(context.pointer(), record.as_c()) }))
}

/// Waits for records, and calls back for each on this thread. It takes only what was there on waking, so a
/// busy target cannot keep it from returning. Returns how many it delivered, or 0 at the timeout; a disabled
/// monitor waits too. After a disable or a flush, drain with a timeout of 0 until that gives 0, and everything
/// earlier is delivered. Once running, it allocates only for a new target, or under PERFEV_OVERWRITE.
/// Errors: -ENODATA at the end of the stream; -ECANCELED if the callback stopped it, and the rest stays (this
/// replaces the thread's perfev_error, so a callback that fails shows or keeps its own first);
/// -EINTR after perfev_interrupt; -EBUSY if there is another consumer; -EDEADLK from its own callback;
/// PERFEV_REASON_FORMAT for a malformed record, which is skipped unless its very size is wrong; PERFEV_REASON_TRUNCATED, in place of
/// -ENODATA, for a recording that is cut off.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn perfev_drain(
    monitor: *mut perfev_monitor,
    timeout_ms: c_int,
    callback: perfev_record_fn,
    ctx: *mut c_void,
) -> c_int {
    on_monitor(monitor, |monitor| {
        // SAFETY: the header's convention for callbacks.
        monitor.drain(timeout(timeout_ms), unsafe { closure_for(callback, ctx) }?).map(result_of)
    })
}

/// As perfev_drain, but in spans of whole records that are neither decoded nor sorted. Joined, the spans
/// are the data section of a perf.data file, with its AUXTRACE and FINISHED_ROUND records. Returns the
/// number of records.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn perfev_drain_raw(
    monitor: *mut perfev_monitor,
    timeout_ms: c_int,
    callback: perfev_span_fn,
    ctx: *mut c_void,
) -> c_int {
    on_monitor(monitor, |monitor| {
        let callback = callback.ok_or_else(|| null("callback"))?;
        // SAFETY: the header's convention for callbacks.
        let each = |span: &[u8]| flow(unsafe { callback(ctx, span.as_ptr().cast(), span.len()) });
        monitor.drain_raw(timeout(timeout_ms), each).map(result_of)
    })
}

/// Makes all that is recorded so far deliverable now, the last loss included. It does not deliver.
#[unsafe(no_mangle)]
pub extern "C" fn perfev_flush(monitor: *mut perfev_monitor) -> c_int {
    on_monitor(monitor, |monitor| monitor.flush().map(|()| 0))
}

/// Starts a library thread that drains into the callback. It stops at a non-zero result, at the end of the
/// stream or at an error, and remains the monitor's consumer until perfev_unsubscribe.
/// Errors: -EBUSY if there is another consumer; -EDEADLK from the monitor's own callback.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn perfev_subscribe(
    monitor: *mut perfev_monitor,
    callback: perfev_record_fn,
    ctx: *mut c_void,
) -> c_int {
    // SAFETY: the header's convention for callbacks.
    on_monitor(monitor, |monitor| monitor.subscribe(unsafe { closure_for(callback, ctx) }?).map(|()| 0))
}

/// Stops the subscriber, if there is one, and waits for its running callback. Undelivered records stay for
/// the next consumer, so to get them all: disable, unsubscribe, and drain with a timeout of 0 until that
/// gives 0. Returns the error that had stopped the subscriber, if one had; a non-zero result is none.
/// Errors: -EDEADLK from the monitor's own callback.
#[unsafe(no_mangle)]
pub extern "C" fn perfev_unsubscribe(monitor: *mut perfev_monitor) -> c_int {
    on_monitor(monitor, |monitor| monitor.unsubscribe().map(|()| 0))
}

/// A descriptor for the caller's own poll or epoll, which stays the monitor's. It is readable when a drain
/// is due, at least every latency_ms while enabled, and for good once the stream has ended. Answer it with
/// a drain whose timeout is 0, which may find nothing.
#[unsafe(no_mangle)]
pub extern "C" fn perfev_poll_fd(monitor: *mut perfev_monitor) -> c_int {
    on_monitor(monitor, |monitor| Ok(monitor.poll_fd()?.as_raw_fd()))
}

/// Fills in out, whose size the caller has set. It serves counting monitors and recordings too.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn perfev_get_stats(monitor: *mut perfev_monitor, out: *mut perfev_stats) -> c_int {
    // SAFETY: the header's convention for pointers.
    on_monitor(monitor, |monitor| unsafe { write_struct(out, || monitor.stats()) })
}
