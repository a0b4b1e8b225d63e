//! What to open, as plain data: the options, each attr in its final form, and the kernel's groups.

mod attrs;
mod groups;
mod options;
mod rings;

pub use attrs::{Setup, set_rate};
pub use groups::{Cpus, KernelGroup, Member, split_group};
pub use options::{Options, Scope};
pub use rings::RingSize;
