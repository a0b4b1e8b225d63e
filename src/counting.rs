//! The exports that read counts.
//!
//! A read is the one call whose own cost is a benchmark harness's measuring error. So it has three levels: a
//! single counter, a small group that needs no lock, and everything else.

use crate::arguments::{is_array, room};
use crate::boundary::count;
use crate::handles::{HandleRef, pin_fast};
use crate::opening::{MonitorObject, on_monitor, try_fast_path};
use ::perfev_monitor::ReadBy;
use perfev_core::abi::{PERFEV_TOTAL, perfev_count, perfev_monitor};
use std::ffi::c_int;
use std::mem::MaybeUninit;

/// Reads the counts, with one system call for each group, thread and CPU; a group that
/// samples and is inherited takes one for each member. It writes up to cap rows, and
/// returns how many there are, so a cap of 0 asks for that number. PERFEV_AND_RESET takes effect only if
/// all rows fit. Only the first read of each kind allocates, and the first after a change of targets.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn perfev_read(
    monitor: *mut perfev_monitor,
    by: u32,
    out: *mut perfev_count,
    cap: usize,
) -> c_int {
    // SAFETY: the header's convention for pointers, and `is_array`.
    unsafe {
        if by == PERFEV_TOTAL
            && cap != 0
            && is_array(out, 1)
            && let Some(pinned) = pin_fast(monitor)
        {
            let row = &mut *out.cast::<MaybeUninit<perfev_count>>();
            let is_done = try_fast_path(
                &pinned,
                #[inline(always)]
                |fast_path| fast_path.read_one(row),
            );
            if !is_done {
                return read_group(monitor, pinned, out, cap);
            }
            pinned.release();
            return 1;
        }
        slow_path(monitor, by, out, cap)
    }
}

/// This and [`slow_path`] are C functions, which cannot unwind, so a call of them is a jump that saves no register.
#[inline(never)]
unsafe extern "C" fn read_group(
    monitor: *mut perfev_monitor,
    pinned: HandleRef<MonitorObject>,
    out: *mut perfev_count,
    cap: usize,
) -> c_int {
    let mut written = 0;
    let is_done = is_array(out, cap)
        && try_fast_path(
            &pinned,
            #[inline(always)]
            |fast_path| {
                written = fast_path.rows() as c_int;
                // SAFETY: the header's convention for pointers, and `is_array`.
                fast_path.read(unsafe {
                    std::slice::from_raw_parts_mut(out.cast::<MaybeUninit<perfev_count>>(), cap)
                })
            },
        );
    pinned.release();
    // SAFETY: as above.
    if is_done { written } else { unsafe { slow_path(monitor, PERFEV_TOTAL, out, cap) } }
}

#[inline(never)]
unsafe extern "C" fn slow_path(
    monitor: *mut perfev_monitor,
    by: u32,
    out: *mut perfev_count,
    cap: usize,
) -> c_int {
    on_monitor(
        monitor,
        #[inline(always)]
        |monitor| {
            // SAFETY: the header's convention for pointers.
            let rows = unsafe { room(out, cap, "out") }?;
            monitor.read_rows(ReadBy::from_bits_retain(by), rows).map(count)
        },
    )
}

/// Starts every count and time from 0 again, whether the monitor is enabled or not. The counts that samples
/// carry, and perfev_stats, go on.
#[unsafe(no_mangle)]
pub extern "C" fn perfev_reset(monitor: *mut perfev_monitor) -> c_int {
    on_monitor(monitor, |monitor| monitor.reset().map(|()| 0))
}
