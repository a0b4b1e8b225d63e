//! What tests use in place of the kernel and the allocator.
//!
//! There is one fake kernel, [`Fake`]. Given a [`Machine`], it refuses as `drivers` says, and counts as `schedule`
//! does. [`Faulty`] is the real kernel with one call that fails.

mod allocator;
mod drivers;
mod faults;
mod kernel;
mod machine;
mod rights;
mod schedule;
mod skip;

pub use allocator::{CountingAllocator, allocations_in};
pub use drivers::Accepted;
pub use faults::{Faults, Faulty};
pub use kernel::{Fake, FakeEvent};
pub use machine::{Driver, Machine, ModelPmu};
pub use rights::WithoutFileRights;
pub use schedule::Stay;
pub use skip::{has_perf_events, skip};
