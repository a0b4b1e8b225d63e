//! What tests use in place of the kernel and the allocator.

mod allocator;
mod faults;
mod kernel;
mod skip;

pub use allocator::{CountingAllocator, allocations_in};
pub use faults::{Faults, Faulty};
pub use kernel::{Fake, FakeEvent};
pub use skip::{has_perf_events, skip};
