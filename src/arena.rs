//! The memory that the C structs of `views` point into.

use perfev_core::abi::{
    perfev_error, perfev_event, perfev_field, perfev_metric, perfev_part, perfev_pmu_cap, perfev_pmu_field,
    perfev_row,
};
use perfev_core::error::Result;
use perfev_core::memory;
use perfev_core::uapi::Attr;
use std::any::Any;
use std::ffi::{CString, c_char};

/// A type that an [`Arena`] may hold.
///
/// # Safety
/// It must be safe to drop on any thread. Raw pointers may be in it, since only C follows them.
pub unsafe trait PlainData: 'static {}

macro_rules! plain_data {
    ($($name:ty),*) => {$(
        // SAFETY: it has only numbers, raw pointers, and memory of its own.
        unsafe impl PlainData for $name {}
    )*};
}
plain_data!(u8, u32, u64, Attr, CString, Vec<u8>);
plain_data!(
    perfev_error,
    perfev_event,
    perfev_field,
    perfev_metric,
    perfev_part,
    perfev_pmu_cap,
    perfev_pmu_field,
    perfev_row
);
// SAFETY: dropping a raw pointer does nothing.
unsafe impl<T: 'static> PlainData for *const T {}

/// Owns arrays whose addresses have been handed out.
#[derive(Default)]
pub struct Arena {
    /// Each is a `Vec` of [`PlainData`].
    arrays: Vec<Box<dyn Any>>,
}

// SAFETY: it holds only `PlainData`, and does nothing with that but drop it.
unsafe impl Send for Arena {}

impl Arena {
    /// Makes room for the arrays of one view.
    pub fn reserve(&mut self) -> Result<()> {
        memory::reserve(&mut self.arrays, 64, "a struct for the caller")
    }

    pub fn array<T: PlainData>(&mut self, items: Vec<T>) -> *const T {
        let start = items.as_ptr();
        self.arrays.push(Box::new(items));
        start
    }

    pub fn one<T: PlainData>(&mut self, item: T) -> *const T {
        self.array(vec![item])
    }

    /// An array of pointers to the items, so that their struct can grow.
    pub fn list<T: PlainData>(&mut self, items: Vec<T>) -> *const *const T {
        let len = items.len();
        let start = self.array(items);
        self.array((0..len).map(|index| start.wrapping_add(index)).collect())
    }

    /// A C string.
    pub fn text(&mut self, text: impl AsRef<[u8]>) -> *const c_char {
        self.array([text.as_ref(), &[0]].concat()).cast()
    }
}

/// A struct that has been made for C, and that stays where it is.
#[derive(Clone, Copy)]
pub struct Lent(usize);

impl Lent {
    pub fn new<T>(pointer: *const T) -> Self {
        Self(pointer.expose_provenance())
    }

    pub fn pointer<T>(self) -> *const T {
        std::ptr::with_exposed_provenance(self.0)
    }
}
