//! The list of events that a caller builds, and then opens.

use crate::event::{Class, Event};
use crate::host::machine::Host;
use crate::metrics::{Metric, select};
use crate::resolve::resolver::Resolver;
use crate::resolve::{discover, generic, groups, names, probes};
use crate::spec::parser;
use crate::tables::Tables;
use perfev_core::abi::PERFEV_MAX_EVENTS;
use perfev_core::error::{Error, Result};
use perfev_core::memory;
use perfev_core::uapi::Attr;

/// What an error calls a list of events that cannot grow.
pub const EVENT_LIST: &str = "the list of events";

/// Resolved events, and the machine that they were resolved for. A call that fails adds nothing.
#[derive(Clone, Default)]
pub struct Events {
    /// The machine.
    pub host: Host,
    /// The events. A group's leader comes before its members.
    pub list: Vec<Event>,
    /// The formulas over them.
    pub metrics: Vec<Metric>,
    /// Kept, so that each call need not read them again.
    tables: Tables,
}

impl Events {
    /// An empty list.
    pub fn new(host: Host) -> Self {
        Self { host, ..Self::default() }
    }

    /// A list of events that are already resolved.
    pub fn of(host: Host, list: Vec<Event>, metrics: Vec<Metric>) -> Self {
        Self { host, list, metrics, tables: Tables::default() }
    }

    /// Adds the events of an event string, and returns the index of the first.
    ///
    /// With `keep_absent`, an event that this machine lacks is added with its error, for the open to judge.
    pub fn add(&mut self, text: &str, keep_absent: bool) -> Result<usize> {
        let first = self.list.len();
        let mut resolver = Resolver::new(&self.host, &mut self.tables);
        let mut added = Vec::new();
        let parse = if resolver.takes_pfm_names() { parser::parse_with_pfm } else { parser::parse };
        for group in parse(text)? {
            groups::append(&mut resolver, &group, keep_absent, first, &mut added)?;
        }
        self.append(added)?;
        Ok(first)
    }

    /// Adds the caller's own attr, in the group of `leader` if one is given, and returns its index.
    pub fn add_attr(&mut self, name: Option<&str>, attr: Attr, leader: Option<usize>) -> Result<usize> {
        let index = self.list.len();
        check_count(index + 1)?;
        if let Some(leader) = leader
            && !self.is_leader(leader)
        {
            return Err(Error::argument(format!(
                "event {leader} cannot be the leader: it is not in the list, or is itself a member"
            )));
        }
        let mut event =
            Event::of(generic::parts_for_attr(&mut Resolver::new(&self.host, &mut self.tables), attr)?);
        event.parts.iter_mut().try_for_each(probes::copy_place)?;
        event.name = name.map_or_else(|| names::name_of(&attr), str::to_owned);
        event.class = Class::RawAttr;
        event.leader = leader.unwrap_or(index);
        event.derive_flags();
        memory::push(&mut self.list, event, EVENT_LIST)?;
        Ok(index)
    }

    /// Adds every known event whose name matches the pattern, and returns how many there were.
    pub fn discover(&mut self, glob: &str) -> Result<usize> {
        let mut found = discover::matching(&mut Resolver::new(&self.host, &mut self.tables), glob)?;
        for (offset, event) in found.iter_mut().enumerate() {
            event.leader = self.list.len() + offset;
        }
        let count = found.len();
        self.append(found)?;
        Ok(count)
    }

    /// Adds metrics and their events, and returns the index of the first metric. `flags` are `PERFEV_METRICS_*`.
    pub fn add_metrics(&mut self, text: &str, flags: u32) -> Result<usize> {
        let mut resolver = Resolver::new(&self.host, &mut self.tables);
        let (mut metrics, events) = select::resolve(&mut resolver, text, flags, self.list.len())?;
        memory::reserve(&mut self.metrics, metrics.len(), EVENT_LIST)?;
        self.append(events)?;
        let first = self.metrics.len();
        self.metrics.append(&mut metrics);
        Ok(first)
    }

    /// Adds every known metric that matches the pattern, without its events, and returns how many there were.
    pub fn discover_metrics(&mut self, glob: &str) -> Result<usize> {
        let mut found = select::discover(&mut Resolver::new(&self.host, &mut self.tables), glob)?;
        let count = found.len();
        memory::reserve(&mut self.metrics, count, EVENT_LIST)?;
        self.metrics.append(&mut found);
        Ok(count)
    }

    /// The metric with this index.
    pub fn metric(&self, index: usize) -> Result<&Metric> {
        let refusal =
            || Error::argument(format!("there is no metric {index}: the list has {}", self.metrics.len()));
        self.metrics.get(index).ok_or_else(refusal)
    }

    /// As `clone`, but it fails when memory runs out.
    pub fn try_clone(&self) -> Result<Self> {
        let list = memory::collect(self.list.iter().cloned(), "a copy of the events")?;
        Ok(Self::of(
            self.host.clone(),
            list,
            memory::collect(self.metrics.iter().cloned(), "a copy of the metrics")?,
        ))
    }

    fn is_leader(&self, index: usize) -> bool {
        self.list.get(index).is_some_and(|event| event.leader == index)
    }

    fn append(&mut self, mut events: Vec<Event>) -> Result<()> {
        if self.list.is_empty() {
            self.list = events;
        } else {
            memory::reserve(&mut self.list, events.len(), EVENT_LIST)?;
            self.list.append(&mut events);
        }
        Ok(())
    }
}

/// Fails if `count` is more than `PERFEV_MAX_EVENTS`.
pub fn check_count(count: usize) -> Result<()> {
    if count > PERFEV_MAX_EVENTS as usize {
        return Err(Error::limit(format!("there are more than {PERFEV_MAX_EVENTS} events")));
    }
    Ok(())
}
