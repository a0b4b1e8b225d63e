//! Strings that are stored once, and then known by number.

use perfev_core::error::{Error, Result};
use perfev_core::memory;
use rustc_hash::FxHashMap;
use std::ffi::{CStr, CString};

/// A string in [`Names`]. The default is the empty string.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub struct Name(u32);

/// The names of threads, files and symbols. Totals compare and hash their numbers, not their text.
#[derive(Default)]
pub struct Names {
    /// The name with the number `n` is at `n - 1`.
    texts: Vec<CString>,
    numbers: FxHashMap<Vec<u8>, Name>,
}

impl Names {
    /// Makes room, so that [`Names::intern`] need not be able to fail.
    pub fn reserve(&mut self, more: usize) -> Result<()> {
        const WHAT: &str = "the report's names";
        memory::reserve(&mut self.texts, more, WHAT)?;
        self.numbers.try_reserve(more).map_err(|_| Error::no_memory(WHAT))
    }

    pub fn intern(&mut self, text: &[u8]) -> Name {
        if let Some(&name) = self.numbers.get(text) {
            return name;
        }
        self.texts.push(CString::new(text).unwrap_or_default());
        let name = Name(self.texts.len() as u32);
        self.numbers.insert(text.to_vec(), name);
        name
    }

    /// Its address never changes.
    pub fn get(&self, name: Name) -> &CStr {
        name.0.checked_sub(1).map_or(c"", |index| &self.texts[index as usize])
    }
}
