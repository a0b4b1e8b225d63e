//! The C boundary: checked handles, checked pointers and sizes, and caught panics. There is no logic here.
//!
//! The comments on the exports become the header, so they carry no rustdoc markup. Each export is unsafe
//! for the one reason that the header's conventions give: a pointer that is not NULL must be valid.

#![allow(clippy::missing_safety_doc)]

mod allocator;
mod arguments;
mod boundary;
/// Test code, which is here because it plays the C caller.
#[cfg(any(test, fuzzing))]
pub mod fuzz;
mod handles;
mod per_thread;
mod slot;
#[cfg(test)]
mod tests;
mod views;

mod command;
mod counting;
mod errors;
mod events;
mod files;
mod host;
mod opening;
mod reports;
mod sampling;

/// What `slot` is built from; the model checker puts its own in their place.
mod sync {
    pub use std::hint::spin_loop;
    pub use std::sync::atomic::AtomicU64;
}
