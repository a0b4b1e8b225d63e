//! Tells a forked child from its parent without a system call.

use super::{Mapping, process};
use once_cell::race::OnceBox;
use std::sync::atomic::{AtomicPtr, AtomicU32, Ordering::*};

static ALWAYS_ZERO: AtomicU32 = AtomicU32::new(0);
/// Points at this process's epoch, on a page that the kernel zeroes in a child.
static CURRENT: AtomicPtr<AtomicU32> = AtomicPtr::new((&raw const ALWAYS_ZERO).cast_mut());
/// Inherited across a fork, so that a child's epoch is above all of its ancestors'.
static LAST_GIVEN: AtomicU32 = AtomicU32::new(0);

/// A number that differs between a process and any that it descends from, and is never 0.
#[inline(always)]
pub fn epoch() -> u32 {
    match epoch_if_known() {
        0 => new_epoch(),
        known => known,
    }
}

/// As [`epoch`], or 0 if it would take a system call.
#[inline(always)]
pub fn epoch_if_known() -> u32 {
    // SAFETY: the pointer is to a static, or into a mapping that a static keeps for ever.
    unsafe { &*CURRENT.load(Acquire) }.load(Relaxed)
}

#[cold]
fn new_epoch() -> u32 {
    static PAGE: OnceBox<Option<Mapping>> = OnceBox::new();
    let Some(page) = PAGE.get_or_init(|| Box::new(Mapping::wiped_on_fork())) else {
        return process::id() as u32;
    };
    let (cell, fresh) = (page.control().u32_at(0), LAST_GIVEN.fetch_add(1, Relaxed) + 1);
    let epoch = cell.compare_exchange(0, fresh, Relaxed, Relaxed).map_or_else(|other| other, |_| fresh);
    CURRENT.store(std::ptr::from_ref(cell).cast_mut(), Release);
    epoch
}
