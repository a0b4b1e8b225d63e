//! From records to stacks, names and totals.
//!
//! A [`Symbolizer`] takes a stream of records in time order. It follows each process's mappings and each thread's
//! name through the [`Change`]s among them, and gives a [`Sample`]'s stack as [`Frame`]s. A [`Report`] has one, and
//! totals the samples by sort keys into [`Row`]s, and by stack. Neither opens an event, so they serve live records
//! and recordings alike.
//!
//! This crate is internal to libperfev, and may change in any release.
//!
//! ```
//! use perfev_core::abi::perfev_record;
//! use perfev_data::file::Source;
//! use perfev_profile::{Change, Report, ReportOptions, Sample};
//!
//! let source = Source { events: Default::default(), features: None, conversion: None };
//! let mut report = Report::new(source, ReportOptions { keys: "comm", ..Default::default() })?;
//! report.apply(&Change::Comm { pid: 7, tid: 7, name: b"gzip", exec: true })?;
//! report.add_sample(&Sample::bare(&perfev_record { pid: 7, tid: 7, period: 1000, ..Default::default() }))?;
//!
//! let (row, texts) = report.row(0)?.unwrap();
//! assert_eq!((row.own.period, texts[0].as_c_str()), (1000, c"gzip"));
//! # Ok::<(), perfev_core::error::Error>(())
//! ```

#![forbid(unsafe_code)]

// What is mapped where.
mod dsos;
mod finder;
mod input;
mod machine;
mod processes;
mod symbols;
mod warnings;

// From a sample to its frames.
mod lbr;
mod places;
mod stacks;
mod symbolizer;
mod unwind;

// What is made of them.
mod baseline;
mod export;
mod options;
mod report;
mod rewriter;
mod totals;
mod trace_text;

mod interner;
mod names;

pub use input::{Change, Sample};
pub use options::ReportOptions;
pub use perfev_elf::Mapping;
pub use report::{Report, TreeNode};
pub use rewriter::RewritingWriter;
pub use symbolizer::{Frame, Symbolizer};
pub use totals::rows::{Row, Sum};
pub use totals::subtree::Direction;
pub use trace_text::format_payload;
