//! What is measured, and how that changes: threads that exit, CPUs that go offline, and targets that are added
//! and removed.

pub mod context;
pub mod cpus;
pub mod hotplug;
pub mod late_close;
pub mod lifetime;
pub mod threads;
