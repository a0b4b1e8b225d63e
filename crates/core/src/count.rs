//! A row of counts, as the Rust API gives it.

use crate::abi::{
    PERFEV_COUNT_EXACT, PERFEV_COUNT_INCOMPLETE, PERFEV_COUNT_NEVER_RAN, PERFEV_COUNT_NOT_OPENED,
    PERFEV_COUNT_SCALED, perfev_count,
};

/// How far a [`Count`]'s value can be trusted.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
#[non_exhaustive]
pub enum Status {
    /// The monitor went on without this event. There is no value.
    #[default]
    NotOpened,
    /// It counted all the time that it was enabled.
    Exact,
    /// It was multiplexed, and the value is an estimate.
    Scaled,
    /// It was never enabled, or never got a counter. There is no value.
    NeverRan,
    /// The value is a lower bound.
    Incomplete,
}

/// Each status with its `PERFEV_COUNT_*`.
const NUMBERS: [(Status, u32); 4] = [
    (Status::Exact, PERFEV_COUNT_EXACT),
    (Status::Scaled, PERFEV_COUNT_SCALED),
    (Status::NeverRan, PERFEV_COUNT_NEVER_RAN),
    (Status::Incomplete, PERFEV_COUNT_INCOMPLETE),
];

#[doc(hidden)]
impl Status {
    #[inline]
    pub fn of(number: u32) -> Self {
        NUMBERS.iter().find(|(_, known)| *known == number).map_or(Self::NotOpened, |&(status, _)| status)
    }

    pub fn number(self) -> u32 {
        NUMBERS
            .iter()
            .find(|(known, _)| *known == self)
            .map_or(PERFEV_COUNT_NOT_OPENED, |&(_, number)| number)
    }
}

/// One event's count since the last reset, in total or for one CPU, thread or part.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
#[non_exhaustive]
pub struct Count {
    /// The best estimate. Multiply it by the event's scale for its unit.
    pub value: u64,
    /// What was really counted.
    pub raw: u64,
    /// How long it should have counted.
    pub enabled_ns: u64,
    /// How long it did.
    pub running_ns: u64,
    /// Records of this event that found the ring full, where the kernel tells.
    pub lost: u64,
    /// The event's index.
    pub event: usize,
    /// How far `value` can be trusted.
    pub status: Status,
    /// `None` where the CPUs are summed.
    pub cpu: Option<i32>,
    /// `None` where the threads are summed.
    pub tid: Option<i32>,
    /// The core type or uncore box; `None` where they are summed.
    pub part: Option<usize>,
}

#[doc(hidden)]
impl From<perfev_count> for Count {
    #[inline]
    fn from(row: perfev_count) -> Self {
        Self {
            value: row.value,
            raw: row.raw,
            enabled_ns: row.enabled_ns,
            running_ns: row.running_ns,
            lost: row.lost,
            event: row.event as usize,
            status: Status::of(row.status),
            cpu: (row.cpu != -1).then_some(row.cpu),
            tid: (row.tid != -1).then_some(row.tid),
            part: usize::try_from(row.part).ok(),
        }
    }
}
