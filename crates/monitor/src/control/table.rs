//! A table by thread id that a signal handler can read while another thread changes it.

use once_cell::race::OnceBox;
use perfev_core::error::{Error, Result};
use perfev_core::memory;
use std::sync::atomic::{AtomicI32, Ordering::SeqCst};
use std::sync::{PoisonError, RwLock};

const WHAT: &str = "the table of threads";
/// The key of a free slot.
const FREE: i32 = i32::MIN;
/// A key is in one of this many adjacent slots of a level.
const PROBES: usize = 8;
/// Each level has four times the slots of the one before it. The last has room for all of Linux's 2^22 threads.
const LEVELS: usize = 12;

/// One place in the table.
struct Slot<T> {
    key: AtomicI32,
    /// Readers only try this lock. So they never wait, and a writer waits for those that are inside.
    value: RwLock<Option<T>>,
}

/// A hash table that grows by adding levels, so that no slot ever moves.
///
/// Only one thread at a time may insert or remove. While it does so for a key, readers find that key absent.
pub struct Table<T> {
    levels: [OnceBox<Vec<Slot<T>>>; LEVELS],
}

impl<T> Default for Table<T> {
    fn default() -> Self {
        Self { levels: [const { OnceBox::new() }; LEVELS] }
    }
}

/// The slots of a level that may have `key`.
fn probe<T>(level: &[Slot<T>], key: i32) -> impl Iterator<Item = &Slot<T>> {
    /// 2^64 divided by the golden ratio, for Fibonacci hashing.
    const HASH_MULTIPLIER: u64 = 0x9e37_79b9_7f4a_7c15;
    let first = ((key as u64).wrapping_mul(HASH_MULTIPLIER) >> 32) as usize;
    (0..PROBES).map(move |step| &level[first.wrapping_add(step) % level.len()])
}

impl<T> Slot<T> {
    fn replace(&self, value: Option<T>) -> Option<T> {
        std::mem::replace(&mut self.value.write().unwrap_or_else(PoisonError::into_inner), value)
    }
}

impl<T> Table<T> {
    fn levels(&self) -> impl Iterator<Item = &[Slot<T>]> {
        self.levels.iter().map_while(OnceBox::get).map(Vec::as_slice)
    }

    fn slot_of(&self, key: i32) -> Option<&Slot<T>> {
        self.levels().flat_map(|level| probe(level, key)).find(|slot| slot.key.load(SeqCst) == key)
    }

    /// Runs `read` on the value of `key`, if there is one.
    pub fn with<R>(&self, key: i32, read: impl FnOnce(&T) -> R) -> Option<R> {
        let slot = self.slot_of(key)?;
        let value = slot.value.try_read().ok()?;
        // The slot may have gone to another key before it was locked.
        value.as_ref().filter(|_| slot.key.load(SeqCst) == key).map(read)
    }

    /// Runs `read` on every value.
    pub fn for_each(&self, mut read: impl FnMut(&T)) {
        for slot in self.levels().flatten().filter(|slot| slot.key.load(SeqCst) != FREE) {
            if let Ok(Some(value)) = slot.value.try_read().as_deref() {
                read(value);
            }
        }
    }

    /// Adds a key that the table does not have.
    pub fn insert(&self, key: i32, value: T) -> Result<()> {
        for (depth, level) in self.levels.iter().enumerate() {
            let free_slots =
                (0..PROBES << (2 * depth)).map(|_| Slot { key: FREE.into(), value: RwLock::new(None) });
            let level = level.get_or_try_init(|| memory::collect(free_slots, WHAT).map(Box::new))?;
            if let Some(slot) = probe(level, key).find(|slot| slot.key.load(SeqCst) == FREE) {
                slot.key.store(key, SeqCst);
                slot.replace(Some(value));
                return Ok(());
            }
        }
        Err(Error::no_memory(WHAT))
    }

    /// Takes a value out, once its readers have left.
    pub fn remove(&self, key: i32) -> Option<T> {
        let slot = self.slot_of(key)?;
        let value = slot.replace(None);
        slot.key.store(FREE, SeqCst);
        value
    }

    /// Drops every value, once its readers have left.
    pub fn clear(&self) {
        for slot in self.levels().flatten().filter(|slot| slot.key.load(SeqCst) != FREE) {
            slot.replace(None);
            slot.key.store(FREE, SeqCst);
        }
    }
}

#[test]
fn keys_are_found_through_growth_and_removal() {
    let table = Table::default();
    for key in -1..5000 {
        table.insert(key * 7, key).unwrap();
    }
    for key in (0..5000).step_by(2) {
        assert_eq!(table.remove(key * 7), Some(key));
    }
    for key in -1..5000 {
        assert_eq!(table.with(key * 7, |&value| value), (key % 2 != 0).then_some(key));
    }
    let mut left = 0;
    table.for_each(|_| left += 1);
    assert_eq!(left, 2501);
}
