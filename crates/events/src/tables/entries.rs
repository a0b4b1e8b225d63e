//! What a table says of its events and metrics, whichever layout it came in.

use super::matches_whole;
use crate::host::pmu::{Pmu, PmuKind};
use crate::part::is_box_number;
use crate::resolve::arm_names;
use perfev_core::abi::PERFEV_REASON_HOST_FILE;
use perfev_core::error::{Error, Result, quote};
use std::sync::Arc;

/// The PMUs that an entry is for.
#[derive(Clone, Debug, Default, PartialEq)]
pub struct Owner {
    /// In lower case, and without `uncore_`. Empty for the cores.
    pub unit: String,
    /// A regular expression for the PMU's `identifier`; empty if any will do.
    pub compat: String,
}

/// Why an entry gives no event.
#[derive(Clone, Debug)]
#[cfg_attr(not(feature = "tables"), expect(dead_code, reason = "only the parser makes one"))]
pub enum Fault {
    /// A field does not parse.
    Malformed(String),
    /// The kernel has no way to ask for it.
    Unsupported(String),
}

/// A factor and the unit of the product, as in `ScaleUnit`.
#[derive(Clone, Debug, PartialEq)]
pub struct ScaleUnit {
    pub scale: f64,
    pub unit: String,
}

/// One event of a table.
#[derive(Clone, Debug)]
pub struct TableEvent {
    /// In lower case.
    pub name: String,
    pub owner: Owner,
    /// As a sysfs alias would have them, so that sysfs decides the bits.
    pub terms: Result<String, Fault>,
    pub description: String,
    pub scale_unit: Option<ScaleUnit>,
    pub is_per_package: bool,
    pub is_deprecated: bool,
}

/// When a metric's events are not to be one group.
#[derive(Clone, Copy, Debug, Default, PartialEq)]
#[cfg_attr(not(feature = "tables"), expect(dead_code, reason = "only the parser makes most"))]
pub enum Ungrouped {
    #[default]
    Never,
    Always,
    /// The watchdog takes a counter.
    WithNmiWatchdog,
    /// Older cores split their counters between two threads.
    WithSmt,
}

/// One metric of a table, or a built-in one.
#[derive(Clone, Debug, Default)]
pub struct Definition {
    pub name: String,
    pub owner: Owner,
    pub expression: String,
    pub threshold: String,
    /// With semicolons between them.
    pub groups: String,
    pub description: String,
    pub scale_unit: Option<ScaleUnit>,
    pub ungrouped: Ungrouped,
    /// How a message refers to its file; empty if it has none.
    pub place: Arc<str>,
}

/// An entry with `ArchStdEvent`, and what it says beyond that.
pub struct Reference {
    pub name: String,
    pub event: TableEvent,
    pub metric: Definition,
}

/// One parsed file.
#[derive(Default)]
pub struct TableFile {
    /// How a message refers to it.
    pub place: Arc<str>,
    /// In the order of their names, once indexed.
    pub events: Vec<TableEvent>,
    pub metrics: Vec<Arc<Definition>>,
    /// Empty once completed.
    pub references: Vec<Reference>,
}

/// The error for a fault in a table, with its file and its place there.
pub fn bad_table(file: &str, place: &str, problem: &str) -> Error {
    Error::new(PERFEV_REASON_HOST_FILE, libc::EINVAL, format!("{file} is malformed at {place}: {problem}"))
}

/// Whether a PMU's name is `stem`, with or without the number of a box.
fn is_numbered(name: &str, stem: &str) -> bool {
    name.strip_prefix(stem).is_some_and(|rest| rest.is_empty() || is_box_number(rest.trim_start_matches('_')))
}

impl Owner {
    /// Whether the entry is for this PMU.
    pub fn includes(&self, pmu: &Pmu) -> bool {
        let name = pmu.name.strip_prefix("uncore_").unwrap_or(&pmu.name);
        let has_name = match self.unit.split_once(',') {
            _ if self.unit.is_empty() => pmu.kind == PmuKind::Core,
            // "hisi_sccl,ddrc" stands for hisi_sccl1_ddrc0 and its like.
            Some((socket, unit)) => {
                name.starts_with(socket) && name.find(unit).is_some_and(|at| is_numbered(&name[at..], unit))
            }
            // A hybrid design that has only one core type switched on calls its PMU "cpu".
            None => is_numbered(name, &self.unit) || (self.unit == "cpu_core" && name == "cpu"),
        };
        let is_compatible = |identifier: String| matches_whole(&self.compat, &identifier) == Some(true);
        has_name && (self.compat.is_empty() || pmu.identifier().is_some_and(is_compatible))
    }

    /// Whether the entry is for the cores, or for one type of them.
    pub fn is_core(&self) -> bool {
        self.unit.is_empty() || self.unit.starts_with("cpu_")
    }
}

fn or_standard<T: Default + PartialEq + Clone>(own: T, standard: &T) -> T {
    if own == T::default() { standard.clone() } else { own }
}

impl TableFile {
    /// Whether it has entries with `ArchStdEvent`.
    pub fn needs_standard(&self) -> bool {
        !self.references.is_empty()
    }

    /// Fills in what such entries leave out, from the architecture's own files.
    pub fn complete_from(&mut self, standard: &[Arc<Self>]) -> Result<()> {
        for Reference { name, event, metric } in std::mem::take(&mut self.references) {
            let mut metrics = standard.iter().flat_map(|file| &file.metrics);
            if let Some(known) = standard.iter().find_map(|file| file.events_named(&name).first()) {
                self.events.push(TableEvent {
                    name: or_standard(event.name, &known.name),
                    owner: or_standard(event.owner, &known.owner),
                    description: or_standard(event.description, &known.description),
                    scale_unit: or_standard(event.scale_unit, &known.scale_unit),
                    ..known.clone()
                });
            } else if let Some(known) = metrics.find(|known| known.name.eq_ignore_ascii_case(&name)) {
                self.metrics.push(Arc::new(Definition {
                    name: or_standard(metric.name, &known.name),
                    expression: or_standard(metric.expression, &known.expression),
                    threshold: or_standard(metric.threshold, &known.threshold),
                    groups: or_standard(metric.groups, &known.groups),
                    description: or_standard(metric.description, &known.description),
                    scale_unit: or_standard(metric.scale_unit, &known.scale_unit),
                    ..metric
                }));
            } else if let Some(number) = arm_names::plain_number(&name) {
                // One core's folder, copied without the files above it.
                self.events.push(TableEvent { name, terms: Ok(format!("event={number:#x}")), ..event });
            } else {
                let problem = "no file beside mapfile.csv has an entry of that name";
                return Err(bad_table(&self.place, &format!("ArchStdEvent {}", quote(&name)), problem));
            }
        }
        Ok(())
    }

    /// Makes [`TableFile::events_named`] work.
    pub fn index(&mut self) {
        self.events.sort_by(|a, b| a.name.cmp(&b.name));
    }

    /// The events with this name, which is in lower case. There is one for each unit that has it.
    pub fn events_named(&self, name: &str) -> &[TableEvent] {
        let rest = &self.events[self.events.partition_point(|event| event.name.as_str() < name)..];
        &rest[..rest.partition_point(|event| event.name == name)]
    }
}
