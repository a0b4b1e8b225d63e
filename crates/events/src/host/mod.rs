//! What a machine says about itself in sysfs, procfs and tracefs, read lazily from under a root.

mod cpus;
mod files;
mod limits;
mod pmu;
mod procfs;
mod tracefs;

pub use cpus::CpuSet;
pub use files::open as open_file;
pub use limits::Limits;
pub use pmu::{Alias, Field, Pmu, PmuKind};
pub use procfs::{Region, regions};
pub use tracefs::{TraceField, parse_trace_fields};

use perfev_core::error::Result;
use std::ffi::OsStr;
use std::path::{Path, PathBuf};

#[derive(Clone, Debug, Default)]
pub struct Host {
    /// `None` is this machine.
    pub root: Option<PathBuf>,
    pub tracefs: Option<PathBuf>,
    pub pmus: Option<PathBuf>,
    /// `PERFEV_HOST_*`.
    pub flags: u32,
}

impl Host {
    /// A misspelt folder would otherwise look like a machine with nothing on it.
    pub fn check(&self) -> Result<()> {
        let missing = [&self.root, &self.pmus]
            .into_iter()
            .flatten()
            .find_map(|folder| Some((folder, files::open(&folder.join(".")).err()?)));
        missing.map_or(Ok(()), |(folder, error)| Err(files::unreadable(folder, files::errno_of(error))))
    }

    /// An absolute path, as it lies under the root.
    pub fn path(&self, absolute: &str) -> PathBuf {
        self.file_path(absolute.as_ref())
    }

    pub fn file_path(&self, absolute: &OsStr) -> PathBuf {
        let path = Path::new(absolute);
        self.root
            .as_ref()
            .map_or_else(|| path.into(), |root| root.join(path.strip_prefix("/").unwrap_or(path)))
    }

    /// A one-value file, trimmed; `None` if it cannot be read.
    pub fn value(&self, absolute: &str) -> Option<String> {
        files::read_value(&self.path(absolute)).ok()
    }

    pub fn bytes(&self, absolute: &str) -> Option<Vec<u8>> {
        files::read_all(&self.path(absolute)).ok()
    }
}

#[cfg(any(test, feature = "fake"))]
pub mod tree;
