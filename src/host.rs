//! The exports that describe the machine.

use crate::arena::Arena;
use crate::arguments::{self, null, write_struct};
use crate::boundary::{count, guarded};
use crate::views;
use perfev_core::abi::{perfev_host, perfev_limits, perfev_pmu_fn};
use std::ffi::{c_int, c_void};

/// Fills in out, whose size the caller has set. What cannot be read is given as unknown.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn perfev_get_limits(host: *const perfev_host, out: *mut perfev_limits) -> c_int {
    // SAFETY: the header's convention for pointers.
    guarded(|| unsafe { write_struct(out, || Ok(views::limits(&arguments::host(host)?))) })
}

/// Calls back for each PMU, in the order of their names, and returns how many calls it made.
/// Errors: PERFEV_REASON_HOST_FILE for a malformed file.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn perfev_list_pmus(
    host: *const perfev_host,
    callback: perfev_pmu_fn,
    ctx: *mut c_void,
) -> c_int {
    guarded(|| {
        // SAFETY: the header's convention for pointers.
        let host = unsafe { arguments::host(host) }?;
        let callback = callback.ok_or_else(|| null("callback"))?;
        let mut calls = 0usize;
        for pmu in host.pmu_names()?.iter().filter_map(|name| host.pmu(name).transpose()) {
            calls += 1;
            let mut arena = Arena::default();
            let view = views::pmu(&pmu?, &mut arena)?;
            // SAFETY: the header's convention for callbacks.
            if unsafe { callback(ctx, &raw const view) } != 0 {
                break;
            }
        }
        Ok(count(calls))
    })
}
