//! What to open, as plain data: each attr in its final form, the kernel's groups and their CPUs, and ring sizes.

pub mod attrs;
pub mod cpus;
pub mod groups;
pub mod rates;
pub mod raw_attrs;
pub mod rings;
pub mod topdown;
