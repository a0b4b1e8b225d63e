//! Reading a hardware counter without a system call, under the control page's sequence lock.

use super::{Fd, Mapping, SysResult, process};
use perfev_core::Reading;
use perfev_core::uapi::page;
use std::sync::Arc;
use std::sync::atomic::Ordering::{Relaxed, SeqCst};
use std::sync::atomic::compiler_fence;

const NEEDED: u64 = page::CAP_USER_RDPMC | page::CAP_USER_TIME;

#[derive(Clone)]
pub struct UserCounter(Arc<Mapping>);

impl UserCounter {
    /// `None` if this CPU or event never allows it.
    pub fn new(fd: &Fd) -> SysResult<Option<Self>> {
        let map = fd.map(0, process::page_bytes(), false)?;
        Ok((cpu::SUPPORTED && map.control().u64_at(page::CAPABILITIES).load(Relaxed) & NEEDED == NEEDED)
            .then_some(Self(map)))
    }

    /// Only right on the measured thread. `None` if the event is not on a counter now.
    #[inline(always)]
    pub fn read(&self) -> Option<Reading> {
        // SAFETY: the closure runs only when the page grants access to this counter.
        self.read_with(|index| unsafe { cpu::counter(index) }, cpu::ticks)
    }

    #[inline(always)]
    fn read_with(&self, counter: impl Fn(u32) -> Option<u64>, ticks: impl Fn() -> u64) -> Option<Reading> {
        let map = self.0.control();
        let field = |offset: usize| map.u64_at(offset).load(Relaxed);
        loop {
            // The kernel updates the page on this CPU, so only the compiler needs holding back.
            let sequence = map.u32_at(page::LOCK).load(Relaxed);
            compiler_fence(SeqCst);
            let (capabilities, index) = (field(page::CAPABILITIES), map.u32_at(page::INDEX).load(Relaxed));
            if capabilities & NEEDED != NEEDED || index == 0 {
                return None;
            }
            let unused_bits = 64u32.wrapping_sub(field(page::PMC_WIDTH) as u32);
            let raw = (counter(index - 1)? as i64).wrapping_shl(unused_bits).wrapping_shr(unused_bits);
            // In two steps, as `nanoseconds` would hold more registers than a leaf function has.
            let (ticks, is_short) = (ticks(), capabilities & page::CAP_USER_TIME_SHORT != 0);
            let ticks = if is_short {
                map.conversion_with(page::TIME_OFFSET, capabilities).widen(ticks)
            } else {
                ticks
            };
            let since_update = map.conversion_with(page::TIME_OFFSET, 0).scale(ticks);
            let reading = Reading {
                value: field(page::OFFSET).wrapping_add(raw as u64),
                enabled: field(page::TIME_ENABLED).wrapping_add(since_update),
                running: field(page::TIME_RUNNING).wrapping_add(since_update),
                lost: 0,
            };
            compiler_fence(SeqCst);
            if map.u32_at(page::LOCK).load(Relaxed) == sequence {
                return Some(reading);
            }
        }
    }
}

#[cfg(any(target_arch = "x86", target_arch = "x86_64"))]
mod cpu {
    use std::arch::asm;

    pub const SUPPORTED: bool = true;

    /// # Safety
    /// The kernel must have granted access to this counter.
    #[inline(always)]
    pub unsafe fn counter(index: u32) -> Option<u64> {
        // The top-down metrics, and the slots counter that they reset, need the kernel's arithmetic.
        const METRICS: u32 = 1 << 29;
        const SLOTS: u32 = 1 << 30 | 3;
        if index & METRICS != 0 || index == SLOTS {
            return None;
        }
        let (low, high): (u32, u32);
        // SAFETY: the caller vouches for the access, and the instruction touches no memory.
        unsafe {
            asm!("rdpmc", in("ecx") index, out("eax") low, out("edx") high, options(nostack, preserves_flags))
        };
        Some(u64::from(high) << 32 | u64::from(low))
    }

    #[inline(always)]
    pub fn ticks() -> u64 {
        let (low, high): (u32, u32);
        // SAFETY: the instruction touches no memory.
        unsafe { asm!("rdtsc", out("eax") low, out("edx") high, options(nostack, preserves_flags)) };
        u64::from(high) << 32 | u64::from(low)
    }
}

#[cfg(target_arch = "aarch64")]
mod cpu {
    use std::arch::asm;

    pub const SUPPORTED: bool = true;

    /// # Safety
    /// The kernel must have granted access to this counter.
    #[inline(always)]
    pub unsafe fn counter(index: u32) -> Option<u64> {
        // Each counter has an instruction of its own.
        macro_rules! read {
            ($register:expr) => {{
                let value: u64;
                // SAFETY: the caller vouches for the access, and the instruction touches no memory.
                unsafe { asm!(concat!("mrs {}, ", $register), out(reg) value, options(nostack, preserves_flags)) };
                Some(value)
            }};
        }
        macro_rules! read_one_of {
            ($($number:literal)*) => {
                match index {
                    31 => read!("pmccntr_el0"),
                    $($number => read!(concat!("pmevcntr", $number, "_el0")),)*
                    _ => None,
                }
            };
        }
        read_one_of!(0 1 2 3 4 5 6 7 8 9 10 11 12 13 14 15 16 17 18 19 20 21 22 23 24 25 26 27 28 29 30)
    }

    #[inline(always)]
    pub fn ticks() -> u64 {
        let value: u64;
        // SAFETY: user space may always read this register.
        unsafe { asm!("mrs {}, cntvct_el0", out(reg) value, options(nostack, preserves_flags)) };
        value
    }
}

#[cfg(not(any(target_arch = "x86", target_arch = "x86_64", target_arch = "aarch64")))]
mod cpu {
    pub const SUPPORTED: bool = false;

    /// # Safety
    /// None is needed: this architecture always takes the system call.
    pub unsafe fn counter(_index: u32) -> Option<u64> {
        None
    }

    pub fn ticks() -> u64 {
        0
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn counter(index: u32, offset: u64) -> UserCounter {
        let map = Mapping::new(None, 0, process::page_bytes(), true).unwrap();
        map.control().u32_at(page::INDEX).store(index, Relaxed);
        let width_shift_mult = 48 | 1 << 16 | 3 << 32;
        for (field, value) in
            [(page::CAPABILITIES, NEEDED), (page::PMC_WIDTH, width_shift_mult), (page::OFFSET, offset)]
        {
            map.control().u64_at(field).store(value, Relaxed);
        }
        UserCounter(Arc::new(map))
    }

    #[test]
    fn the_raw_value_is_sign_extended_and_the_times_advance() {
        let reading = counter(1, (1 << 47) - 1).read_with(|_| Some((1 << 47) + 5), || 100);
        assert_eq!(reading, Some(Reading { value: 4, enabled: 150, running: 150, lost: 0 }));
    }

    #[test]
    fn an_event_that_is_off_its_counter_is_not_read() {
        assert_eq!(counter(0, 7).read_with(|_| Some(1), || 0), None);
    }
}
