//! How the kernel schedules and counts events. Each rule names the function of Linux 6.12 that it comes from.

use super::kernel::FakeEvent;
use super::machine::Machine;
use perfev_core::uapi::{SW_DUMMY, flag};
use std::collections::BTreeMap;
use std::os::fd::RawFd;

/// How often `perf_rotate_context` runs during a stay.
const ROTATIONS: u64 = 500;

/// The measured thread runs on one CPU for a while, at an even rate.
#[derive(Clone, Copy, Debug)]
pub struct Stay {
    /// It must be online.
    pub cpu: i32,
    /// How long the thread is there.
    pub ms: u64,
    /// How often each event occurs in a millisecond, other than a clock.
    pub rate: u64,
}

/// An enabled group that may run on the CPU at hand.
struct Candidate {
    leader: RawFd,
    /// `None` if it has only software events.
    pmu: Option<usize>,
    counters: usize,
    is_pinned: bool,
}

/// Every event is taken to follow the one measured thread, or the CPU that nothing else runs on.
pub fn run(machine: &Machine, events: &mut BTreeMap<RawFd, FakeEvent>, stay: Stay) {
    let mut candidates = candidates(machine, events, stay.cpu);
    let first_flexible = candidates.partition_point(|group| group.is_pinned);
    // How many rotations each group runs for, by its leader.
    let mut turns: BTreeMap<RawFd, u64> = BTreeMap::new();
    for _ in 0..ROTATIONS {
        let mut free: Vec<usize> = machine
            .pmus
            .iter()
            .map(|pmu| pmu.counters - if pmu.is_core() { machine.taken_counters } else { 0 })
            .collect();
        let mut is_full = vec![false; free.len()];
        for group in &candidates {
            // `merge_sched_in`: after one flexible group has failed, no other is tried on that PMU.
            if let Some(pmu) = group.pmu {
                let fits = !is_full[pmu] && group.counters <= free[pmu];
                is_full[pmu] |= !fits && !group.is_pinned;
                if !fits {
                    continue;
                }
                free[pmu] -= group.counters;
            }
            *turns.entry(group.leader).or_default() += 1;
        }
        if let [_, ..] = candidates[first_flexible..] {
            candidates[first_flexible..].rotate_left(1);
        }
    }
    let enabled: Vec<RawFd> = events.iter().filter(|(_, event)| event.enabled).map(|(&fd, _)| fd).collect();
    let ns = stay.ms * 1_000_000;
    for (fd, event) in events {
        let leader = event.leader.unwrap_or(*fd);
        let is_other_cpus = event.target.tid == -1 && event.target.cpu != stay.cpu;
        if !enabled.contains(&leader) || is_other_cpus {
            continue;
        }
        // `__perf_update_times`: a thread's event is enabled wherever the thread is, and runs only where it fits.
        let share = |whole: u64| whole * turns.get(&leader).unwrap_or(&0) / ROTATIONS;
        event.reading.enabled += ns;
        event.reading.running += share(ns);
        let is_dummy = event.accepted.pmu.is_none() && event.attr.config == SW_DUMMY;
        if event.attr.is_clock() {
            event.reading.value += share(ns);
        } else if !is_dummy && !event.accepted.is_unimplemented {
            event.reading.value += share(stay.ms * stay.rate);
        }
    }
}

/// Pinned groups first, and then in the order of opening.
fn candidates(machine: &Machine, events: &BTreeMap<RawFd, FakeEvent>, cpu: i32) -> Vec<Candidate> {
    let mut found = Vec::new();
    for (&leader, event) in events.iter().filter(|(_, event)| event.enabled && event.leader.is_none()) {
        let members = || {
            events
                .iter()
                .filter(|(fd, other)| other.leader.unwrap_or(**fd) == leader)
                .map(|(_, member)| member.accepted)
        };
        let pmu = members().find_map(|member| member.pmu);
        // `event_filter_match`, `armpmu_filter` and `x86_pmu_filter`.
        if [-1, cpu].contains(&event.target.cpu)
            && pmu.is_none_or(|pmu| machine.pmus[pmu].cpus.contains(&cpu))
        {
            let counters = members().filter(|member| member.pmu.is_some() && !member.is_metric).count();
            found.push(Candidate {
                leader,
                pmu,
                counters,
                is_pinned: event.attr.has(flag::PINNED) || pmu.is_none(),
            });
        }
    }
    found.sort_by_key(|group| (!group.is_pinned, events[&group.leader].id));
    found
}
