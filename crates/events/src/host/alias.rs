//! A name for some terms: a file in a PMU's `events` folder, or an entry of a vendor's table.

use super::files;
use crate::tables::entries::bad_table;
use perfev_core::abi::{PERFEV_EVENT_PER_PACKAGE, PERFEV_EVENT_SNAPSHOT};
use perfev_core::error::{Error, Result, quote};
use std::path::{Path, PathBuf};
use std::sync::Arc;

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
    /// Such as `event=0x3c,umask=1`.
    pub terms: String,
    pub source: Source,
}

/// Where an alias is defined.
#[derive(Debug)]
pub enum Source {
    /// In this file. Those beside it are read only when the alias is used.
    Sysfs(PathBuf),
    /// In a vendor's table.
    Table { file: Arc<str>, name: String, info: Info },
}

/// What is known of an alias beyond its terms.
#[derive(Clone, Debug)]
pub struct Info {
    /// What its counts are multiplied by.
    pub scale: f64,
    /// The unit of its scaled counts, which may be empty.
    pub unit: String,
    /// `PERFEV_EVENT_*`.
    pub flags: u64,
    pub description: String,
}

impl Alias {
    /// Its scale, unit and flags.
    pub fn info(&self) -> Result<Info> {
        match &self.source {
            Source::Sysfs(path) => read_info(path),
            Source::Table { info, .. } => Ok(info.clone()),
        }
    }

    /// The error for terms that cannot be used.
    pub fn malformed(&self, expected: &str) -> Error {
        match &self.source {
            Source::Sysfs(path) => files::malformed(path, &self.terms, expected),
            Source::Table { file, name, .. } => {
                let problem = format!("it means {}, not {expected}", quote(&self.terms));
                bad_table(file, &format!("the event {}", quote(name)), &problem)
            }
        }
    }
}

fn read_info(alias: &Path) -> Result<Info> {
    let beside = |suffix: &str| {
        let mut path = alias.as_os_str().to_owned();
        path.push(suffix);
        PathBuf::from(path)
    };
    let flag_if_set = |suffix: &str, flag: u64| {
        files::optional_value(&beside(suffix))
            .map(|text| if text.is_some_and(|text| text != "0") { flag } else { 0 })
    };
    let scale = match files::optional_value(&beside(SCALE))? {
        Some(text) => (text.parse::<f64>().ok().filter(|scale| scale.is_finite()))
            .ok_or_else(|| files::malformed(&beside(SCALE), &text, "a number"))?,
        None => 1.0,
    };
    Ok(Info {
        scale,
        unit: files::optional_value(&beside(UNIT))?.unwrap_or_default(),
        flags: flag_if_set(PER_PACKAGE, PERFEV_EVENT_PER_PACKAGE)?
            | flag_if_set(SNAPSHOT, PERFEV_EVENT_SNAPSHOT)?,
        description: String::new(),
    })
}
