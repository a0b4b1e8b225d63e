//! Where a source of records, live or recorded, delivers them.

use perfev_core::error::Error;

/// Why a pass ended early. The record at hand counts as consumed.
#[derive(Debug)]
pub enum Stop {
    /// The callback returned non-zero.
    Asked,
    /// The monitor is closing, or the subscriber is being stopped.
    Halted,
    Failed(Error),
}

impl From<Error> for Stop {
    fn from(error: Error) -> Self {
        Self::Failed(error)
    }
}

pub type Flow = Result<(), Stop>;

/// Takes records one at a time.
pub trait Sink {
    fn take(&mut self, record: &[u64]) -> Flow;

    /// After a sample, it may take more of its kind from the front of `rest`, in less time each.
    #[inline(always)]
    fn take_like(&mut self, _rest: &mut &[u64]) -> Flow {
        Ok(())
    }

    /// Copies as much of a record as it will want when that is due. `None` if memory runs out.
    fn copy_for_later(&mut self, record: &[u64], into: &mut Vec<u64>) -> Option<()> {
        into.try_reserve_exact(record.len()).ok().map(|()| into.extend_from_slice(record))
    }

    /// As [`Sink::take`], but it may keep the buffer, and leave another in its place.
    fn take_owned(&mut self, record: &mut Vec<u64>) -> Flow {
        self.take(record)
    }
}
