//! From a syntax tree and a machine to events.
//!
//! Start at [`groups`], which has [`items`] pick the module for each kind of name, and then calls [`finish`].

pub mod arm_names;
pub mod discover;
pub mod errors;
mod finish;
pub mod generic;
pub mod groups;
mod items;
pub mod memory_events;
pub mod names;
mod pmu_events;
mod pmus;
pub mod probes;
pub mod resolver;
mod terms;
#[cfg(test)]
mod tests;
mod timers;
mod tracepoints;
mod uprobes;
pub mod vendor;
