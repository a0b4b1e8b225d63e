//! From records to names and totals.
//!
//! A [`Report`] takes a stream of records in time order. It follows each process's mappings and each thread's name
//! through the [`Change`]s among them, finds the file and the symbol of each sample, and totals the samples by sort
//! keys into [`Row`]s. It never opens an event, so it serves live records and recordings alike.
//!
//! This crate is internal to libperfev, and may change in any release.
//!
//! ```
//! use perfev_core::abi::perfev_record;
//! use perfev_data::file::Source;
//! use perfev_profile::{Change, Report};
//!
//! let source = Source { events: Default::default(), features: None, conversion: None };
//! let mut report = Report::new(source, "comm", Default::default())?;
//! report.apply(&Change::Comm { pid: 7, tid: 7, name: b"gzip", exec: true })?;
//! report.add_sample(&perfev_record { pid: 7, tid: 7, period: 1000, ..Default::default() }, &[])?;
//!
//! let (row, texts) = report.row(0)?.unwrap();
//! assert_eq!((row.period, texts[0].as_c_str()), (1000, c"gzip"));
//! # Ok::<(), perfev_core::error::Error>(())
//! ```

#![forbid(unsafe_code)]

mod demangle;
mod dsos;
mod keys;
mod lbr;
mod machine;
mod names;
mod processes;
mod report;
mod symbol_sources;
mod symbol_table;
mod totals;

pub use processes::Change;
pub use report::{Location, Report};
pub use totals::Row;
