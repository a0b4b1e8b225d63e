//! Clocks and timers.
//!
//! 32-bit C libraries disagree with their Rust bindings about the width of `time_t`, OpenHarmony's among them.
//! So those targets ask the kernel itself, whose older calls are wide enough for any time since boot.

use std::ffi::c_long;
use std::os::fd::RawFd;

const NS_PER_SECOND: u64 = 1_000_000_000;

/// The kernel's `timespec`: seconds and nanoseconds.
type Time = [c_long; 2];

/// For a clock that starts at boot.
pub fn read_ns(clock: libc::clockid_t) -> u64 {
    let mut now: Time = [0; 2];
    // SAFETY: `now` has the layout that each call fills in.
    unsafe {
        if cfg!(target_pointer_width = "64") {
            libc::clock_gettime(clock, (&raw mut now).cast());
        } else {
            libc::syscall(libc::SYS_clock_gettime, clock, &raw mut now);
        }
    }
    now[0] as u64 * NS_PER_SECOND + now[1] as u64
}

/// A period of 0 stops the timer.
pub fn set_period(timer: RawFd, period_ns: u64) {
    let period: Time = [(period_ns / NS_PER_SECOND) as c_long, (period_ns % NS_PER_SECOND) as c_long];
    let setting = [period; 2];
    // SAFETY: `setting` is the kernel's `itimerspec`, and the old setting is not asked for.
    unsafe {
        libc::syscall(libc::SYS_timerfd_settime, timer, 0, &raw const setting, std::ptr::null_mut::<Time>())
    };
}
