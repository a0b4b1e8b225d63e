//! A syntax tree and a machine, resolved to events, their parts and their groups. Nothing here opens.

mod arm_names;
mod discover;
mod filter;
mod memory;
mod names;
mod pmus;
mod probes;
mod resolver;
mod terms;
#[cfg(test)]
mod tests;
mod timers;

pub use filter::Filter;
pub use memory::substitute_minor_faults;
pub use names::name_of;
pub use pmus::family;

use crate::host::{CpuSet, Host, Pmu, PmuKind};
use crate::spec::{self, Span};
use perfev_core::abi::{
    PERFEV_EVENT_AUX, PERFEV_EVENT_GROUP_SAMPLE, PERFEV_EVENT_HARDWARE, PERFEV_EVENT_MAX_PRECISION,
    PERFEV_EVENT_PER_PACKAGE, PERFEV_EVENT_SAMPLES, PERFEV_EVENT_SNAPSHOT, PERFEV_EVENT_SUBSTITUTED,
    PERFEV_EVENT_TRACEPOINT, PERFEV_EVENT_UNCORE, PERFEV_EVENT_WEAK_GROUP, PERFEV_HOST_MOBILE_NAMES,
    PERFEV_MAX_EVENTS, PERFEV_MEM_LOAD, PERFEV_MEM_STORE, PERFEV_MISC_KERNEL, PERFEV_MISC_USER,
    PERFEV_REASON_ABSENT_EVENT, PERFEV_REASON_NO_PMU, PERFEV_REASON_NO_TRACEFS, PERFEV_REASON_RATE,
    PERFEV_REASON_SYNTAX, PERFEV_REASON_TERM, PERFEV_REASON_TRACEFS_PERMISSION, PERFEV_REASON_UNKNOWN_EVENT,
    PERFEV_SAMPLE_ADDR, PERFEV_SAMPLE_DATA_SRC, PERFEV_SAMPLE_WEIGHT,
};
use perfev_core::error::{Error, Result};
use perfev_core::lock::Mutex;
use perfev_core::memory::reserve;
use perfev_core::uapi::{
    Attr, BREAK_ON_EXECUTE, BREAK_ON_READ, BREAK_ON_WRITE, PMU_TYPE_SHIFT, SW_CPU_CLOCK, SW_MINOR_FAULTS,
    TYPE_BREAKPOINT, TYPE_HARDWARE, TYPE_HW_CACHE, TYPE_RAW, TYPE_SOFTWARE, TYPE_TRACEPOINT, flag,
};
use resolver::Resolver;
use std::ffi::CString;
use std::ops::Deref;
use std::sync::Arc;
use std::sync::atomic::{AtomicU64, Ordering::SeqCst};

#[derive(Clone, Default)]
pub struct Events {
    pub host: Host,
    pub list: Vec<Event>,
}

#[derive(Clone, Debug, Default)]
pub struct Event {
    pub name: String,
    pub unit: String,
    pub description: &'static str,
    pub params: String,
    pub note: String,
    pub scale: f64,
    /// `PERFEV_EVENT_*`.
    pub flags: u64,
    pub leader: usize,
    pub parts: Vec<Part>,
    /// Its place in the string that it came from.
    pub span: Span,
    pub class: Class,
    /// Why it cannot be, or was not, opened.
    pub error: Option<Error>,
}

/// What opening an event needs to know beyond its attrs.
#[derive(Clone, Debug, Default, PartialEq)]
pub enum Class {
    #[default]
    Plain,
    /// The caller's own attr, which the library changes as little as it can.
    RawAttr,
    /// `format` is kept only for a recording's events; a live one's is in tracefs.
    Tracepoint { system: String, name: String, format: Option<String> },
    /// A timer that fires on one CPU.
    Tick,
    /// Its rate is only a default, which the options override.
    Memory { default_rate: bool },
    /// A number from Arm's architecture, which means something else to other CPUs.
    ArmNumber,
}

#[derive(Clone, Debug)]
pub struct Part {
    pub pmu: String,
    pub kind: PmuKind,
    pub cpus: Option<CpuSet>,
    pub attr: Attr,
    /// The symbol or path that `attr.config1` points to.
    pub probe: Option<Arc<CString>>,
    pub auxiliary: bool,
    /// Parts of one scaling_group share a thread's time between them; parts of different strands each have it all.
    pub scaling_group: u8,
    pub filter: Filter,
    /// Only opening it CPU by CPU keeps it on its own PMU.
    pub needs_cpu: bool,
    pub ids: Vec<u64>,
}

impl Part {
    pub fn new(pmu: &str, kind: PmuKind, attr: Attr) -> Self {
        let (pmu, filter) = (pmu.to_owned(), Filter::default());
        Self {
            pmu,
            kind,
            cpus: None,
            attr,
            probe: None,
            auxiliary: false,
            scaling_group: 0,
            filter,
            needs_cpu: false,
            ids: Vec::new(),
        }
    }

    pub fn on(pmu: &Pmu, attr: Attr) -> Self {
        Self { cpus: pmu.cpus.clone(), ..Self::new(&pmu.name, pmu.kind, attr) }
    }

    /// For the types whose number alone tells the PMU.
    pub fn of_fixed_type(attr: Attr) -> Option<Self> {
        let (pmu, kind) = match attr.kind {
            TYPE_HARDWARE | TYPE_HW_CACHE | TYPE_RAW => ("cpu", PmuKind::Core),
            TYPE_SOFTWARE => ("software", PmuKind::Software),
            TYPE_TRACEPOINT => ("tracepoint", PmuKind::Software),
            TYPE_BREAKPOINT => ("breakpoint", PmuKind::Software),
            _ => return None,
        };
        Some(Self::new(pmu, kind, attr))
    }

    pub fn software(config: u64) -> Self {
        Self::new("software", PmuKind::Software, Attr::new(TYPE_SOFTWARE, config))
    }

    pub fn is_spe(&self) -> bool {
        self.pmu.starts_with("arm_spe")
    }

    pub fn is_probe(&self) -> bool {
        matches!(self.pmu.as_str(), "kprobe" | "uprobe")
    }
}

impl Event {
    pub fn of(parts: Vec<Part>) -> Self {
        Self { scale: 1.0, parts, ..Self::default() }
    }

    pub fn has(&self, flags: u64) -> bool {
        self.flags & flags != 0
    }

    pub fn attrs(&mut self) -> impl Iterator<Item = &mut Attr> {
        self.parts.iter_mut().map(|part| &mut part.attr)
    }

    /// Sets the flags that follow from the parts.
    pub fn derive_flags(&mut self) {
        self.flags &= !(PERFEV_EVENT_HARDWARE
            | PERFEV_EVENT_UNCORE
            | PERFEV_EVENT_AUX
            | PERFEV_EVENT_TRACEPOINT
            | PERFEV_EVENT_SAMPLES);
        for part in &mut self.parts {
            self.flags |= match part.kind {
                PmuKind::Software => 0,
                PmuKind::Uncore => PERFEV_EVENT_HARDWARE | PERFEV_EVENT_UNCORE,
                PmuKind::Trace => PERFEV_EVENT_HARDWARE | PERFEV_EVENT_AUX,
                PmuKind::Core | PmuKind::Other => PERFEV_EVENT_HARDWARE,
            };
            self.flags |= if part.attr.kind == TYPE_TRACEPOINT { PERFEV_EVENT_TRACEPOINT } else { 0 };
            self.flags |= if part.attr.rate != 0 { PERFEV_EVENT_SAMPLES } else { 0 };
            part.attr.fit_size();
        }
    }

    /// Records that the open settled for less.
    pub fn compromise(&mut self, flag: u64, note: &str) {
        if !self.note.contains(note) {
            self.note += if self.note.is_empty() { "" } else { "; " };
            self.note += note;
        }
        self.flags |= flag;
    }

    /// The text of a tracepoint's `format` file.
    pub fn trace_format(&self, host: &Host) -> Option<String> {
        let Class::Tracepoint { system, name, format } = &self.class else { return None };
        format.clone().or_else(|| host.trace_text(&format!("{system}/{name}/format")))
    }
}

impl Events {
    pub fn new(host: Host) -> Self {
        Self { host, list: Vec::new() }
    }

    /// Returns the first new index. With `keep_absent`, an event that this machine lacks is added with its
    /// error, for the open to judge.
    pub fn add(&mut self, text: &str, keep_absent: bool) -> Result<usize> {
        let (first, mut resolver, mut added) = (self.list.len(), Resolver::new(&self.host), Vec::new());
        for group in spec::parse(text)? {
            resolver.add_group(&group, keep_absent, first, &mut added)?;
        }
        if first == 0 {
            self.list = added;
        } else {
            self.make_room(added.len())?;
            self.list.append(&mut added);
        }
        Ok(first)
    }

    fn make_room(&mut self, more: usize) -> Result<()> {
        reserve(&mut self.list, more, "the list of events")
    }

    pub fn try_clone(&self) -> Result<Self> {
        let list = perfev_core::memory::collect(self.list.iter().cloned(), "a copy of the events")?;
        Ok(Self { host: self.host.clone(), list })
    }

    pub fn add_attr(&mut self, name: Option<&str>, attr: Attr, leader: Option<usize>) -> Result<usize> {
        let index = self.list.len();
        check_count(index + 1)?;
        if let Some(leader) =
            leader.filter(|&leader| self.list.get(leader).is_none_or(|event| event.leader != leader))
        {
            return Err(Error::argument(format!(
                "event {leader} cannot be the leader: it is not in the list, or is itself a member"
            )));
        }
        let mut event = Event::of(Resolver::new(&self.host).parts_for_attr(attr)?);
        event.name = name.map_or_else(|| name_of(&attr), str::to_owned);
        (event.class, event.leader) = (Class::RawAttr, leader.unwrap_or(index));
        event.derive_flags();
        self.make_room(1)?;
        self.list.push(event);
        Ok(index)
    }

    /// Returns how many were added.
    pub fn discover(&mut self, glob: &str) -> Result<usize> {
        let found = Resolver::new(&self.host).discover(glob)?;
        let (first, count) = (self.list.len(), found.len());
        self.make_room(count)?;
        self.list.extend((first..).zip(found).map(|(leader, event)| Event { leader, ..event }));
        Ok(count)
    }
}

/// A list that a monitor may still change, as when a CPU comes back with new ids.
#[derive(Default)]
pub struct SharedEvents {
    events: Mutex<Events>,
    version: AtomicU64,
}

impl SharedEvents {
    pub fn new(events: Events) -> Self {
        Self { events: Mutex::new(events), version: AtomicU64::new(0) }
    }

    pub fn lock(&self) -> impl Deref<Target = Events> {
        self.events.lock()
    }

    pub fn update<T>(&self, change: impl FnOnce(&mut Events) -> T) -> T {
        let mut events = self.events.lock();
        self.version.fetch_add(1, SeqCst);
        change(&mut events)
    }

    /// Differs after each update.
    pub fn version(&self) -> u64 {
        self.version.load(SeqCst)
    }
}

pub fn check_count(count: usize) -> Result<()> {
    if count > PERFEV_MAX_EVENTS as usize {
        return Err(Error::limit(format!("there are more than {PERFEV_MAX_EVENTS} events")));
    }
    Ok(())
}
