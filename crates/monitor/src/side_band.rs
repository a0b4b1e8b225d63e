//! Which descriptors report names, mappings and context switches: on each CPU, exactly one for each thread.

use super::counters::Counters;
use super::open::Opener;
use crate::plan::{KernelGroup, split_group};
use perfev_core::abi::PERFEV_EVENT_AUX;
use perfev_core::error::Result;
use perfev_core::uapi::{Attr, flag};
use perfev_events::host::{CpuSet, PmuKind};
use perfev_events::{Event, Part};

impl Opener<'_> {
    /// Gives the job to a group's leader, if that records and is on every CPU in scope. A member would
    /// report even while its leader is disabled.
    pub fn give_side_band(&self, groups: &mut [KernelGroup]) -> bool {
        let [KernelGroup { members, cpus, .. }] = groups else { return false };
        let (bits, leader) = (self.setup.side_band(), &mut members[0]);
        // A pinned event that loses its place stops writing these too, and so does a trace whose area is full.
        let may_stop = leader.attr.has(flag::PINNED) || self.events[leader.event].has(PERFEV_EVENT_AUX);
        // Asked last, since it reads sysfs.
        let is_everywhere = || *cpus == Some(self.cpus.in_scope());
        let sees_children = leader.attr.has(flag::INHERIT) == self.options.inherits();
        let fits = bits != 0 && leader.uses_ring && sees_children && !may_stop && is_everywhere();
        leader.attr.flags |= if fits { bits } else { 0 };
        fits
    }

    /// Adds a dummy if no event could take the job, and one for the CPUs that are not listed: the kernel
    /// reports a mapping only on the CPU where it is made.
    pub fn add_side_band_carriers(&mut self, counters: &mut Counters) -> Result<()> {
        let bits = self.setup.side_band();
        if bits != 0 && !self.has_side_band {
            self.add_carrier(bits, None, counters)?;
        }
        let Some(listed) = self.cpus.listed.as_ref().filter(|_| bits & !flag::CONTEXT_SWITCH != 0) else {
            return Ok(());
        };
        let unlisted = self.cpus.present().filtered(|cpu| !listed.contains(cpu));
        if unlisted.is_empty() {
            Ok(())
        } else {
            self.add_carrier(bits & !flag::CONTEXT_SWITCH, Some(unlisted), counters)
        }
    }

    /// The dummy is an auxiliary part of the first event that opened.
    fn add_carrier(&mut self, bits: u64, cpus: Option<CpuSet>, counters: &mut Counters) -> Result<()> {
        let mut part = Part { auxiliary: true, ..Part::new("software", PmuKind::Software, Attr::dummy()) };
        part.attr.flags |= bits;
        let mut group =
            split_group(&[Event::of(vec![part.clone()])], &[0], &self.setup, &self.cpus)?.remove(0);
        group.cpus = cpus.or(group.cpus);
        let event = counters.groups[0].members[0].event;
        (group.members[0].event, group.members[0].part) = (event, self.events[event].parts.len());
        self.events[event].parts.push(part);
        let others = counters.instances.len();
        self.open_instances(group, counters).map_err(|failure| self.explain(failure))?;
        // It is enabled first and disabled last, so that no sample lacks its mapping.
        counters.instances.rotate_left(others);
        Ok(())
    }
}
