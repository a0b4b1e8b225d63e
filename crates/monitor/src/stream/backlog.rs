//! Records that are in no ring, and are delivered before any that are.

use perfev_data::{Flow, Sink, record};

/// The capacity that stays after a delivery: enough for LOST records, but not for a whole machine's MMAP records.
const KEPT_WORDS: usize = 1 << 16;

/// Records that the library has synthesized or copied, and that are next to be delivered.
#[derive(Default)]
pub struct Backlog {
    /// Whole records, one after another. Others may only append to it.
    pub words: Vec<u64>,
    /// How many of the words have been delivered.
    delivered: usize,
}

impl Backlog {
    /// Gives every record to `sink`. If the sink stops, the next call resumes with the record after that one.
    pub fn deliver(&mut self, sink: &mut (impl Sink + ?Sized)) -> Flow {
        while self.delivered < self.words.len() {
            let next = record::first(&self.words[self.delivered..]);
            self.delivered += next.len();
            sink.take(next)?;
        }
        self.delivered = 0;
        self.words.clear();
        self.words.shrink_to(KEPT_WORDS);
        Ok(())
    }
}
