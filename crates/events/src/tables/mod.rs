//! The vendors' tables of events and metrics, as perf, Intel and Arm publish them.
//!
//! [`folder`] finds the files, [`mapfile`] chooses those of one CPU by its [`cpu_id`], `json` parses them into
//! [`entries`], and [`Tables`] keeps what has been read. docs/vendor-events.md describes the layouts.

pub mod cpu_id;
pub mod entries;
mod folder;
#[cfg(feature = "tables")]
mod json;
mod mapfile;
#[cfg(feature = "tables")]
mod terms;
#[cfg(all(test, feature = "tables"))]
mod tests;

use crate::host::machine::Host;
use cpu_id::CpuId;
use entries::TableFile;
use folder::Folder;
use mapfile::Choice;
use perfev_core::error::Result;
use std::collections::BTreeMap;
use std::sync::Arc;

/// Which of a CPU's files are read. The core's are a fraction of the whole, and hold the names that most people type.
#[derive(Clone, Copy, PartialEq)]
pub enum Files {
    /// Those whose names speak neither of the uncore nor of metrics.
    Likely,
    All,
}

/// The files that have been chosen and read so far. Nothing is read before it is asked for.
#[derive(Clone, Default)]
pub struct Tables {
    /// By CPU; `None` is the system's own devices.
    choices: BTreeMap<Option<CpuId>, Arc<[Choice]>>,
    /// By path and PMU.
    files: BTreeMap<(String, Option<&'static str>), Arc<TableFile>>,
}

impl Tables {
    /// The tables of one type of CPU, or with `None` those of devices that `Compat` identifies.
    pub fn of(&mut self, host: &Host, id: Option<&CpuId>, which: Files) -> Result<Vec<Arc<TableFile>>> {
        let Some(folder) = Folder::find(host)? else { return Ok(Vec::new()) };
        let choices = match self.choices.get(&id.cloned()) {
            Some(known) => Arc::clone(known),
            None => {
                let chosen =
                    id.map_or_else(|| mapfile::of_devices(&folder), |id| mapfile::of_cpu(&folder, id))?;
                Arc::clone(self.choices.entry(id.cloned()).or_insert(chosen.into()))
            }
        };
        let is_wanted = |choice: &&Choice| {
            let name = choice.path.rsplit('/').next().unwrap_or_default();
            which == Files::All || !(name.contains("uncore") || name.contains("metric"))
        };
        choices.iter().filter(is_wanted).map(|choice| self.file(&folder, choice)).collect()
    }

    fn file(&mut self, folder: &Folder, choice: &Choice) -> Result<Arc<TableFile>> {
        let key = (choice.path.clone(), choice.core_pmu);
        if let Some(known) = self.files.get(&key) {
            return Ok(Arc::clone(known));
        }
        let mut file = parse(&folder.read(&choice.path)?, folder.describe(&choice.path), choice.core_pmu)?;
        if file.needs_standard() {
            let mut standard = Vec::new();
            for path in choice.standard_files.iter() {
                let choice = Choice { path: path.clone(), core_pmu: None, standard_files: Arc::new([]) };
                standard.push(self.file(folder, &choice)?);
            }
            file.complete_from(&standard)?;
        }
        file.index();
        Ok(Arc::clone(self.files.entry(key).or_insert(Arc::new(file))))
    }
}

#[cfg(feature = "tables")]
use json::parse;

/// No folder is ever found without the feature, so nothing is parsed.
#[cfg(not(feature = "tables"))]
fn parse(_: &[u8], _: String, _: Option<&'static str>) -> Result<TableFile> {
    Err(perfev_core::error::Error::left_out("tables"))
}

/// What to do about a name that no table has, given that this CPU has none.
pub fn hint_without_table(host: &Host, id: Option<&CpuId>) -> String {
    const SOURCES: &str = "tools/perf/pmu-events/arch of Linux's source, github.com/intel/perfmon or \
                           github.com/ARM-software/data";
    if !cfg!(feature = "tables") {
        return "vendors' names need a build with the Cargo feature 'tables'".to_owned();
    }
    match (Folder::find(host), id) {
        (Ok(Some(folder)), Some(id)) => {
            format!("{} has no table for the CPU {id}; get a newer {SOURCES}", folder.describe(""))
        }
        (Ok(Some(_)), None) => {
            "this CPU's identity cannot be read: give it as perfev_host.cpu_id, or with --cpu-id".to_owned()
        }
        _ => format!(
            "vendors' names need a table: copy {SOURCES} to {}, or name its folder in ${}, --event-tables or \
             perfev_host.event_tables",
            folder::USUAL_FOLDER,
            folder::VARIABLE
        ),
    }
}

/// Whether the whole text matches a POSIX regular expression. `None` if that is malformed.
pub fn matches_whole(pattern: &str, text: &str) -> Option<bool> {
    if pattern.bytes().all(|byte| byte.is_ascii_alphanumeric() || b"-_".contains(&byte)) {
        return Some(pattern.eq_ignore_ascii_case(text));
    }
    #[cfg(feature = "tables")]
    return Some(regex_lite::Regex::new(&format!("(?i)^(?:{pattern})$")).ok()?.is_match(text));
    #[cfg(not(feature = "tables"))]
    None
}
