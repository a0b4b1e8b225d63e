//! perf's records, and the perf.data files that hold them.

#![forbid(unsafe_code)]

pub mod elf;
mod evsels;
pub mod file;
pub mod mem;
pub mod record;
mod sink;
mod stats;
mod trace;

pub use evsels::id_index_of;
pub use sink::{Flow, Sink, Stop};
pub use stats::Stats;
pub use trace::TraceSamples;
