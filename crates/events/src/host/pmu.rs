//! The PMUs in sysfs, each with its type, its CPUs, the fields of its format, and its aliases.

use super::alias::{Alias, Source, is_info_file};
use super::cpus::CpuSet;
use super::field::Field;
use super::files;
use super::machine::Host;
use crate::spec::parser::parse_number;
use once_cell::unsync::OnceCell;
use perfev_core::error::Result;
use perfev_core::memory;
use std::cell::RefCell;
use std::path::{Path, PathBuf};

const SOFTWARE_PMUS: [&str; 6] = ["software", "tracepoint", "breakpoint", "kprobe", "uprobe", "msr"];
/// How the names of the PMUs with an AUX area start.
const TRACE_PMUS: [&str; 4] = ["arm_spe", "cs_etm", "intel_pt", "intel_bts"];

/// What a PMU counts on, which decides where its events open and which groups they may join.
#[derive(Clone, Copy, Debug, PartialEq)]
pub enum PmuKind {
    /// Needs no counter, and joins any group.
    Software,
    /// The counters of the CPU cores, or of one type of core.
    Core,
    /// Counts for a package or a device, on the CPUs of its mask only.
    Uncore,
    /// Writes to an AUX area.
    Trace,
    /// Any other hardware that follows threads, such as AMD IBS.
    Other,
}

/// One folder of `/sys/bus/event_source/devices`.
#[derive(Debug)]
pub struct Pmu {
    /// The folder's name.
    pub name: String,
    /// The attr's `type` for its events.
    pub type_number: u32,
    /// What it counts on.
    pub kind: PmuKind,
    /// Its `cpus` or `cpumask`; `None` if it works on every CPU.
    pub cpus: Option<CpuSet>,
    folder: PathBuf,
    alias_names: OnceCell<Vec<String>>,
    /// Those that have been read. A table's thousands of events share a few.
    fields: RefCell<Vec<(String, Field)>>,
}

/// A file that has been read, with its path for error messages.
struct ValueFile {
    path: PathBuf,
    text: String,
}

impl Pmu {
    /// See [`Host::pmu`].
    pub(super) fn read(host: &Host, name: &str) -> Result<Option<Self>> {
        if !files::is_plain_name(name) {
            return Ok(None);
        }
        let folder = files::below(&devices_folder(host), &[name]);
        let Some(type_number) = read_type(&folder)? else { return Ok(None) };
        let mut pmu = Self {
            name: name.to_owned(),
            type_number,
            kind: PmuKind::Software,
            cpus: None,
            folder,
            alias_names: OnceCell::new(),
            fields: RefCell::default(),
        };
        if SOFTWARE_PMUS.contains(&name) {
            return Ok(Some(pmu));
        }
        // Only core PMUs have a `cpus` file.
        if let Some(cpus) = CpuSet::read(&pmu.folder.join("cpus"))? {
            pmu.cpus = Some(cpus);
            pmu.kind = PmuKind::Core;
        } else {
            pmu.cpus = CpuSet::read(&pmu.folder.join("cpumask"))?;
            pmu.kind = kind_by_name(name, pmu.cpus.is_some());
        }
        Ok(Some(pmu))
    }

    /// The field in `format` with this name.
    pub fn field(&self, name: &str) -> Result<Option<Field>> {
        if let Some((_, known)) = self.fields.borrow().iter().find(|(known, _)| known == name) {
            return Ok(Some(known.clone()));
        }
        let Some(file) = self.file("format", name)? else { return Ok(None) };
        let field = Field::parse(&file.text)
            .ok_or_else(|| files::malformed(&file.path, &file.text, "bits such as config:0-7"))?;
        self.fields.borrow_mut().push((name.to_owned(), field.clone()));
        Ok(Some(field))
    }

    /// Which model of a device it is, for those that say.
    pub(crate) fn identifier(&self) -> Option<String> {
        files::read_value(&self.folder.join("identifier")).ok()
    }

    /// The names in `format`.
    pub fn field_names(&self) -> Result<Vec<String>> {
        files::optional_list(&self.folder.join("format"))
    }

    /// The text of a file in `caps`; `None` if it cannot be read.
    pub fn cap(&self, name: &str) -> Option<String> {
        let file = self.file("caps", name).ok().flatten()?;
        Some(file.text)
    }

    /// The names in `caps`.
    pub fn cap_names(&self) -> Result<Vec<String>> {
        files::optional_list(&self.folder.join("caps"))
    }

    /// The shortest period that an SPE PMU advises.
    pub fn least_period(&self) -> Option<u64> {
        self.cap("min_interval")?.parse().ok().filter(|&period| period != 0)
    }

    /// The names of its aliases. The folder is listed once.
    pub(crate) fn alias_names(&self) -> Result<&[String]> {
        let names = self.alias_names.get_or_try_init(|| -> Result<_> {
            let mut names = files::optional_list(&self.folder.join("events"))?;
            names.retain(|name| !is_info_file(name));
            Ok(names)
        })?;
        Ok(names)
    }

    /// Whether it has an alias with exactly this name.
    pub fn has_alias(&self, name: &str) -> Result<bool> {
        Ok(self.alias(name)?.is_some())
    }

    /// The numbers of the aliases that are only `event=N`. An Arm PMU lists those that its cores implement.
    pub fn event_numbers(&self) -> Result<Vec<u64>> {
        let mut numbers = Vec::new();
        for name in self.alias_names()? {
            numbers.extend(
                self.alias(name)?.and_then(|alias| parse_number(alias.terms.strip_prefix("event=")?)),
            );
        }
        Ok(numbers)
    }

    /// The alias with exactly this name.
    pub(crate) fn alias(&self, name: &str) -> Result<Option<Alias>> {
        if is_info_file(name) {
            return Ok(None);
        }
        let file = self.file("events", name)?;
        Ok(file.map(|file| Alias { terms: file.text, source: Source::Sysfs(file.path) }))
    }

    /// The alias with this name in any letter case. It lists the folder, so try [`Pmu::alias`] first.
    pub(crate) fn alias_in_any_case(&self, name: &str) -> Result<Option<Alias>> {
        match self.alias_names()?.iter().find(|known| known.eq_ignore_ascii_case(name)) {
            Some(known) => self.alias(known),
            None => Ok(None),
        }
    }

    /// Reads a file whose name may come from the user.
    fn file(&self, subfolder: &str, name: &str) -> Result<Option<ValueFile>> {
        if !files::is_plain_name(name) {
            return Ok(None);
        }
        let path = files::below(&self.folder, &[subfolder, name]);
        Ok(files::optional_value(&path)?.map(|text| ValueFile { path, text }))
    }
}

fn devices_folder(host: &Host) -> PathBuf {
    host.pmus.clone().unwrap_or_else(|| host.path("/sys/bus/event_source/devices"))
}

/// The number in a PMU's `type` file; `None` if there is no such PMU.
fn read_type(folder: &Path) -> Result<Option<u32>> {
    let path = files::below(folder, &["type"]);
    let Some(text) = files::optional_value(&path)? else { return Ok(None) };
    match parse_number(&text).and_then(|number| u32::try_from(number).ok()) {
        Some(number) => Ok(Some(number)),
        None => Err(files::malformed(&path, &text, "a number")),
    }
}

/// The kind of a hardware PMU that has no `cpus` file.
fn kind_by_name(name: &str, has_cpumask: bool) -> PmuKind {
    if name == "cpu" {
        PmuKind::Core
    } else if TRACE_PMUS.iter().any(|prefix| name.starts_with(prefix)) {
        PmuKind::Trace
    } else if has_cpumask && !name.starts_with("ibs_") {
        PmuKind::Uncore
    } else {
        PmuKind::Other
    }
}

/// See [`Host::pmu_names`].
pub(super) fn names(host: &Host) -> Result<Vec<String>> {
    files::optional_list(&devices_folder(host))
}

/// See [`Host::core_pmu_names`].
pub(super) fn core_names(host: &Host) -> Result<Vec<String>> {
    let folder = devices_folder(host);
    if folder.join("cpu/type").exists() {
        return Ok(vec!["cpu".to_owned()]);
    }
    let mut cores = Vec::new();
    for name in names(host)?.into_iter().filter(|name| !SOFTWARE_PMUS.contains(&name.as_str())) {
        let path = files::below(&folder, &[&name, "cpus"]);
        // A file that we may not look at is not an absent one.
        match path.metadata().map_err(files::errno_of) {
            Ok(_) => memory::push(&mut cores, name, "the list of PMUs")?,
            Err(errno) if files::is_absent(errno) => {}
            Err(errno) => return Err(files::unreadable(&path, errno)),
        }
    }
    Ok(cores)
}

/// See [`Host::has_arm_cores`].
pub(super) fn has_arm_cores(host: &Host) -> bool {
    let is_built_for_arm = cfg!(any(target_arch = "aarch64", target_arch = "arm"));
    match core_names(host) {
        Ok(names) if !names.is_empty() => {
            is_built_for_arm || !names.iter().any(|name| name.starts_with("cpu"))
        }
        _ => is_built_for_arm || host.keyed_value("/proc/cpuinfo", "CPU implementer").is_some(),
    }
}
