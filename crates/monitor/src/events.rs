//! A list of events, as the Rust API gives it.

use perfev_core::abi::{PERFEV_EVENT_COMPROMISES, PERFEV_EVENT_NOT_OPENED};
use perfev_core::error::{Error, Result};
use perfev_core::uapi::Attr;
use std::fmt;

/// Resolved events. Resolving reads sysfs and tracefs, and opens nothing.
///
/// ```
/// let events = perfev_monitor::Events::parse("{task-clock,page-faults}:u")?;
/// let names: Vec<&str> = events.iter().map(|event| event.name).collect();
/// assert_eq!(names, ["task-clock:u", "page-faults:u"]);
/// # Ok::<(), perfev_monitor::Error>(())
/// ```
#[derive(Clone, Default)]
pub struct Events {
    pub(crate) resolved: perfev_events::Events,
}

/// One event of an [`Events`].
#[derive(Clone, Copy, Debug)]
#[non_exhaustive]
pub struct Event<'a> {
    /// Its `name=` term, or else an event string that resolves to it.
    pub name: &'a str,
    /// The unit of its scaled counts, which may be empty.
    pub unit: &'a str,
    /// What its counts are multiplied by.
    pub scale: f64,
    /// The index of its group's leader.
    pub leader: usize,
    /// In a monitor's list: what the open gave up or changed, if anything.
    pub compromise: Option<&'a str>,
    /// In a monitor's list: why it was left out, if it was.
    pub error: Option<&'a Error>,
}

impl Events {
    /// The events of a string in perf's syntax.
    pub fn parse(text: &str) -> Result<Self> {
        let mut events = Self::default();
        events.add(text)?;
        Ok(events)
    }

    /// Appends the events of a string, and returns the index of the first. On failure, nothing is added.
    pub fn add(&mut self, text: &str) -> Result<usize> {
        self.resolved.add(text, false)
    }

    /// Appends an event with the bytes of the kernel's `struct perf_event_attr`, and returns its index. With
    /// `leader`, it joins that event's group.
    pub fn add_attr(&mut self, name: Option<&str>, attr: &[u8], leader: Option<usize>) -> Result<usize> {
        let parsed = Attr::from_bytes(attr).filter(|_| attr.len() >= Attr::MIN_BYTES);
        let refusal =
            || Error::argument(format!("these {} bytes are no attr that this release knows", attr.len()));
        self.resolved.add_attr(name, parsed.ok_or_else(refusal)?, leader)
    }

    /// The events, in the order of their indices.
    pub fn iter(&self) -> impl ExactSizeIterator<Item = Event<'_>> {
        self.resolved.list.iter().map(|event| Event {
            name: &event.name,
            unit: &event.unit,
            scale: event.scale,
            leader: event.leader,
            compromise: event.has(PERFEV_EVENT_COMPROMISES).then_some(&event.note),
            error: event.error.as_ref().filter(|_| event.has(PERFEV_EVENT_NOT_OPENED)),
        })
    }
}

impl fmt::Debug for Events {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_list().entries(self.iter()).finish()
    }
}
