use crate::arguments::{is_array, room};
use crate::boundary::count;
use crate::handles::{Pin, pin_quickly};
use crate::opening::{MonitorObject, on_monitor, quickly};
use perfev_core::abi::{
    PERFEV_AND_RESET, PERFEV_BY_CPU, PERFEV_BY_PART, PERFEV_BY_THREAD, PERFEV_TOTAL, perfev_count,
    perfev_monitor,
};
use perfev_core::error::unknown_bits;
use std::ffi::c_int;

/// Reads the counts, with one system call for each group, thread and CPU; a group that
/// samples and is inherited takes one for each member. It writes up to cap rows, and
/// returns how many there are, so a cap of 0 asks for that number. PERFEV_AND_RESET takes effect only if
/// all rows fit. Only the first read of each kind allocates.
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
            && let Some(pin) = pin_quickly(monitor)
        {
            if !quickly(
                &pin,
                #[inline(always)]
                |quick| quick.read_one_in_user_space(&mut *out.cast()),
            ) {
                return read_pinned(monitor, pin, out, cap);
            }
            pin.release();
            return 1;
        }
        read_with_care(monitor, by, out, cap)
    }
}

// This and the next cannot unwind, being C functions, so a call of them is a jump that saves no register.
#[inline(never)]
unsafe extern "C" fn read_pinned(
    monitor: *mut perfev_monitor,
    pin: Pin<MonitorObject>,
    out: *mut perfev_count,
    cap: usize,
) -> c_int {
    let mut written = 0;
    let is_done = is_array(out, cap)
        && quickly(
            &pin,
            #[inline(always)]
            |quick| {
                written = quick.rows() as c_int;
                // SAFETY: the header's convention for pointers, and `is_array`.
                quick.read(unsafe { std::slice::from_raw_parts_mut(out.cast(), cap) })
            },
        );
    pin.release();
    // SAFETY: as above.
    if is_done { written } else { unsafe { read_with_care(monitor, PERFEV_TOTAL, out, cap) } }
}

#[inline(never)]
unsafe extern "C" fn read_with_care(
    monitor: *mut perfev_monitor,
    by: u32,
    out: *mut perfev_count,
    cap: usize,
) -> c_int {
    on_monitor(
        monitor,
        #[inline(always)]
        |monitor| {
            unknown_bits(
                "by",
                (by & !(PERFEV_BY_CPU | PERFEV_BY_THREAD | PERFEV_BY_PART | PERFEV_AND_RESET)).into(),
            )?;
            // SAFETY: the header's convention for pointers.
            monitor.live()?.read(by, unsafe { room(out, cap, "out") }?).map(count)
        },
    )
}

/// Starts every count and time from 0 again, whether the monitor is enabled or not. The counts that samples
/// carry, and perfev_stats, go on.
#[unsafe(no_mangle)]
pub extern "C" fn perfev_reset(monitor: *mut perfev_monitor) -> c_int {
    on_monitor(monitor, |monitor| monitor.live()?.reset().map(|()| 0))
}
