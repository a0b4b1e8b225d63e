//! The C ABI: checked handles, checked pointers and sizes, caught panics, and the library's data as C structs.
//!
//! Each section of `perfev.h` has a module here with its exports. Their comments become the header, so they carry
//! no rustdoc markup. An export that takes a pointer is unsafe for the one reason that the header's conventions
//! give: a pointer that is not NULL must be valid. A handle is checked, and so needs no such promise.

#![allow(clippy::missing_safety_doc)]

mod allocator;
mod arena;
mod arguments;
mod boundary;
/// Test code, which is here because it plays the C caller.
#[cfg(any(test, fuzzing))]
pub mod fuzz;
mod handles;
mod options;
mod per_thread;
mod report_input;
mod slot;
#[cfg(test)]
mod tests;
mod views;

mod command;
mod control;
mod counting;
mod errors;
mod events;
mod files;
mod host;
mod metrics;
mod opening;
mod reports;
mod sampling;

/// What `slot` is built from; the model checker puts its own in their place.
mod sync {
    pub use std::hint::spin_loop;
    pub use std::sync::atomic::AtomicU64;
}
