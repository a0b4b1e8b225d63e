//! What `read` on an event returns, which READ records and samples carry too.

use super::cursor::Cursor;
use perfev_core::Reading;
use perfev_core::uapi::{FORMAT_GROUP, FORMAT_ID, FORMAT_LOST, FORMAT_TIME_ENABLED, FORMAT_TIME_RUNNING};

/// An attr's `read_format`.
#[derive(Clone, Copy, Debug, Default, PartialEq)]
pub struct ReadFormat(pub u64);

impl ReadFormat {
    /// Whether it has this `PERF_FORMAT_*` bit.
    #[inline]
    pub fn has(self, bit: u64) -> bool {
        self.0 & bit != 0
    }

    /// The length of a read in words, for a group of this size.
    pub fn words(self, members: usize) -> usize {
        let times = (self.0 & (FORMAT_TIME_ENABLED | FORMAT_TIME_RUNNING)).count_ones() as usize;
        let each = 1 + (self.0 & (FORMAT_ID | FORMAT_LOST)).count_ones() as usize;
        if self.has(FORMAT_GROUP) { 1 + times + members * each } else { times + each }
    }

    /// Gives each member's position, id and reading to `each`, and returns how many there were.
    #[inline(always)]
    pub fn parse(self, from: &mut Cursor<'_>, mut each: impl FnMut(usize, u64, Reading)) -> Option<usize> {
        // The number of members of a group, or the value of a single event.
        let first = from.word()?;
        let enabled = from.field(self.0 & FORMAT_TIME_ENABLED)?;
        let running = from.field(self.0 & FORMAT_TIME_RUNNING)?;
        let grouped = self.has(FORMAT_GROUP);
        let members = if grouped { usize::try_from(first).ok()? } else { 1 };
        for position in 0..members {
            let value = if grouped { from.word()? } else { first };
            let id = from.field(self.0 & FORMAT_ID)?;
            let lost = from.field(self.0 & FORMAT_LOST)?;
            each(position, id, Reading { value, enabled, running, lost });
        }
        Some(members)
    }
}
