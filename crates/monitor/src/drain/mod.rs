//! Getting records to the consumer: who that is, where it sleeps, and where its records come from.
//!
//! Start at `consumer`. One pass over a live monitor's rings is prepared in `pass`, and made in `stream`.

pub mod consumer;
pub mod halt;
pub mod pass;
pub mod queue;
pub mod replay;
pub mod shared_sleep;
pub mod source;
pub mod subscriber;
pub mod waiter;
