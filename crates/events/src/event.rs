//! One resolved event.

use crate::host::machine::Host;
use crate::host::pmu::PmuKind;
use crate::part::Part;
use crate::spec::syntax::Span;
use perfev_core::abi::{
    PERFEV_EVENT_AUX, PERFEV_EVENT_HARDWARE, PERFEV_EVENT_SAMPLES, PERFEV_EVENT_TRACEPOINT,
    PERFEV_EVENT_UNCORE,
};
use perfev_core::error::Error;
use perfev_core::uapi::{Attr, TYPE_TRACEPOINT};
use std::borrow::Cow;

/// The flags that follow from an event's parts.
const DERIVED_FLAGS: u64 = PERFEV_EVENT_HARDWARE
    | PERFEV_EVENT_UNCORE
    | PERFEV_EVENT_AUX
    | PERFEV_EVENT_TRACEPOINT
    | PERFEV_EVENT_SAMPLES;

/// One event as the user thinks of it, however many PMUs count it.
#[derive(Clone, Debug, Default)]
pub struct Event {
    /// Its `name=` term, or else an event string that resolves to it.
    pub name: String,
    /// The unit of its scaled counts, which may be empty.
    pub unit: String,
    /// What it counts, which may be empty.
    pub description: Cow<'static, str>,
    /// The fields that its alias leaves to the user, with commas between them.
    pub params: String,
    /// The compromises that were made for it, or why a discovered event is unusable.
    pub note: String,
    /// What its counts are multiplied by.
    pub scale: f64,
    /// `PERFEV_EVENT_*`.
    pub flags: u64,
    /// The index of its group's leader in the list. An event without a group leads itself.
    pub leader: usize,
    /// Its attrs, each with its PMU.
    pub parts: Vec<Part>,
    /// Its place in the string that it came from.
    pub span: Span,
    /// What the open must know about it.
    pub class: Class,
    /// Why it cannot be, or was not, opened.
    pub error: Option<Error>,
}

/// What opening an event needs to know beyond its attrs.
#[derive(Clone, Debug, Default, PartialEq)]
pub enum Class {
    /// Its attrs say everything.
    #[default]
    Plain,
    /// The caller's own attr, which the library changes as little as it can.
    RawAttr,
    /// A tracepoint whose name is known.
    Tracepoint {
        /// Its subsystem, such as `sched`.
        system: String,
        /// Its name there, such as `sched_switch`.
        name: String,
        /// The text of its `format` file, for a recording's event only. A live event's is read from tracefs.
        format: Option<String>,
    },
    /// A timer that fires on one CPU.
    Tick,
    /// `memory-loads`, `memory-stores` or `memory-ops`.
    Memory {
        /// Whether the string gave no period or frequency, so that the options may override the default.
        default_rate: bool,
    },
    /// An event number from Arm's architecture, which means something else to other CPUs.
    ArmNumber,
}

impl Event {
    /// An event with these parts, a scale of 1 and no name.
    pub fn of(parts: Vec<Part>) -> Self {
        Self { scale: 1.0, parts, ..Self::default() }
    }

    /// Whether it has any of these `PERFEV_EVENT_*` flags.
    #[inline]
    pub fn has(&self, flags: u64) -> bool {
        self.flags & flags != 0
    }

    /// The attr of each part.
    pub fn attrs(&mut self) -> impl Iterator<Item = &mut Attr> {
        self.parts.iter_mut().map(|part| &mut part.attr)
    }

    /// Sets the flags that follow from the parts, and the size of each attr.
    pub fn derive_flags(&mut self) {
        self.flags &= !DERIVED_FLAGS;
        for part in &mut self.parts {
            self.flags |= match part.kind {
                PmuKind::Software => 0,
                PmuKind::Uncore => PERFEV_EVENT_HARDWARE | PERFEV_EVENT_UNCORE,
                PmuKind::Trace => PERFEV_EVENT_HARDWARE | PERFEV_EVENT_AUX,
                PmuKind::Core | PmuKind::Other => PERFEV_EVENT_HARDWARE,
            };
            if part.attr.kind == TYPE_TRACEPOINT {
                self.flags |= PERFEV_EVENT_TRACEPOINT;
            }
            if part.attr.rate != 0 {
                self.flags |= PERFEV_EVENT_SAMPLES;
            }
            part.attr.fit_size();
        }
    }

    /// Records that the open gave less than was asked for: sets the flag, and adds the note once.
    pub fn compromise(&mut self, flag: u64, note: &str) {
        self.flags |= flag;
        if self.note.contains(note) {
            return;
        }
        if !self.note.is_empty() {
            self.note.push_str("; ");
        }
        self.note.push_str(note);
    }

    /// The text of a tracepoint's `format` file.
    pub fn trace_format(&self, host: &Host) -> Option<String> {
        let Class::Tracepoint { system, name, format } = &self.class else { return None };
        format.clone().or_else(|| host.trace_text(&format!("{system}/{name}/format")))
    }
}
