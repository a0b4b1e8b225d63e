//! Resolves perf's event strings to attrs, for one machine. Nothing here opens an event.
//!
//! - [`host::Host`] is the machine: its sysfs, procfs and tracefs.
//! - [`Events`] is a list of resolved events, and [`SharedEvents`] is one that threads share.
//! - An [`Event`] is what the user named. It has a [`Part`], with an attr, for each PMU that counts it.
//! - A [`metrics::Metric`] is a formula over some events of the list.
//!
//! ```
//! use perfev_events::Events;
//! use perfev_events::host::Host;
//!
//! let mut events = Events::new(Host::default());
//! events.add("{task-clock,page-faults}:u", false)?;
//!
//! let faults = &events.list[1];
//! assert_eq!(faults.name, "page-faults:u");
//! assert_eq!(faults.leader, 0);
//! assert_eq!(faults.parts[0].pmu, "software");
//! # Ok::<(), perfev_core::error::Error>(())
//! ```
//!
//! This crate is internal to libperfev, and may change in any release.

#![forbid(unsafe_code)]

mod event;
mod filter;
pub mod host;
mod list;
pub mod metrics;
mod part;
mod resolve;
mod shared;
pub mod spec;
mod tables;

pub use event::{Class, Event};
pub use filter::Filter;
pub use list::{Events, check_count};
pub use part::{Part, family};
pub use resolve::memory_events::substitute_minor_faults;
pub use resolve::names::name_of;
pub use shared::SharedEvents;
