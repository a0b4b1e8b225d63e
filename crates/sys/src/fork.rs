//! Tells a forked child from its parent without a system call.
//!
//! Each process has an epoch, which it keeps on a page that the kernel zeroes in a forked child. A child finds 0
//! there, and takes a new epoch.

use crate::mapping::{Mapping, WritableMapping};
use crate::process;
use once_cell::race::OnceBox;
use std::sync::Arc;
use std::sync::atomic::Ordering::{Acquire, Relaxed, Release};
use std::sync::atomic::{AtomicPtr, AtomicU32};

/// What [`CURRENT`] points at until the page is mapped.
static ALWAYS_ZERO: AtomicU32 = AtomicU32::new(0);
/// Points at this process's epoch.
static CURRENT: AtomicPtr<AtomicU32> = AtomicPtr::new((&raw const ALWAYS_ZERO).cast_mut());
/// The highest epoch so far. A child inherits it, so that its epoch is above those of all its ancestors.
static HIGHEST: AtomicU32 = AtomicU32::new(0);

/// A number that differs between a process and each of its ancestors, and is never 0.
#[inline]
pub fn epoch() -> u32 {
    match epoch_if_known() {
        0 => new_epoch(),
        known => known,
    }
}

/// As [`epoch`], or 0 if this process has none yet or it would take a system call.
#[inline]
pub fn epoch_if_known() -> u32 {
    // SAFETY: the pointer is to a static, or into a mapping that a static keeps for ever.
    unsafe { &*CURRENT.load(Acquire) }.load(Relaxed)
}

/// Gives this process its epoch. Without `MADV_WIPEONFORK`, the pid serves, and every call comes here.
#[cold]
fn new_epoch() -> u32 {
    static PAGE: OnceBox<Option<WritableMapping>> = OnceBox::new();
    let map_page = || Mapping::wiped_on_fork().map(Arc::new).map(WritableMapping::new);
    let Some(page) = PAGE.get_or_init(|| Box::new(map_page())) else {
        return process::id() as u32;
    };
    let stored = page.control().u32_at(0);
    let candidate = HIGHEST.fetch_add(1, Relaxed) + 1;
    let epoch = match stored.compare_exchange(0, candidate, Relaxed, Relaxed) {
        Ok(_) => candidate,
        Err(set_by_another_thread) => set_by_another_thread,
    };
    CURRENT.store(std::ptr::from_ref(stored).cast_mut(), Release);
    epoch
}
