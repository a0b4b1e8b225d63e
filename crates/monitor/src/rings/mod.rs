//! Mapping the rings, redirecting descriptors to them, and knowing when they must be emptied.
//!
//! Start at `buffers`. What happens to the records is in `stream`.

pub mod buffers;
pub mod schedule;
pub mod synthesize;
mod watch;
pub mod writers;
