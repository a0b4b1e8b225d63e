//! What a machine says about itself in sysfs, procfs and tracefs. Files are read only when they are needed.

pub(crate) mod alias;
mod cgroup;
pub(crate) mod cpus;
pub(crate) mod field;
pub(crate) mod files;
mod limits;
pub(crate) mod machine;
mod maps;
pub(crate) mod pmu;
mod procfs;
mod topology;
mod trace_format;
pub(crate) mod tracefs;
#[cfg(any(test, feature = "fake"))]
pub mod tree;

pub use cpus::CpuSet;
pub use field::Field;
pub use files::{open as open_file, open_unless_short};
pub use limits::Limits;
pub use machine::Host;
pub use maps::{Region, regions};
pub use pmu::{Pmu, PmuKind};
pub use procfs::{Module, TaskState};
pub use topology::Node;
pub use trace_format::{TraceField, parse_trace_fields};
