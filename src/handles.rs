//! The table behind every handle. A handle is a slot's number and its generation, never an address.
//!
//! Nothing here takes a lock, so it works in a signal handler and in the child of a fork.

use crate::slot::State;
use once_cell::race::OnceBox;
use perfev_core::error::{Error, Result};
use perfev_sys::{SysResult, epoch, epoch_if_known};
use std::marker::PhantomData;
use std::mem::ManuallyDrop;
use std::panic::{AssertUnwindSafe, catch_unwind};
use std::ptr;
use std::sync::atomic::{
    AtomicPtr, AtomicU32, AtomicU64,
    Ordering::{Acquire, Relaxed, Release},
};

const INDEX_BITS: u32 = if usize::BITS == 32 { 15 } else { 20 };
const INDEX_MASK: usize = (1 << INDEX_BITS) - 1;
const CHUNK_SLOTS: usize = 16;
const CHUNK_COUNT: usize = (INDEX_MASK + 1) / CHUNK_SLOTS;
/// The last index is never used, and the bits of an index are inverted: so NULL is no handle.
const MAX_HANDLES: u32 = INDEX_MASK as u32;

/// One for each type of [`Object`]. A slot has room for 1 to 7.
#[derive(Clone, Copy)]
pub enum Kind {
    Events = 1,
    Monitor = 2,
    Command = 3,
    Writer = 4,
    Report = 5,
}

/// What a handle can stand for.
///
/// # Safety
/// No two types may have the same `KIND`, since a slot's pointer is cast to the type that its kind names.
pub unsafe trait Object: Send + Sync + Sized {
    /// Which type a slot holds.
    const KIND: Kind;
    /// The C name, for messages.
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

/// The value of `FREE_LIST` after `list`, with `first` at its head.
fn with_first(list: u64, first: u32) -> u64 {
    (list >> 32).wrapping_add(1) << 32 | u64::from(first)
}

/// The index of a free slot; `None` if all are in use.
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

/// Gives an object a handle.
pub fn insert<T: Object>(object: T) -> Result<*mut T::Handle> {
    let Some((index, slot)) = take_slot().and_then(|index| Some((index, slot(index)?))) else {
        object.shut_down().ok();
        return Err(Error::limit(format!("{MAX_HANDLES} handles are open already")));
    };
    slot.object.store(Box::into_raw(Box::new(object)).cast(), Relaxed);
    slot.made_in.store(epoch(), Relaxed);
    Ok(ptr::without_provenance_mut(
        (slot.state.open(T::KIND as u64) as usize) << INDEX_BITS | !index & INDEX_MASK,
    ))
}

/// Whether an open handle can be used.
#[derive(Clone, Copy, PartialEq)]
pub enum Health {
    Valid,
    /// A call on it has panicked.
    Poisoned,
    /// It was made before a fork, in the parent.
    Inherited,
}

/// Keeps an object alive for the length of a call.
#[repr(transparent)]
pub struct HandleRef<T: Object> {
    slot: &'static Slot,
    kind: PhantomData<T>,
}

#[inline(always)]
fn enter<T: Object>(
    handle: *const T::Handle,
    pin: fn(&State, u64, u64) -> Option<bool>,
) -> Option<(&'static Slot, Health)> {
    let slot = slot(!handle.addr() & INDEX_MASK).filter(|_| T::IS_BUILT)?;
    let is_poisoned = pin(&slot.state, (handle.addr() >> INDEX_BITS) as u64, T::KIND as u64)?;
    let health = if is_poisoned { Health::Poisoned } else { Health::Valid };
    Some((slot, if slot.made_in.load(Relaxed) == epoch() { health } else { Health::Inherited }))
}

/// `None` unless the handle is open, and is a `T`.
#[inline(always)]
pub fn pin<T: Object>(handle: *const T::Handle) -> Option<(HandleRef<T>, Health)> {
    enter::<T>(handle, State::pin).map(|(slot, health)| (HandleRef { slot, kind: PhantomData }, health))
}

/// As [`pin`], in fewer instructions, for a handle that is not poisoned. It may be inherited.
#[inline(always)]
pub fn pin_fast<T: Object>(handle: *const T::Handle) -> Option<HandleRef<T>> {
    let slot = slot(!handle.addr() & INDEX_MASK)?;
    let is_pinned = slot.state.pin_if_valid((handle.addr() >> INDEX_BITS) as u64, T::KIND as u64);
    if is_pinned { Some(HandleRef { slot, kind: PhantomData }) } else { None }
}

/// Runs `action` if the handle is valid. It is never the last to leave, so it frees nothing.
pub fn in_signal_handler<T: Object, R>(
    handle: *const T::Handle,
    action: impl FnOnce(&T) -> SysResult<R>,
) -> SysResult<R> {
    let (slot, health) = enter::<T>(handle, State::pin_in_signal).ok_or(libc::EBADF)?;
    let outcome = match health {
        Health::Valid => {
            // SAFETY: the slot's kind says that the object is a `T`, and the pin keeps it alive.
            let object = unsafe { &*slot.object.load(Relaxed).cast::<T>() };
            catch_unwind(AssertUnwindSafe(|| action(object))).unwrap_or_else(|_| {
                slot.state.poison();
                Err(libc::ENOTRECOVERABLE)
            })
        }
        Health::Poisoned => Err(libc::ENOTRECOVERABLE),
        Health::Inherited => Err(libc::ECHILD),
    };
    slot.state.unpin_in_signal();
    outcome
}

impl<T: Object> HandleRef<T> {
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

    /// As a drop, but always inlined.
    #[inline(always)]
    pub fn release(self) {
        leave::<T>(ManuallyDrop::new(self).slot);
    }
}

impl<T: Object> Drop for HandleRef<T> {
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
