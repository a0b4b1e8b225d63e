//! Clocks and deadlines.
//!
//! Some 32-bit C libraries, OpenHarmony's among them, disagree with their Rust bindings about the width of
//! `time_t`. So 32-bit targets call the kernel directly. Its 32-bit `timespec` holds any time since boot.

use std::ffi::c_long;
use std::os::fd::RawFd;
use std::time::{Duration, SystemTime};

pub(crate) const NS_PER_SECOND: u64 = 1_000_000_000;
const NS_PER_MS: u64 = 1_000_000;

/// The kernel's `struct timespec`.
#[repr(C)]
#[derive(Clone, Copy, Default)]
struct Timespec {
    seconds: c_long,
    nanoseconds: c_long,
}

/// The kernel's `struct itimerspec`.
#[repr(C)]
struct Itimerspec {
    interval: Timespec,
    first_expiry: Timespec,
}

/// The time on `CLOCK_MONOTONIC`.
pub fn now_ns() -> u64 {
    read_ns(libc::CLOCK_MONOTONIC)
}

/// The time on any clock. It is async-signal-safe.
pub fn read_ns(clock: libc::clockid_t) -> u64 {
    let mut now = Timespec::default();
    // SAFETY: `now` has the layout that each call fills in.
    unsafe {
        if cfg!(target_pointer_width = "64") {
            libc::clock_gettime(clock, (&raw mut now).cast());
        } else {
            libc::syscall(libc::SYS_clock_gettime, clock, &raw mut now);
        }
    }
    // Unsigned, a 32-bit wall clock lasts until 2106.
    now.seconds as usize as u64 * NS_PER_SECOND + now.nanoseconds as u64
}

/// The date of a past time on a clock. `None` for 0, which is the time of synthesized records.
pub fn wall_time(clock: libc::clockid_t, time_ns: u64) -> Option<SystemTime> {
    let age = read_ns(clock).checked_sub(time_ns).filter(|_| time_ns != 0)?;
    SystemTime::now().checked_sub(Duration::from_nanos(age))
}

/// Makes a timerfd expire once in each period. A period of 0 stops it.
pub(crate) fn set_period(timer: RawFd, period_ns: u64) {
    let period = Timespec {
        seconds: (period_ns / NS_PER_SECOND) as c_long,
        nanoseconds: (period_ns % NS_PER_SECOND) as c_long,
    };
    let setting = Itimerspec { interval: period, first_expiry: period };
    let old_setting = std::ptr::null_mut::<Itimerspec>();
    // SAFETY: `setting` has the kernel's layout, and the pointer for the old setting may be null.
    unsafe { libc::syscall(libc::SYS_timerfd_settime, timer, 0, &raw const setting, old_setting) };
}

/// When to stop waiting, in nanoseconds on the clock of [`now_ns`].
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub struct Deadline(pub u64);

impl Deadline {
    /// Do not wait.
    pub const NOW: Self = Self(0);
    /// Wait without a limit.
    pub const NEVER: Self = Self(u64::MAX);

    /// The end of a timeout that starts now. A negative timeout never ends.
    pub fn after_ms(timeout: i32) -> Self {
        match timeout {
            ..0 => Self::NEVER,
            0 => Self::NOW,
            _ => Self(now_ns() + timeout as u64 * NS_PER_MS),
        }
    }

    /// The end of a timeout that starts now. `None` never ends.
    #[inline]
    pub fn after(timeout: Option<Duration>) -> Self {
        match timeout {
            None => Self::NEVER,
            Some(Duration::ZERO) => Self::NOW,
            Some(timeout) => Self(now_ns().saturating_add(timeout.as_nanos().try_into().unwrap_or(u64::MAX))),
        }
    }

    /// Whether no time is left.
    pub fn passed(self) -> bool {
        self.timeout_ms() == 0
    }

    /// The time left as a timeout for `poll`: rounded up, and -1 for no limit.
    pub(crate) fn timeout_ms(self) -> i32 {
        match self {
            Self::NOW => 0,
            Self::NEVER => -1,
            Self(at) => at.saturating_sub(now_ns()).div_ceil(NS_PER_MS).min(i32::MAX as u64) as i32,
        }
    }
}

/// The frequency of x86's timestamp counter, where the CPU tells it.
pub fn tsc_hz() -> Option<u64> {
    #[cfg(target_arch = "x86_64")]
    {
        const TSC_LEAF: u32 = 0x15;
        #[allow(unused_unsafe, reason = "the call is safe from Rust 1.94 on")]
        // SAFETY: every x86-64 CPU has the instruction.
        let cpuid = |leaf: u32| unsafe { std::arch::x86_64::__cpuid(leaf) };
        let ratio = (cpuid(0).eax >= TSC_LEAF).then(|| cpuid(TSC_LEAF))?;
        (u64::from(ratio.ecx) * u64::from(ratio.ebx)).checked_div(ratio.eax.into()).filter(|&hz| hz != 0)
    }
    #[cfg(not(target_arch = "x86_64"))]
    None
}
