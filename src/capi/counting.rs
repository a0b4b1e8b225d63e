use super::arguments::room;
use super::boundary::count;
use super::opening::on_monitor;
use crate::abi::*;
use crate::error::unknown_bits;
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
