//! The table behind every handle. A handle is a slot's number and its generation, never an address.
//!
//! Nothing here takes a lock, so it works in a signal handler and in the child of a fork.

use crate::slot::State;
use once_cell::race::OnceBox;
use perfev_core::error::{Error, Result};
use perfev_sys::{epoch, epoch_if_known};
use std::marker::PhantomData;
use std::mem::ManuallyDrop;
use std::panic::{AssertUnwindSafe, catch_unwind};
use std::ptr;
use std::sync::atomic::{AtomicPtr, AtomicU32, AtomicU64, Ordering::*};

const INDEX_BITS: u32 = if usize::BITS == 32 { 15 } else { 20 };
const INDEX_MASK: usize = (1 << INDEX_BITS) - 1;
const CHUNK_SLOTS: usize = 16;
const CHUNK_COUNT: usize = (INDEX_MASK + 1) / CHUNK_SLOTS;
/// The last index is never used, and the bits of an index are inverted: so NULL is no handle.
const MAX_HANDLES: u32 = INDEX_MASK as u32;

/// What a handle can stand for.
pub trait Object: Send + Sync + Sized {
    /// From 1 to 7.
    const KIND: u64;
    const NAME: &'static str;
    /// False if a Cargo feature leaves it out. Then no handle is of its kind, and its code is never linked.
    const IS_BUILT: bool = true;
    /// The opaque type that C sees.
    type Handle;

    /// The first step of a close, while other calls may still be under way.
    fn shut_down(&self) -> Result<()> {
        Ok(())
    }

    /// All of a close in a forked child: no lock may be taken, and nothing that the parent shares touched.
    fn close_in_child(&self) {}
}

/// One to a cache line, as threads with a monitor each should not slow one another.
#[derive(Default)]
#[repr(align(64))]
struct Slot {
    state: State,
    object: AtomicPtr<()>,
    made_in: AtomicU32,
    next_free: AtomicU32,
    index: u32,
}

static CHUNKS: [OnceBox<[Slot; CHUNK_SLOTS]>; CHUNK_COUNT] = [const { OnceBox::new() }; CHUNK_COUNT];
static NEVER_USED: AtomicU32 = AtomicU32::new(0);
/// The first free slot's index plus one, under a count that makes each value unique.
static FREE_LIST: AtomicU64 = AtomicU64::new(0);

#[inline(always)]
fn slot(index: usize) -> Option<&'static Slot> {
    Some(&CHUNKS[index / CHUNK_SLOTS].get()?[index % CHUNK_SLOTS])
}

fn with_first(list: u64, first: u32) -> u64 {
    (list >> 32).wrapping_add(1) << 32 | u64::from(first)
}

fn take_slot() -> Option<usize> {
    let pop = |list: u64| {
        Some(with_first(list, slot((list as u32).checked_sub(1)? as usize)?.next_free.load(Relaxed)))
    };
    if let Ok(list) = FREE_LIST.fetch_update(Acquire, Acquire, pop) {
        return Some(list as u32 as usize - 1);
    }
    let index = NEVER_USED
        .fetch_update(Relaxed, Relaxed, |used| (used < MAX_HANDLES).then_some(used + 1))
        .ok()? as usize;
    let unused =
        |at: usize| Slot { index: (index / CHUNK_SLOTS * CHUNK_SLOTS + at) as u32, ..Slot::default() };
    CHUNKS[index / CHUNK_SLOTS].get_or_init(|| Box::new(std::array::from_fn(unused)));
    Some(index)
}

pub fn insert<T: Object>(object: T) -> Result<*mut T::Handle> {
    let Some((index, slot)) = take_slot().and_then(|index| Some((index, slot(index)?))) else {
        object.shut_down().ok();
        return Err(Error::limit(format!("{MAX_HANDLES} handles are open already")));
    };
    slot.object.store(Box::into_raw(Box::new(object)).cast(), Relaxed);
    slot.made_in.store(epoch(), Relaxed);
    Ok(ptr::without_provenance_mut((slot.state.open(T::KIND) as usize) << INDEX_BITS | !index & INDEX_MASK))
}

#[derive(Clone, Copy, PartialEq)]
pub enum Health {
    Sound,
    Poisoned,
    /// It was made before a fork, in the parent.
    Inherited,
}

/// Keeps an object alive for the length of a call.
#[repr(transparent)]
pub struct Pin<T: Object> {
    slot: &'static Slot,
    kind: PhantomData<T>,
}

#[inline(always)]
fn enter<T: Object>(
    handle: *const T::Handle,
    pin: fn(&State, u64, u64) -> Option<bool>,
) -> Option<(&'static Slot, Health)> {
    let slot = slot(!handle.addr() & INDEX_MASK).filter(|_| T::IS_BUILT)?;
    let is_poisoned = pin(&slot.state, (handle.addr() >> INDEX_BITS) as u64, T::KIND)?;
    let health = if is_poisoned { Health::Poisoned } else { Health::Sound };
    Some((slot, if slot.made_in.load(Relaxed) == epoch() { health } else { Health::Inherited }))
}

#[inline(always)]
pub fn pin<T: Object>(handle: *const T::Handle) -> Option<(Pin<T>, Health)> {
    enter::<T>(handle, State::pin).map(|(slot, health)| (Pin { slot, kind: PhantomData }, health))
}

/// As [`pin`], in fewer instructions, for a handle that is not poisoned. It may be inherited.
#[inline(always)]
pub fn pin_quickly<T: Object>(handle: *const T::Handle) -> Option<Pin<T>> {
    let slot = slot(!handle.addr() & INDEX_MASK)?;
    let is_pinned = slot.state.pin_if_sound((handle.addr() >> INDEX_BITS) as u64, T::KIND);
    if is_pinned { Some(Pin { slot, kind: PhantomData }) } else { None }
}

/// Runs `action` if the handle is sound. It is never the last to leave, so it frees nothing.
pub fn in_signal_handler<T: Object>(handle: *const T::Handle, action: impl FnOnce(&T)) -> Option<Health> {
    let (slot, health) = enter::<T>(handle, State::pin_in_signal)?;
    if health == Health::Sound {
        // SAFETY: the slot's kind says that the object is a `T`, and the pin keeps it alive.
        action(unsafe { &*slot.object.load(Relaxed).cast::<T>() });
    }
    slot.state.unpin_in_signal();
    Some(health)
}

impl<T: Object> Pin<T> {
    #[inline(always)]
    pub fn object(&self) -> &T {
        // SAFETY: the slot's kind says that the object is a `T`, and this pin keeps it alive.
        unsafe { &*self.slot.object.load(Relaxed).cast::<T>() }
    }

    pub fn poison(&self) {
        self.slot.state.poison();
    }

    /// False if another call has closed it first.
    pub fn mark_closed(&self) -> bool {
        self.slot.state.close()
    }

    /// False in a forked child.
    #[inline(always)]
    pub fn is_own(&self) -> bool {
        self.slot.made_in.load(Relaxed) == epoch_if_known()
    }

    /// As a drop, which a build for size would not inline.
    #[inline(always)]
    pub fn release(self) {
        leave::<T>(ManuallyDrop::new(self).slot);
    }
}

impl<T: Object> Drop for Pin<T> {
    fn drop(&mut self) {
        leave::<T>(self.slot);
    }
}

#[inline(always)]
fn leave<T: Object>(slot: &Slot) {
    if slot.state.unpin() {
        free::<T>(slot);
    }
}

#[cold]
#[inline(never)]
extern "C" fn free<T: Object>(slot: &Slot) {
    // SAFETY: the pointer came from `Box::into_raw`, and the state says that nobody else can reach it.
    let object = unsafe { Box::from_raw(slot.object.load(Relaxed).cast::<T>()) };
    catch_unwind(AssertUnwindSafe(|| drop(object))).ok();
    let push = |list: u64| {
        slot.next_free.store(list as u32, Relaxed);
        Some(with_first(list, slot.index + 1))
    };
    FREE_LIST.fetch_update(Release, Relaxed, push).ok();
}
