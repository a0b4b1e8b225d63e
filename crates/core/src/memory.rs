//! Growing a table whose size a caller or a file chooses, without aborting when memory runs out.
//!
//! Rust aborts when an allocation fails. So the C library's allocator serves small requests from a reserve once
//! `malloc` has failed, and calls [`note_shortage`]. A loop that grows its table through this module then stops
//! before the reserve is used up. In a Rust program nothing notes a shortage, and this is plain `try_reserve`.

use crate::error::{Error, Result};
use std::sync::atomic::{AtomicUsize, Ordering::Relaxed};

/// How many allocations the reserve has served.
static SHORTAGES: AtomicUsize = AtomicUsize::new(0);
/// The value of `SHORTAGES` when memory was last seen to be available.
static RECOVERED_AT: AtomicUsize = AtomicUsize::new(0);

/// For the allocator: `malloc` has just failed.
pub fn note_shortage() {
    SHORTAGES.fetch_add(1, Relaxed);
}

/// A count that rises with each [`note_shortage`].
pub fn shortages() -> usize {
    SHORTAGES.load(Relaxed)
}

/// Fails if `malloc` has failed before, and still does. `what` follows "there is no memory for".
#[inline]
pub fn check_shortage(what: &str) -> Result<()> {
    /// Enough for any one step of a loop.
    const PROBE_BYTES: usize = 128 << 10;
    let before = shortages();
    if RECOVERED_AT.load(Relaxed) != before {
        probe(PROBE_BYTES, what)?;
        RECOVERED_AT.store(before, Relaxed);
    }
    Ok(())
}

/// Fails unless `malloc` itself can provide this many bytes now.
#[cold]
pub fn probe(bytes: usize, what: &str) -> Result<()> {
    let before = shortages();
    let mut block: Vec<u8> = Vec::new();
    // Without `black_box`, the optimiser removes an allocation that is never used.
    let is_granted = std::hint::black_box(&mut block).try_reserve_exact(bytes).is_ok();
    if is_granted && shortages() == before { Ok(()) } else { Err(Error::no_memory(what)) }
}

/// As `Vec::reserve`.
#[inline]
pub fn reserve<T>(vector: &mut Vec<T>, more: usize, what: &str) -> Result<()> {
    check_shortage(what)?;
    vector.try_reserve(more).map_err(|_| Error::no_memory(what))
}

/// As `Vec::push`.
#[inline]
pub fn push<T>(vector: &mut Vec<T>, item: T, what: &str) -> Result<()> {
    reserve(vector, 1, what)?;
    vector.push(item);
    Ok(())
}

/// As `Vec::extend_from_slice`.
#[inline]
pub fn extend<T: Copy>(vector: &mut Vec<T>, items: &[T], what: &str) -> Result<()> {
    reserve(vector, items.len(), what)?;
    vector.extend_from_slice(items);
    Ok(())
}

/// As `Iterator::collect`.
pub fn collect<T>(items: impl IntoIterator<Item = T>, what: &str) -> Result<Vec<T>> {
    let items = items.into_iter();
    let mut vector = Vec::new();
    reserve(&mut vector, items.size_hint().0, what)?;
    for item in items {
        push(&mut vector, item, what)?;
    }
    Ok(vector)
}
