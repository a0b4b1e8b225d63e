//! Types that all of libperfev's crates share.
//!
//! - [`abi`] has the structs and constants of `perfev.h`, and [`uapi`] those of the kernel.
//! - [`error::Error`] is the one error type.
//! - [`Reading`] is a counter as the kernel gives it, and [`Count`] as a caller gets it.
//! - [`lock::Mutex`] is safe across a fork, and [`memory`] grows tables without aborting.
//!
//! This crate is internal to libperfev, and may change in any release.

#![forbid(unsafe_code)]

pub mod abi;
mod count;
pub mod error;
pub mod lock;
pub mod memory;
mod reading;
pub mod uapi;

pub use count::{Count, Status};
pub use reading::Reading;
