//! One counter's values, as the kernel reports them.

/// A counter's value and times, and the records that its event has lost.
#[derive(Clone, Copy, Debug, Default, PartialEq)]
pub struct Reading {
    /// The count, unscaled.
    pub value: u64,
    /// `time_enabled`, in nanoseconds.
    pub enabled: u64,
    /// `time_running`, in nanoseconds.
    pub running: u64,
    /// Under `PERF_FORMAT_LOST`: the records that found the ring full.
    pub lost: u64,
}

impl Reading {
    /// Combines two readings field by field.
    #[inline]
    pub fn zip(self, other: Self, combine: impl Fn(u64, u64) -> u64) -> Self {
        Self {
            value: combine(self.value, other.value),
            enabled: combine(self.enabled, other.enabled),
            running: combine(self.running, other.running),
            lost: combine(self.lost, other.lost),
        }
    }
}
