//! Converting the CPU's timestamp counter to perf's clock, with the control page's `time_*` fields.

use crate::control_page::ReadOnlyPage;
use perfev_core::uapi::page;

/// Converts ticks of the CPU's timestamp counter to the clock of the records.
#[derive(Clone, Copy, Debug, Default, PartialEq)]
pub struct TimeConversion {
    /// `time_shift`: nanoseconds are `zero + (ticks * mult >> shift)`.
    pub shift: u64,
    /// `time_mult`.
    pub mult: u64,
    /// `time_zero`: the time at tick 0.
    pub zero: u64,
    /// `time_cycles`: a recent full-width value of a counter that has under 64 bits. Otherwise 0.
    pub cycles: u64,
    /// `time_mask`: the bits that such a counter has. Otherwise 0.
    pub mask: u64,
}

impl TimeConversion {
    /// The conversion for a trace's timestamps, if the control page has `cap_user_time_zero`.
    pub(crate) fn for_traces(control: ReadOnlyPage<'_>) -> Option<Self> {
        let capabilities = control.load_u64(page::CAPABILITIES);
        if capabilities & page::CAP_USER_TIME_ZERO == 0 {
            return None;
        }
        let is_short = capabilities & page::CAP_USER_TIME_SHORT != 0;
        Some(Self::load(control, page::TIME_ZERO, is_short))
    }

    /// Loads a conversion whose `zero` is the field at `zero_field`: `time_zero` or `time_offset`.
    /// `cycles` and `mask` are only loaded if the counter `is_short`.
    #[inline(always)]
    pub(crate) fn load(control: ReadOnlyPage<'_>, zero_field: usize, is_short: bool) -> Self {
        // `pmc_width`, `time_shift` and `time_mult` share a word, so one load gets them all.
        const SHIFT_BIT: usize = 8 * (page::TIME_SHIFT - page::PMC_WIDTH);
        const MULT_BIT: usize = 8 * (page::TIME_MULT - page::PMC_WIDTH);
        let word = control.load_u64(page::PMC_WIDTH);
        Self {
            shift: u64::from((word >> SHIFT_BIT) as u16),
            mult: word >> MULT_BIT,
            cycles: if is_short { control.load_u64(page::TIME_CYCLES) } else { 0 },
            mask: if is_short { control.load_u64(page::TIME_MASK) } else { 0 },
            zero: control.load_u64(zero_field),
        }
    }

    /// The time at which the counter had this value.
    pub fn nanoseconds(&self, ticks: u64) -> u64 {
        let ticks = if self.mask == 0 { ticks } else { self.widen(ticks) };
        self.scale(ticks)
    }

    /// Extends the value of a short counter to 64 bits.
    #[inline(always)]
    pub(crate) fn widen(&self, ticks: u64) -> u64 {
        self.cycles.wrapping_add(ticks.wrapping_sub(self.cycles) & self.mask)
    }

    /// Converts 64-bit ticks to nanoseconds.
    #[inline(always)]
    pub(crate) fn scale(&self, ticks: u64) -> u64 {
        // A perf.data file can hold any shift.
        let shift = self.shift % u64::from(u64::BITS);
        self.zero.wrapping_add(((u128::from(ticks) * u128::from(self.mult)) >> shift) as u64)
    }
}
