//! Reading a record's words in order.

/// Takes words from the front of a record, never past its end. It holds the words that are left.
pub struct Cursor<'a>(pub &'a [u64]);

impl<'a> Cursor<'a> {
    /// The words that are left.
    #[inline]
    pub fn rest(&self) -> &'a [u64] {
        self.0
    }

    /// The next word.
    #[inline]
    pub fn word(&mut self) -> Option<u64> {
        self.0.split_off_first().copied()
    }

    /// The next `count` words.
    #[inline]
    pub fn words(&mut self, count: u64) -> Option<&'a [u64]> {
        self.0.split_off(..usize::try_from(count).ok()?)
    }

    /// An optional field: the next word if `present` has any bit set, and otherwise 0.
    #[inline]
    pub fn field(&mut self, present: u64) -> Option<u64> {
        if present != 0 { self.word() } else { Some(0) }
    }
}
