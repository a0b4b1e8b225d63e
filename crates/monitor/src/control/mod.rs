//! What a signal handler may do: start, stop and re-arm one thread's events, change their rates, and take a record.
//!
//! A handler may have interrupted any holder of any lock, so nothing on these paths waits or allocates. They work on
//! a copy of each thread's descriptors, which `table` keeps alive for as long as a call uses it.

pub mod controls;
pub mod periods;
mod table;
mod target_control;
