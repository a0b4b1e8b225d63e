//! The engine behind `libperfev.so`. Its only public surface is the C ABI in `include/perfev.h`.
//!
//! A module uses only the rows above its own; `tests/rooms.rs` holds that.

#![deny(unsafe_code)]

mod abi;

mod error;
mod lock;
mod sort;
mod uapi;

mod mem;
mod record;
mod spec;

#[allow(unsafe_code)]
mod sys;

mod command;
mod host;

mod events;

mod plan;
mod stream;

mod file;

mod monitor;
mod report;

#[allow(unsafe_code)]
mod capi;

#[cfg(fuzzing)]
pub use capi::fuzz;
