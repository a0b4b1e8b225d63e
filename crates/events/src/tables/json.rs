//! The three JSON schemas: perf's array, Intel's object with `Events`, and Arm's with `events`.

use super::entries::{Definition, Owner, Reference, ScaleUnit, TableEvent, TableFile, Ungrouped, bad_table};
use super::terms;
use perfev_core::error::{Result, quote};
use perfev_core::memory;
use serde::Deserialize;
use serde::de::{self, Deserializer, Visitor};
use std::borrow::Cow;
use std::fmt;
use std::sync::Arc;

/// A field's value. Tables write numbers with and without quotes, and nothing as `null`, "null" or "na".
#[derive(Default)]
pub struct Text<'a>(Cow<'a, str>);

impl Text<'_> {
    /// Without blanks at its ends; empty if there is none.
    pub fn get(&self) -> &str {
        Some(self.0.trim()).filter(|text| !matches!(*text, "null" | "na")).unwrap_or_default()
    }

    fn is_set(&self) -> bool {
        !matches!(self.get(), "" | "0")
    }
}

/// Makes a [`Text`], without a copy where the file has no escape.
struct TextVisitor;

impl<'a> Visitor<'a> for TextVisitor {
    type Value = Text<'a>;

    fn expecting(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str("a string or a whole number")
    }

    fn visit_borrowed_str<E: de::Error>(self, text: &'a str) -> Result<Text<'a>, E> {
        Ok(Text(text.into()))
    }

    fn visit_str<E: de::Error>(self, text: &str) -> Result<Text<'a>, E> {
        Ok(Text(text.to_owned().into()))
    }

    fn visit_u64<E: de::Error>(self, number: u64) -> Result<Text<'a>, E> {
        Ok(Text(number.to_string().into()))
    }

    fn visit_bool<E: de::Error>(self, is_set: bool) -> Result<Text<'a>, E> {
        self.visit_u64(is_set.into())
    }

    fn visit_unit<E: de::Error>(self) -> Result<Text<'a>, E> {
        Ok(Text::default())
    }
}

impl<'de: 'a, 'a> Deserialize<'de> for Text<'a> {
    fn deserialize<D: Deserializer<'de>>(deserializer: D) -> Result<Self, D::Error> {
        deserializer.deserialize_any(TextVisitor)
    }
}

/// An entry, with the published names of its fields. Any other field is ignored.
#[derive(Default, Deserialize)]
#[serde(
    default,
    rename_all = "PascalCase",
    bound(deserialize = "'de: 'a"),
    expecting = "an event or a metric"
)]
pub struct Entry<'a> {
    #[serde(alias = "name")]
    pub event_name: Text<'a>,
    #[serde(alias = "code")]
    pub event_code: Text<'a>,
    pub ext_sel: Text<'a>,
    pub config_code: Text<'a>,
    pub eventid_code: Text<'a>,
    pub u_mask: Text<'a>,
    pub u_mask_ext: Text<'a>,
    pub counter_mask: Text<'a>,
    pub invert: Text<'a>,
    pub any_thread: Text<'a>,
    pub edge_detect: Text<'a>,
    pub equal: Text<'a>,
    pub port_mask: Text<'a>,
    pub f_c_mask: Text<'a>,
    pub node_type: Text<'a>,
    pub rd_wr_mask: Text<'a>,
    pub en_all_cores: Text<'a>,
    pub en_all_slices: Text<'a>,
    pub slice_id: Text<'a>,
    pub thread_mask: Text<'a>,
    pub m_s_r_index: Text<'a>,
    pub m_s_r_value: Text<'a>,
    pub filter: Text<'a>,
    #[serde(rename = "FILTER_VALUE")]
    pub filter_value: Text<'a>,
    pub counter: Text<'a>,
    pub counter_type: Text<'a>,
    pub unit: Text<'a>,
    compat: Text<'a>,
    arch_std_event: Text<'a>,
    #[serde(alias = "description")]
    brief_description: Text<'a>,
    public_description: Text<'a>,
    scale_unit: Text<'a>,
    per_pkg: Text<'a>,
    deprecated: Text<'a>,
    metric_name: Text<'a>,
    metric_expr: Text<'a>,
    metric_group: Text<'a>,
    metric_threshold: Text<'a>,
    metric_constraint: Text<'a>,
}

/// The object around Intel's and Arm's entries.
#[derive(Deserialize)]
#[serde(bound(deserialize = "'de: 'a"), expecting = "an array of events")]
struct Wrapper<'a> {
    #[serde(rename = "Events", alias = "events")]
    entries: Vec<Entry<'a>>,
}

/// Parses a file. `place` is how messages refer to it, and `core_pmu` gets the entries that name no unit.
pub fn parse(bytes: &[u8], place: String, core_pmu: Option<&'static str>) -> Result<TableFile> {
    const WHAT: &str = "an event table";
    // The parser cannot fail for lack of memory, so that is ruled out first.
    let n_entries = bytes.iter().filter(|&&byte| byte == b'{').count();
    memory::probe(2 * n_entries * size_of::<Entry<'_>>() + bytes.len(), WHAT)?;
    let is_wrapped = bytes.trim_ascii_start().starts_with(b"{");
    let parsed: serde_json::Result<Vec<Entry<'_>>> = match is_wrapped {
        true => serde_json::from_slice(bytes).map(|wrapper: Wrapper<'_>| wrapper.entries),
        false => serde_json::from_slice(bytes),
    };
    let entries = parsed.map_err(|error| {
        let problem = error.to_string();
        let problem = problem.rsplit_once(" at line ").map_or(problem.as_str(), |(problem, _)| problem);
        bad_table(&place, &format!("line {}, column {}", error.line(), error.column()), &quote(problem))
    })?;

    let mut file = TableFile { place: place.into(), ..TableFile::default() };
    for entry in &entries {
        let owner = entry.owner(core_pmu);
        if entry.arch_std_event.is_set() {
            let name = entry.arch_std_event.get().to_lowercase();
            let metric = entry.metric(owner.clone(), &file.place);
            memory::push(
                &mut file.references,
                Reference { name, event: entry.event(owner, false), metric },
                WHAT,
            )?;
            continue;
        }
        if entry.metric_name.is_set() && entry.metric_expr.is_set() {
            memory::push(&mut file.metrics, Arc::new(entry.metric(owner.clone(), &file.place)), WHAT)?;
        }
        // Arm's files also list signals that have a name and no number.
        if entry.event_name.is_set() && !(is_wrapped && entry.event_code.get().is_empty()) {
            memory::push(&mut file.events, entry.event(owner, is_wrapped), WHAT)?;
        }
    }
    Ok(file)
}

impl Entry<'_> {
    fn owner(&self, core_pmu: Option<&str>) -> Owner {
        let unit = self.unit.get().to_lowercase();
        let unit = match unit.as_str() {
            "" | "core" | "cpu" => core_pmu.unwrap_or_default(),
            "cbo" => "cbox",
            "sbo" => "sbox",
            "qpi ll" => "qpi",
            "upi ll" => "upi",
            "imph-u" => "arb",
            "ncu" => "clock",
            "l3pmc" => "amd_l3",
            "dfpmc" => "amd_df",
            "umcpmc" => "amd_umc",
            "cpu-m-cf" => "cpum_cf",
            other => other,
        };
        Owner { unit: unit.to_owned(), compat: self.compat.get().to_owned() }
    }

    fn description(&self) -> String {
        let text =
            if self.brief_description.is_set() { &self.brief_description } else { &self.public_description };
        text.get().replace(['\n', '\r', '\0'], " ")
    }

    /// The longest start that is a number, and the rest.
    fn scale_unit(&self) -> Option<ScaleUnit> {
        /// More than any number needs.
        const MAX_DIGITS: usize = 40;
        let text = Some(self.scale_unit.get()).filter(|text| !text.is_empty())?;
        let split =
            |len: usize| Some((text.get(..len)?.parse::<f64>().ok().filter(|scale| scale.is_finite())?, len));
        let (scale, len) = (1..=text.len().min(MAX_DIGITS)).rev().find_map(split).unwrap_or((1.0, 0));
        Some(ScaleUnit { scale, unit: text[len..].trim().to_owned() })
    }

    fn event(&self, owner: Owner, is_wrapped: bool) -> TableEvent {
        let name = self.event_name.get().to_lowercase();
        TableEvent {
            terms: terms::of(self, &name, is_wrapped),
            name,
            owner,
            description: self.description(),
            // In an entry that is both, it is the metric's.
            scale_unit: self.scale_unit().filter(|_| !self.metric_expr.is_set()),
            is_per_package: self.per_pkg.is_set(),
            is_deprecated: self.deprecated.is_set(),
        }
    }

    fn metric(&self, owner: Owner, place: &Arc<str>) -> Definition {
        Definition {
            name: self.metric_name.get().to_owned(),
            owner,
            expression: self.metric_expr.get().to_owned(),
            threshold: self.metric_threshold.get().to_owned(),
            groups: self.metric_group.get().to_owned(),
            description: self.description(),
            scale_unit: self.scale_unit(),
            ungrouped: match self.metric_constraint.get() {
                "NO_GROUP_EVENTS" => Ungrouped::Always,
                "NO_GROUP_EVENTS_NMI" | "NO_NMI_WATCHDOG" | "NO_THRESHOLD_AND_NMI" => {
                    Ungrouped::WithNmiWatchdog
                }
                "NO_GROUP_EVENTS_SMT" => Ungrouped::WithSmt,
                _ => Ungrouped::Never,
            },
            place: Arc::clone(place),
        }
    }
}
