//! The descriptors and rings of one thread or CPU, as a signal handler needs them.

use super::periods::{PeriodLog, Periods};
use crate::count::counters::Descriptor;
use crate::plan::groups::Role;
use crate::plan::raw_attrs::clock_of;
use crate::stream::ThreadRing;
use perfev_core::abi::{
    PERFEV_SAMPLE_ID, PERFEV_SAMPLE_IDENTIFIER, PERFEV_SAMPLE_PERIOD, PERFEV_SAMPLE_TIME,
};
use perfev_core::error::Result;
use perfev_core::memory;
use perfev_core::uapi::{TYPE_BREAKPOINT, flag};
use perfev_sys::{Fd, Ioctl, SysResult, read_ns};
use std::sync::Arc;
use std::sync::atomic::{AtomicBool, AtomicU64, Ordering::Relaxed};

/// How a sample of a descriptor learns of a new period.
enum PeriodSource {
    /// It carries its period, or there are no samples.
    Unneeded,
    /// From a log, whose times are on this clock.
    Log(Arc<PeriodLog>, libc::clockid_t),
    /// It cannot: it has no id or no time, or its clock cannot be read.
    Missing,
}

/// One descriptor.
pub struct Controlled {
    fd: Arc<Fd>,
    pub event: usize,
    pub role: Role,
    /// Whether it leads its group in the kernel.
    pub leads: bool,
    /// Whether it has a rate of its event's.
    pub samples: bool,
    is_breakpoint: bool,
    rate: AtomicU64,
    period_source: PeriodSource,
    /// Whether it has been given shots since its last plain enable.
    has_shots: AtomicBool,
}

/// All that is open on one thread, or on one CPU of a CPU-wide monitor.
pub struct TargetControl {
    /// Leaders come before their members.
    pub descriptors: Vec<Controlled>,
    /// A thread that was adopted with several rings has more than one.
    pub rings: Vec<Arc<ThreadRing>>,
}

impl TargetControl {
    pub fn new<'a>(
        descriptors: impl Iterator<Item = Descriptor<'a>>,
        rings: Vec<Arc<ThreadRing>>,
        periods: &Periods,
    ) -> Result<Self> {
        let mut target = Self { descriptors: Vec::new(), rings };
        for Descriptor { fd, plan, member, counter, .. } in descriptors {
            let attr = &member.attr;
            let samples = attr.rate != 0 && !member.is_auxiliary;
            let has_field = |fields: u64| attr.sample_type & fields != 0;
            let is_traceable =
                has_field(PERFEV_SAMPLE_ID | PERFEV_SAMPLE_IDENTIFIER) && has_field(PERFEV_SAMPLE_TIME);
            let lacks_period = attr.fixed_period().is_some() && !has_field(PERFEV_SAMPLE_PERIOD);
            let period_source = match clock_of(attr) {
                _ if !(samples && member.uses_ring && lacks_period) => PeriodSource::Unneeded,
                Some(clock) if is_traceable && !attr.has(flag::INHERIT) => {
                    let shared = || target.log_of(member.event).cloned().unwrap_or_default();
                    PeriodSource::Log(periods.log_of(counter.id, shared), clock)
                }
                _ => PeriodSource::Missing,
            };
            let controlled = Controlled {
                fd: Arc::clone(fd),
                event: member.event,
                role: plan.role,
                leads: std::ptr::eq(member, plan.leader()),
                samples,
                is_breakpoint: attr.kind == TYPE_BREAKPOINT,
                rate: attr.rate.into(),
                period_source,
                has_shots: false.into(),
            };
            memory::push(&mut target.descriptors, controlled, "a thread's descriptors")?;
        }
        Ok(target)
    }

    /// The log that all of an event's descriptors here share.
    pub fn log_of(&self, event: usize) -> Option<&Arc<PeriodLog>> {
        self.descriptors.iter().filter(|one| one.event == event).find_map(|one| match &one.period_source {
            PeriodSource::Log(log, _) => Some(log),
            PeriodSource::Unneeded | PeriodSource::Missing => None,
        })
    }

    /// Sets the rate of the wanted events that sample.
    pub fn set_rate(&self, is_wanted: impl Fn(usize) -> bool, rate: u64, periods: &Periods) -> SysResult<()> {
        let mut logged_event = None;
        for one in self.descriptors.iter().filter(|one| one.samples && is_wanted(one.event)) {
            match one.period_source {
                PeriodSource::Unneeded => {}
                PeriodSource::Log(..) => periods.begin_change()?,
                PeriodSource::Missing => return Err(libc::EOPNOTSUPP),
            }
            one.fd.ioctl(Ioctl::Period(rate))?;
            let is_new = one.rate.swap(rate, Relaxed) != rate;
            if let PeriodSource::Log(log, clock) = &one.period_source
                && is_new
                && logged_event.replace(one.event) != Some(one.event)
            {
                log.push(read_ns(*clock), rate);
            }
        }
        Ok(())
    }
}

impl Drop for TargetControl {
    /// If these are the last references, members must close before their leaders.
    fn drop(&mut self) {
        while self.descriptors.pop().is_some() {}
    }
}

impl Controlled {
    /// Starts or stops a leader.
    pub fn switch(&self, on: bool) -> SysResult<()> {
        if on {
            self.revive()?;
        }
        self.fd.ioctl(if on { Ioctl::Enable } else { Ioctl::Disable }).map(drop)
    }

    /// Starts a leader for this many more overflows.
    pub fn add_shots(&self, shots: i32) -> SysResult<()> {
        self.revive()?;
        self.has_shots.store(true, Relaxed);
        self.fd.ioctl(Ioctl::Refresh(shots)).map(drop)
    }

    /// At its last shot, the kernel stops a breakpoint in a way that only a new period undoes, and only while the
    /// event is enabled. That period then takes effect at the next enable.
    pub fn revive(&self) -> SysResult<()> {
        if self.is_breakpoint && self.has_shots.swap(false, Relaxed) {
            self.fd.ioctl(Ioctl::Enable)?;
            self.fd.ioctl(Ioctl::Period(self.rate.load(Relaxed)))?;
            self.fd.ioctl(Ioctl::Disable)?;
        }
        Ok(())
    }
}
