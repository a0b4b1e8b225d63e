//! A file in a PMU's `events` folder, which gives a name to some terms.

use super::files;
use perfev_core::error::{Error, Result};
use std::path::PathBuf;

const SCALE: &str = ".scale";
const UNIT: &str = ".unit";
const PER_PACKAGE: &str = ".per-pkg";
const SNAPSHOT: &str = ".snapshot";

/// Whether a file describes an alias, rather than being one.
pub(super) fn is_info_file(name: &str) -> bool {
    [SCALE, UNIT, PER_PACKAGE, SNAPSHOT].iter().any(|suffix| name.ends_with(suffix))
}

/// One of a PMU's named events.
#[derive(Debug)]
pub struct Alias {
    pub name: String,
    /// The text of the file, such as `event=0x3c,umask=1`.
    pub terms: String,
    pub path: PathBuf,
}

impl Alias {
    /// What its counts are multiplied by.
    pub fn scale(&self) -> Result<f64> {
        let path = self.info_file(SCALE);
        let Some(text) = files::optional_value(&path)? else { return Ok(1.0) };
        match text.parse::<f64>() {
            Ok(scale) if scale.is_finite() => Ok(scale),
            _ => Err(files::malformed(&path, &text, "a number")),
        }
    }

    /// The unit of its scaled counts, which may be empty.
    pub fn unit(&self) -> Result<String> {
        Ok(files::optional_value(&self.info_file(UNIT))?.unwrap_or_default())
    }

    /// Whether all CPUs of a package read the same counter.
    pub fn is_per_package(&self) -> Result<bool> {
        self.flag(PER_PACKAGE)
    }

    /// Whether its value is a level, and not a count that adds up.
    pub fn is_snapshot(&self) -> Result<bool> {
        self.flag(SNAPSHOT)
    }

    /// The error for terms that cannot be used.
    pub fn malformed(&self, expected: &str) -> Error {
        files::malformed(&self.path, &self.terms, expected)
    }

    /// Whether the file is there and does not hold 0.
    fn flag(&self, suffix: &str) -> Result<bool> {
        Ok(files::optional_value(&self.info_file(suffix))?.is_some_and(|text| text != "0"))
    }

    fn info_file(&self, suffix: &str) -> PathBuf {
        self.path.with_file_name(format!("{}{suffix}", self.name))
    }
}
