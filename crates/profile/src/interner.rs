//! Values that are stored once, and then known by their index.

use perfev_core::error::{Error, Result};
use perfev_core::memory;
use rustc_hash::FxHashMap;
use std::borrow::Borrow;
use std::hash::Hash;
use std::ops::{Deref, DerefMut};

const WHAT: &str = "the report's tables";

/// A list of values in the order in which their keys were first seen. It is used as a slice.
#[derive(Clone)]
pub struct Interner<Key, Value> {
    values: Vec<Value>,
    indices: FxHashMap<Key, u32>,
}

impl<Key, Value> Default for Interner<Key, Value> {
    fn default() -> Self {
        Self { values: Vec::new(), indices: FxHashMap::default() }
    }
}

impl<Key: Hash + Eq, Value> Interner<Key, Value> {
    #[inline]
    pub fn find<Borrowed: Hash + Eq + ?Sized>(&self, key: &Borrowed) -> Option<u32>
    where
        Key: Borrow<Borrowed>,
    {
        self.indices.get(key).copied()
    }

    /// Appends a value, which replaces any earlier one of this key in later lookups.
    pub fn add(&mut self, key: Key, value: Value) -> Result<u32> {
        // The highest index stands for none.
        let index = u32::try_from(self.values.len() + 1).map_err(|_| Error::no_memory(WHAT))? - 1;
        self.indices.try_reserve(1).map_err(|_| Error::no_memory(WHAT))?;
        memory::push(&mut self.values, value, WHAT)?;
        self.indices.insert(key, index);
        Ok(index)
    }

    #[inline]
    pub fn find_or_add(&mut self, key: Key, make: impl FnOnce() -> Value) -> Result<u32> {
        self.find(&key).map_or_else(|| self.add(key, make()), Ok)
    }
}

impl<Key, Value> Deref for Interner<Key, Value> {
    type Target = [Value];

    fn deref(&self) -> &[Value] {
        &self.values
    }
}

impl<Key, Value> DerefMut for Interner<Key, Value> {
    fn deref_mut(&mut self) -> &mut [Value] {
        &mut self.values
    }
}
