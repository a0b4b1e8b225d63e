//! A report's stacks in the formats of other tools. A new format is a file here, and a line in [`write`].

#[cfg(feature = "exports")]
mod firefox;
#[cfg(feature = "exports")]
mod flame;
mod folded;
mod merged;
#[cfg(feature = "exports")]
mod pprof;

use crate::places::{Location, Places};
use crate::totals::call_tree::{CallTree, NodeId};
use perfev_core::abi::{
    PERFEV_FORMAT_FIREFOX, PERFEV_FORMAT_FLAME, PERFEV_FORMAT_FOLDED, PERFEV_FORMAT_PPROF, PERFEV_REASON_IO,
    perfev_record,
};
use perfev_core::error::{Error, OsError, Result};
use perfev_core::memory;
use perfev_events::Events;
use std::fmt::Write as _;
use std::io::{self, Write};

const WHAT: &str = "the profile to write";

/// One sample of the timeline.
#[derive(Clone, Copy)]
#[cfg_attr(
    not(feature = "exports"),
    expect(dead_code, reason = "only the Firefox Profiler's format reads it")
)]
struct Moment {
    time: u64,
    pid: i32,
    tid: i32,
    node: NodeId,
}

/// When the samples were taken.
#[derive(Default)]
pub struct Timeline {
    /// The times of the first and the last.
    span: Option<(u64, u64)>,
    /// Empty unless they were asked for.
    moments: Vec<Moment>,
}

impl Timeline {
    pub fn note_time(&mut self, time: u64) {
        let (first, last) = self.span.unwrap_or((time, time));
        self.span = Some((first.min(time), last.max(time)));
    }

    pub fn add(&mut self, sample: &perfev_record, node: NodeId) -> Result<()> {
        let moment = Moment { time: sample.time, pid: sample.pid, tid: sample.tid, node };
        memory::push(&mut self.moments, moment, "the report's timeline")
    }
}

/// What a format says about an event.
pub struct EventLabel {
    name: String,
    /// Whether its periods are nanoseconds.
    #[cfg_attr(not(feature = "exports"), expect(dead_code, reason = "folded stacks have no unit"))]
    is_time: bool,
}

pub fn describe(events: &Events) -> Result<Vec<EventLabel>> {
    let label = |event: &perfev_events::Event| EventLabel {
        name: event.name.clone(),
        is_time: event.unit == "ns" || event.name == "offcpu-time",
    };
    memory::collect(events.list.iter().map(label), WHAT)
}

/// All that there is to write.
pub struct Profile<'a> {
    pub tree: &'a CallTree,
    pub places: &'a Places,
    pub events: Vec<EventLabel>,
    #[cfg_attr(not(feature = "exports"), expect(dead_code, reason = "folded stacks have no times"))]
    pub timeline: &'a Timeline,
    pub has_timeline: bool,
}

impl Profile<'_> {
    fn event(&self, index: u32) -> (&str, Option<&EventLabel>) {
        let label = self.events.get(index as usize);
        (label.map_or("[unknown]", |label| &label.name), label)
    }

    /// The events that have samples, in their order.
    fn sampled_events(&self) -> Result<Vec<u32>> {
        let mut events = memory::collect(self.tree.roots.iter().map(|root| root.event), WHAT)?;
        events.sort_unstable();
        events.dedup();
        Ok(events)
    }

    /// A frame's function, or without one its file.
    fn label(&self, location: &Location) -> &[u8] {
        let name = location.label(&self.places.machine);
        if name.is_empty() { b"[unknown]" } else { self.places.machine.names.bytes(name) }
    }
}

/// Text from a measured program as UTF-8 without control characters, which become `\xNN`.
fn printable(bytes: &[u8]) -> String {
    let is_unprintable = |c: char| {
        c.is_control()
            || matches!(c, '\u{2028}'..='\u{202e}' | '\u{2066}'..='\u{2069}' | '\u{fffe}' | '\u{ffff}')
    };
    let mut text = String::with_capacity(bytes.len());
    let escape =
        |bytes: &[u8], text: &mut String| bytes.iter().try_for_each(|byte| write!(text, "\\x{byte:02x}"));
    for chunk in bytes.utf8_chunks() {
        for (at, c) in chunk.valid().char_indices() {
            if is_unprintable(c) || chunk.valid()[at..].starts_with("\\x") {
                let _ = escape(c.encode_utf8(&mut [0; 4]).as_bytes(), &mut text);
            } else {
                text.push(c);
            }
        }
        let _ = escape(chunk.invalid(), &mut text);
    }
    text
}

fn write_failed(error: io::Error) -> Error {
    let errno = error.raw_os_error().unwrap_or(libc::EIO);
    Error::new(PERFEV_REASON_IO, errno, format!("cannot write the profile: {}", OsError(errno)))
}

/// `format` is one of the `PERFEV_FORMAT_*`.
pub fn write(profile: &Profile<'_>, format: u32, out: &mut dyn Write) -> Result<()> {
    let out = &mut io::BufWriter::with_capacity(32 << 10, out);
    match format {
        PERFEV_FORMAT_FOLDED => folded::write(profile, out)?,
        PERFEV_FORMAT_FIREFOX if !profile.has_timeline => {
            return Err(Error::state(libc::EINVAL, "the report has not kept its samples' times")
                .with_hint("open it with PERFEV_REPORT_TIMELINE"));
        }
        #[cfg(feature = "exports")]
        PERFEV_FORMAT_FLAME => flame::write(profile, out)?,
        #[cfg(feature = "exports")]
        PERFEV_FORMAT_PPROF => pprof::write(profile, out)?,
        #[cfg(feature = "exports")]
        PERFEV_FORMAT_FIREFOX => firefox::write(profile, out)?,
        #[cfg(not(feature = "exports"))]
        PERFEV_FORMAT_FLAME | PERFEV_FORMAT_PPROF | PERFEV_FORMAT_FIREFOX => {
            return Err(Error::left_out("exports"));
        }
        _ => return Err(Error::argument(format!("{format} is not a PERFEV_FORMAT_*"))),
    }
    out.flush().map_err(write_failed)
}
