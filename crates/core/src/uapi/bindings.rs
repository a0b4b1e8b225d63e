//! The numbers that differ between targets, from perf-event-open-sys, and a check of our layouts against it.

use super::attr::Attr;
use super::page;
use perf_event_open_sys::bindings::{self, perf_event_attr, perf_event_mmap_page};
use std::mem::offset_of;

/// The number of the system call.
pub const SYS_PERF_EVENT_OPEN: libc::c_long = bindings::__NR_perf_event_open as libc::c_long;

/// The `PERF_EVENT_IOC_*` requests.
pub mod ioctl {
    pub use perf_event_open_sys::bindings::{
        DISABLE, ENABLE, ID, PAUSE_OUTPUT, PERIOD, REFRESH, SET_BPF, SET_FILTER, SET_OUTPUT,
    };
}

const _: () = {
    assert!(offset_of!(Attr, bp_type) == offset_of!(perf_event_attr, bp_type));
    assert!(offset_of!(Attr, regs_user) == offset_of!(perf_event_attr, sample_regs_user));
    assert!(offset_of!(Attr, clockid) == offset_of!(perf_event_attr, clockid));
    assert!(offset_of!(Attr, max_stack) == offset_of!(perf_event_attr, sample_max_stack));
    assert!(offset_of!(Attr, config3) == offset_of!(perf_event_attr, config3));
    assert!(page::INDEX == offset_of!(perf_event_mmap_page, index));
    assert!(page::PMC_WIDTH == offset_of!(perf_event_mmap_page, pmc_width));
    assert!(page::TIME_ZERO == offset_of!(perf_event_mmap_page, time_zero));
    assert!(page::TIME_MASK == offset_of!(perf_event_mmap_page, time_mask));
    assert!(page::DATA_HEAD == offset_of!(perf_event_mmap_page, data_head));
    assert!(page::AUX_HEAD == offset_of!(perf_event_mmap_page, aux_head));
    assert!(page::AUX_SIZE == offset_of!(perf_event_mmap_page, aux_size));
};

// The flag word is a C bit-field, whose order follows the byte order.
#[cfg(target_endian = "big")]
compile_error!("libperfev supports little-endian targets only");
