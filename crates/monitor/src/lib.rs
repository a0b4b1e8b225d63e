//! Linux perf events: open them, read their counts, and drain their records.
//!
//! This is the Rust API of libperfev, and `perfev.h` is built on it. Start at [`Monitor`], which is opened from an
//! event string or an [`Events`] list, with [`Options`]. It gives [`Count`]s and [`Record`]s.
//!
//! # Counting
//!
//! ```no_run
//! use perfev_monitor::{Count, Monitor, Options, ReadBy};
//!
//! let monitor = Monitor::open("{task-clock,page-faults}:u", &Options::default())?;
//! monitor.enable()?;
//! let work = vec![1u8; 1 << 20];
//! monitor.disable()?;
//!
//! let mut counts = [Count::default(); 2];
//! monitor.read(ReadBy::TOTAL, &mut counts)?;
//! println!("{} bytes took {} ns and {} faults", work.len(), counts[0].value, counts[1].value);
//! # Ok::<(), perfev_monitor::Error>(())
//! ```
//!
//! # Sampling
//!
//! ```no_run
//! use perfev_monitor::{Body, Drained, Monitor, Options, SampleFields};
//! use std::ops::ControlFlow;
//!
//! let mut options = Options::default();
//! options.freq = 999;
//! options.sample = SampleFields::CALLCHAIN;
//! options.pids = vec![1234];
//! let monitor = Monitor::open("cpu-clock:u", &options)?;
//! monitor.enable()?;
//!
//! let mut deepest = 0;
//! let mut note_depth = |record: perfev_monitor::Record<'_>| {
//!     if let Body::Sample(sample) = record.body() {
//!         deepest = deepest.max(sample.callchain.len());
//!     }
//!     ControlFlow::Continue(())
//! };
//! while monitor.drain(None, &mut note_depth)? != Drained::Ended {}
//! # Ok::<(), perfev_monitor::Error>(())
//! ```
//!
//! A record borrows the ring, so it cannot leave the closure:
//!
//! ```compile_fail,E0521
//! # let monitor = perfev_monitor::Monitor::open("cpu-clock", &Default::default()).unwrap();
//! let mut kept = Vec::new();
//! monitor.drain(None, |record| {
//!     kept.push(record);
//!     std::ops::ControlFlow::Continue(())
//! });
//! ```
//!
//! What is documented here keeps working in every later release. The other `perfev-*` crates are internal.

#![deny(unsafe_code)]

mod background;
mod control;
mod count;
mod drain;
mod events;
mod monitor;
mod open;
mod open_events;
mod options;
mod plan;
mod rings;
mod stream;
#[cfg(feature = "symbols")]
mod symbolizer;
mod target;
#[cfg(test)]
mod tests;

pub use control::controls::Control;
pub use drain::consumer::Drained;
pub use events::{Event, Events, Metric, MetricValue};
pub use monitor::{Monitor, WaitOutcome};
pub use options::{Clock, Flags, Options, ReadBy, SampleFields, Scope};
pub use perfev_core::abi::{
    PERFEV_DESCRIPTOR_RING as DESCRIPTOR_RING, perfev_descriptor as Descriptor, perfev_stats as Stats,
};
pub use perfev_core::error::{Detail, Error, Result};
pub use perfev_core::{Count, Status};
pub use perfev_data::record::{Body, Comm, Ksymbol, Lost, Mmap, Record, Sample, Switch, Task};
pub use perfev_sys::{OpenFn, OpenRequest, SoleReader};
#[cfg(feature = "symbols")]
pub use {
    perfev_profile::Frame,
    symbolizer::{StackEnd, SymbolOptions, Symbolizer},
};

#[doc(hidden)]
pub use {count::fast_path::FastPath, count::rows::RowSlot, monitor::forked};
