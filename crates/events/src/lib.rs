//! From an event string and a machine to attrs. Nothing here opens an event.

#![forbid(unsafe_code)]

pub mod host;
mod resolve;
pub mod spec;

pub use resolve::{
    Class, Event, Events, Filter, Part, SharedEvents, check_count, family, name_of, substitute_minor_faults,
};
