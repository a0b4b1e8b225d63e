//! perf's records, and the perf.data files that hold them.
//!
//! - [`record::Decoder`] turns a record's words into a [`record::Record`]. [`record::IdIndex`] tells it which
//!   event wrote the record, and so how the record is laid out.
//! - [`file::Reader`] replays a recording into a [`Sink`], and [`file::Writer`] writes one.
//! - [`TraceSamples`] turns Arm SPE trace data into samples.
//!
//! ```
//! use perfev_core::abi::{PERFEV_RECORD_SAMPLE, PERFEV_SAMPLE_IP};
//! use perfev_core::uapi::{Attr, SW_CPU_CLOCK, TYPE_SOFTWARE};
//! use perfev_data::record::{self, Body, Decoder, Evsel, IdIndex};
//!
//! let attr = Attr { sample_type: PERFEV_SAMPLE_IP, rate: 1000, ..Attr::new(TYPE_SOFTWARE, SW_CPU_CLOCK) };
//! let mut id_index = IdIndex::default();
//! id_index.add(Evsel::new(0, 0, &attr), &[]);
//!
//! let words = [record::header(PERFEV_RECORD_SAMPLE, 0, 16), 0x40_1000];
//! let mut counts = Vec::new();
//! let mut decoder = Decoder::new(&mut id_index, &mut counts, 0);
//! decoder.decode(&words).expect("the sample is whole");
//! assert!(matches!(decoder.view(&words).body(), Body::Sample(sample) if sample.ip == 0x40_1000));
//! ```
//!
//! This crate is internal to libperfev, and may change in any release.

#![forbid(unsafe_code)]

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
pub use trace::{KnownCores, TraceSamples};
