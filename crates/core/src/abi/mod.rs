//! The structs and constants of `perfev.h`, under their C names: plain data that every crate shares.
//!
//! The comments in these files become the header, so they carry no rustdoc markup.

#![allow(non_camel_case_types)]
#![allow(missing_docs, reason = "the header documents families of constants and members together")]

mod command;
mod control;
mod counting;
mod errors;
mod events;
mod files;
mod host;
mod metrics;
mod opening;
mod records;
mod reports;
mod sampling;

pub use command::*;
pub use control::*;
pub use counting::*;
pub use errors::*;
pub use events::*;
pub use files::*;
pub use host::*;
pub use metrics::*;
pub use opening::*;
pub use records::*;
pub use reports::*;
pub use sampling::*;

/// The `size` member of a struct that the library fills in.
pub const fn size_field<T>() -> u32 {
    size_of::<T>() as u32
}
