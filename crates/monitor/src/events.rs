//! A list of events, as the Rust API gives it.

use perfev_core::abi::{PERFEV_EVENT_COMPROMISES, PERFEV_EVENT_NOT_OPENED};
use perfev_core::error::{Error, Result};
use perfev_core::uapi::Attr;
use perfev_core::{Count, Status};
use perfev_events::metrics::{Row, Times};
use std::fmt;
use std::time::Duration;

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

/// One metric of an [`Events`].
#[derive(Clone, Copy, Debug)]
#[non_exhaustive]
pub struct Metric<'a> {
    /// As its table spells it, or as the caller did.
    pub name: &'a str,
    /// The unit of its value, which may be empty.
    pub unit: &'a str,
    /// The core types that it is for; empty if it is for all.
    pub pmu: &'a str,
    /// For a member of a metric group: why this machine cannot have it.
    pub error: Option<&'a Error>,
}

/// What a [`Metric`] comes to.
#[derive(Clone, Copy, Debug)]
#[non_exhaustive]
pub struct MetricValue {
    /// NaN if the status says that there is none, and after a division by zero.
    pub value: f64,
    /// The worst among its events.
    pub status: Status,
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

    /// Appends metrics and the events that they need, and returns the index of the first metric. `text` is a list
    /// with commas of metrics' names, metric groups, and `[NAME=]EXPRESSION` in perf's language.
    ///
    /// ```no_run
    /// use perfev_monitor::{Count, Events, Monitor, ReadBy};
    ///
    /// let mut events = Events::default();
    /// let ipc = events.add_metrics("ipc")?;
    /// let monitor = Monitor::open_events(&events, &Default::default())?;
    /// monitor.enable()?;
    /// let mut counts = [Count::default(); 2];
    /// monitor.read(ReadBy::TOTAL, &mut counts)?;
    /// let found = monitor.events()?.evaluate(ipc, &counts, Default::default())?;
    /// println!("{} instructions a cycle, {:?}", found.value, found.status);
    /// # Ok::<(), perfev_monitor::Error>(())
    /// ```
    pub fn add_metrics(&mut self, text: &str) -> Result<usize> {
        self.resolved.add_metrics(text, 0)
    }

    /// The metrics, in the order of their indices.
    pub fn metrics(&self) -> impl ExactSizeIterator<Item = Metric<'_>> {
        self.resolved.metrics.iter().map(|metric| Metric {
            name: metric.name(),
            unit: metric.unit(),
            pmu: &metric.pmu,
            error: metric.error.as_ref(),
        })
    }

    /// A metric's value for counts that cover `elapsed`. Call it on the monitor's own list, which knows what the open
    /// gave up.
    pub fn evaluate(&self, metric: usize, counts: &[Count], elapsed: Duration) -> Result<MetricValue> {
        let row = |count: &Count| Row {
            event: count.event,
            value: count.value,
            status: count.status.number(),
            was_enabled: count.enabled_ns != 0,
        };
        let rows: Vec<Row> = counts.iter().map(row).collect();
        let times = Times { elapsed, user: None, system: None };
        let found = self.resolved.metric(metric)?.evaluate(&self.resolved.list, &rows, times);
        Ok(MetricValue { value: found.value, status: Status::of(found.status) })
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
