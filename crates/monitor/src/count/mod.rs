//! The open descriptors, and their counts: switching, reading, scaling and summing them into rows.

pub mod attachments;
pub mod counters;
pub mod fast_path;
pub mod open_group;
pub mod rows;
mod scaling;
pub mod shared;
pub mod switches;
