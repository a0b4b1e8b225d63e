//! A PMU's folder in sysfs: its type, its CPUs, the fields of its format, and its named events.

use super::{CpuSet, Host, files};
use crate::spec::parse_number;
use once_cell::unsync::OnceCell;
use perfev_core::error::{Error, Result};
use std::path::PathBuf;

/// The files that describe an alias, rather than being one.
const SIDE_FILES: [&str; 4] = [".scale", ".unit", ".per-pkg", ".snapshot"];
const SOFTWARE_PMUS: [&str; 6] = ["software", "tracepoint", "breakpoint", "kprobe", "uprobe", "msr"];
const TRACE_PMUS: [&str; 4] = ["arm_spe", "cs_etm", "intel_pt", "intel_bts"];

#[derive(Clone, Copy, Debug, PartialEq)]
pub enum PmuKind {
    /// Needs no counter, and joins any group.
    Software,
    Core,
    /// Counts for a package or a device, on the CPUs of its mask only.
    Uncore,
    /// Writes to an AUX area.
    Trace,
    /// Any other hardware that follows threads, such as AMD IBS.
    Other,
}

#[derive(Debug)]
pub struct Pmu {
    pub name: String,
    pub type_number: u32,
    pub kind: PmuKind,
    pub cpus: Option<CpuSet>,
    folder: PathBuf,
    aliases: OnceCell<Vec<String>>,
}

/// The bits of one config word that a term fills.
#[derive(Clone, Debug, PartialEq)]
pub struct Field {
    pub word: u8,
    pub mask: u64,
    pub text: String,
}

#[derive(Debug)]
pub struct Alias {
    pub name: String,
    pub terms: String,
    path: PathBuf,
}

impl Field {
    /// `config1:0-7,32-35`.
    pub fn parse(text: &str) -> Option<Self> {
        let (word, ranges) = text.split_once(':')?;
        let word =
            ["config", "config1", "config2", "config3", "config4"].iter().position(|&name| name == word)?;
        let bits = CpuSet::parse(ranges)?;
        let mask =
            bits.as_slice().iter().try_fold(0u64, |mask, &bit| Some(mask | 1u64.checked_shl(bit as u32)?))?;
        (mask != 0).then(|| Self { word: word as u8, mask, text: text.to_owned() })
    }

    pub fn width(&self) -> u32 {
        self.mask.count_ones()
    }

    /// Spreads a value over the field's bits, from the lowest up; `None` if it is too wide.
    pub fn spread(&self, mut value: u64) -> Option<u64> {
        let (mut spread, mut bits) = (0, self.mask);
        while value != 0 && bits != 0 {
            spread |= (value & 1) << bits.trailing_zeros();
            (value, bits) = (value >> 1, bits & (bits - 1));
        }
        (value == 0).then_some(spread)
    }
}

impl Alias {
    fn side_file(&self, suffix: &str) -> PathBuf {
        self.path.with_file_name(format!("{}{suffix}", self.name))
    }

    pub fn scale(&self) -> Result<f64> {
        let path = self.side_file(".scale");
        let Some(text) = files::optional_value(&path)? else { return Ok(1.0) };
        text.parse()
            .ok()
            .filter(|scale: &f64| scale.is_finite())
            .ok_or_else(|| files::malformed(&path, &text, "a number"))
    }

    pub fn unit(&self) -> Result<String> {
        Ok(files::optional_value(&self.side_file(".unit"))?.unwrap_or_default())
    }

    /// Whether `.per-pkg` or `.snapshot` is there and not 0.
    pub fn is(&self, suffix: &str) -> Result<bool> {
        Ok(files::optional_value(&self.side_file(suffix))?.is_some_and(|text| text != "0"))
    }

    pub fn malformed(&self, expected: &str) -> Error {
        files::malformed(&self.path, &self.terms, expected)
    }
}

/// Whether a user's word can be a file's name within a folder.
pub(super) fn is_plain_name(name: &str) -> bool {
    !name.is_empty() && !name.starts_with('.') && !name.contains('/')
}

impl Pmu {
    fn read(&self, folder: &str, name: &str) -> Result<Option<(PathBuf, String)>> {
        let path = files::below(&self.folder, &[folder, name]);
        Ok(if is_plain_name(name) { files::optional_value(&path)?.map(|text| (path, text)) } else { None })
    }

    pub fn field(&self, name: &str) -> Result<Option<Field>> {
        let Some((path, text)) = self.read("format", name)? else { return Ok(None) };
        Field::parse(&text).map(Some).ok_or_else(|| files::malformed(&path, &text, "bits such as config:0-7"))
    }

    pub fn field_names(&self) -> Result<Vec<String>> {
        files::optional_list(&self.folder.join("format"))
    }

    pub fn cap(&self, name: &str) -> Option<String> {
        self.read("caps", name).ok().flatten().map(|(_, text)| text)
    }

    /// Of an SPE PMU.
    pub fn least_period(&self) -> Option<u64> {
        self.cap("min_interval")?.parse().ok().filter(|&period| period != 0)
    }

    pub fn cap_names(&self) -> Result<Vec<String>> {
        files::optional_list(&self.folder.join("caps"))
    }

    pub fn alias_names(&self) -> Result<&[String]> {
        let names = self.aliases.get_or_try_init(|| {
            let mut names = files::optional_list(&self.folder.join("events"))?;
            names.retain(|name| !is_side_file(name));
            Ok::<_, Error>(names)
        });
        names.map(Vec::as_slice)
    }

    /// The alias with exactly this name.
    pub fn alias(&self, name: &str) -> Result<Option<Alias>> {
        let found = if is_side_file(name) { None } else { self.read("events", name)? };
        Ok(found.map(|(path, terms)| Alias { name: name.to_owned(), terms, path }))
    }

    /// Costs a listing of the folder, so [`Pmu::alias`] comes first.
    pub fn alias_in_any_case(&self, name: &str) -> Result<Option<Alias>> {
        let known = self.alias_names()?.iter().find(|known| known.eq_ignore_ascii_case(name));
        known.map_or(Ok(None), |known| self.alias(known))
    }
}

fn is_side_file(name: &str) -> bool {
    SIDE_FILES.iter().any(|suffix| name.ends_with(suffix))
}

impl Host {
    fn pmu_folder(&self) -> PathBuf {
        self.pmus.clone().unwrap_or_else(|| self.path("/sys/bus/event_source/devices"))
    }

    pub fn pmu_names(&self) -> Result<Vec<String>> {
        files::optional_list(&self.pmu_folder())
    }

    pub fn pmu(&self, name: &str) -> Result<Option<Pmu>> {
        let folder = files::below(&self.pmu_folder(), &[name]);
        let type_file = files::below(&folder, &["type"]);
        let Some(text) = (if is_plain_name(name) { files::optional_value(&type_file)? } else { None }) else {
            return Ok(None);
        };
        let type_number = parse_number(&text).and_then(|number| number.try_into().ok());
        let type_number = type_number.ok_or_else(|| files::malformed(&type_file, &text, "a number"))?;
        let (kind, cpus) = if SOFTWARE_PMUS.contains(&name) {
            (PmuKind::Software, None)
        } else if let Some(cpus) = CpuSet::read(&folder.join("cpus"))? {
            (PmuKind::Core, Some(cpus))
        } else {
            let mask = CpuSet::read(&folder.join("cpumask"))?;
            let kind = match name {
                "cpu" => PmuKind::Core,
                _ if TRACE_PMUS.iter().any(|trace| name.starts_with(trace)) => PmuKind::Trace,
                _ if mask.is_some() && !name.starts_with("ibs_") => PmuKind::Uncore,
                _ => PmuKind::Other,
            };
            (kind, mask)
        };
        Ok(Some(Pmu { name: name.to_owned(), type_number, kind, cpus, folder, aliases: OnceCell::new() }))
    }

    /// The names of the PMUs that count on the CPU cores.
    pub fn core_pmu_names(&self) -> Result<Vec<String>> {
        let folder = self.pmu_folder();
        if folder.join("cpu/type").exists() {
            return Ok(vec!["cpu".to_owned()]);
        }
        let mut names = self.pmu_names()?;
        names.retain(|name| {
            !SOFTWARE_PMUS.contains(&name.as_str()) && folder.join(name).join("cpus").exists()
        });
        Ok(names)
    }
}
