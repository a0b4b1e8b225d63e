//! The instructions that read a hardware counter and the timestamp counter from user space.

pub(crate) use arch::{SUPPORTED, counter, ticks};

/// `rdpmc` and `rdtsc`.
#[cfg(any(target_arch = "x86", target_arch = "x86_64"))]
mod arch {
    use std::arch::asm;

    /// Whether this architecture has the instructions.
    pub const SUPPORTED: bool = true;

    /// The raw value of a hardware counter, or `None` if only the kernel can read it.
    ///
    /// # Safety
    /// The kernel must have granted the calling thread access to this counter.
    #[inline(always)]
    pub unsafe fn counter(index: u32) -> Option<u64> {
        // PERF_METRICS, and fixed counter 3 (slots), which is reset with it, need the kernel's arithmetic.
        const METRICS: u32 = 1 << 29;
        const SLOTS: u32 = 1 << 30 | 3;
        if index & METRICS != 0 || index == SLOTS {
            return None;
        }
        let low: u32;
        let high: u32;
        // SAFETY: the caller vouches for the access, and the instruction touches no memory.
        unsafe {
            asm!("rdpmc", in("ecx") index, out("eax") low, out("edx") high, options(nostack, preserves_flags))
        };
        Some(u64::from(high) << 32 | u64::from(low))
    }

    /// The timestamp counter.
    #[inline(always)]
    pub fn ticks() -> u64 {
        let low: u32;
        let high: u32;
        // SAFETY: the instruction touches no memory.
        unsafe { asm!("rdtsc", out("eax") low, out("edx") high, options(nostack, preserves_flags)) };
        u64::from(high) << 32 | u64::from(low)
    }
}

/// The PMU's registers and the generic timer.
#[cfg(target_arch = "aarch64")]
mod arch {
    use std::arch::asm;

    /// Whether this architecture has the instructions.
    pub const SUPPORTED: bool = true;

    /// The raw value of a hardware counter, or `None` if only the kernel can read it.
    ///
    /// # Safety
    /// The kernel must have granted the calling thread access to this counter.
    #[inline(always)]
    pub unsafe fn counter(index: u32) -> Option<u64> {
        // The register is encoded in the instruction, so each counter needs its own. 31 is the cycle counter.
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

    /// The timestamp counter.
    #[inline(always)]
    pub fn ticks() -> u64 {
        let value: u64;
        // SAFETY: user space may always read this register.
        unsafe { asm!("mrs {}, cntvct_el0", out(reg) value, options(nostack, preserves_flags)) };
        value
    }
}

/// Other architectures always take the system call.
#[cfg(not(any(target_arch = "x86", target_arch = "x86_64", target_arch = "aarch64")))]
mod arch {
    /// Whether this architecture has the instructions.
    pub const SUPPORTED: bool = false;

    /// Always `None`.
    ///
    /// # Safety
    /// There is no condition. It is `unsafe` to match the other architectures.
    pub unsafe fn counter(_index: u32) -> Option<u64> {
        None
    }

    /// Always 0.
    pub fn ticks() -> u64 {
        0
    }
}
