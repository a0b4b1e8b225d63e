//! Types that all of libperfev's crates share.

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
