//! Where a source of records, live or recorded, delivers them.

use perfev_core::error::Error;

/// Why a pass over the records ended early. The record at hand counts as consumed.
#[derive(Debug)]
pub enum Stop {
    /// The callback returned non-zero.
    Asked,
    /// The monitor is closing, or the subscriber is being stopped.
    Halted,
    /// A record could not be read or decoded.
    Failed(Error),
}

impl From<Error> for Stop {
    fn from(error: Error) -> Self {
        Self::Failed(error)
    }
}

/// `Ok` if the pass goes on.
pub type Flow = Result<(), Stop>;

/// Takes records one at a time.
pub trait Sink {
    /// Takes one whole record, which starts with its header.
    fn take(&mut self, record: &[u64]) -> Flow;

    /// Called after a sample. The sink may take further samples from the front of `rest`,
    /// which is faster than a [`Sink::take`] for each.
    #[inline]
    fn take_like(&mut self, _rest: &mut &[u64]) -> Flow {
        Ok(())
    }

    /// Whether a stop by this sink is only a pause, after which the same pass is resumed.
    #[inline]
    fn pauses(&self) -> bool {
        false
    }

    /// Copies a record that has to wait for its turn in time order. A sink may leave out what it will not need.
    /// `None` if memory runs out.
    fn copy_for_later(&mut self, record: &[u64], into: &mut Vec<u64>) -> Option<()> {
        into.try_reserve_exact(record.len()).ok()?;
        into.extend_from_slice(record);
        Some(())
    }

    /// As [`Sink::take`], but the sink may keep the buffer, and leave another in its place.
    fn take_owned(&mut self, record: &mut Vec<u64>) -> Flow {
        self.take(record)
    }
}
