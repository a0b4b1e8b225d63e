//! Strings that are stored once and then known by number, and the hash for small keys.

use std::collections::{HashMap, TryReserveError};
use std::ffi::{CStr, CString};
use std::hash::{BuildHasherDefault, Hasher};

/// Several times as fast as the standard hash, which would be most of a sample's cost.
#[derive(Default)]
pub struct FastHasher(u64);

impl Hasher for FastHasher {
    fn write(&mut self, bytes: &[u8]) {
        bytes.chunks(8).for_each(|chunk| {
            self.write_u64(chunk.iter().fold(0, |word, &byte| word << 8 | u64::from(byte)))
        });
    }

    fn write_u32(&mut self, word: u32) {
        self.write_u64(word.into());
    }

    fn write_u64(&mut self, word: u64) {
        let product = u128::from(self.0 ^ word ^ 0x243f_6a88_85a3_08d3) * 0x9e37_79b9_7f4a_7c15;
        self.0 = product as u64 ^ (product >> 64) as u64;
    }

    fn write_usize(&mut self, word: usize) {
        self.write_u64(word as u64);
    }

    fn finish(&self) -> u64 {
        self.0
    }
}

pub type FastMap<K, V> = HashMap<K, V, BuildHasherDefault<FastHasher>>;

/// The default is the empty string.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub struct Name(u32);

#[derive(Default)]
pub struct Names {
    texts: Vec<CString>,
    known: FastMap<Vec<u8>, Name>,
}

impl Names {
    pub fn reserve(&mut self, more: usize) -> Result<(), TryReserveError> {
        self.texts.try_reserve(more).and_then(|()| self.known.try_reserve(more))
    }

    pub fn intern(&mut self, text: &[u8]) -> Name {
        if let Some(&name) = self.known.get(text) {
            return name;
        }
        self.texts.push(CString::new(text).unwrap_or_default());
        *self.known.entry(text.to_vec()).or_insert(Name(self.texts.len() as u32))
    }

    /// Its address never changes.
    pub fn get(&self, name: Name) -> &CStr {
        name.0.checked_sub(1).map_or(c"", |index| &self.texts[index as usize])
    }
}
