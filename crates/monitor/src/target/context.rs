//! What an open is given, and keeps for as long as the monitor lives.

use crate::open::trials::Trials;
use crate::options::{Options, Scope};
use perfev_core::error::{Error, Result};
use perfev_core::memory;
use perfev_events::host::Host;
use perfev_events::metrics::Metric;
use perfev_sys::{Descriptors, Fd, PidCpu, process};
use std::os::fd::AsRawFd;
use std::sync::Arc;

/// The machine, the options and the target. They are fixed once the monitor is open.
pub struct Context {
    pub descriptors: Arc<Descriptors>,
    pub host: Host,
    pub options: Options,
    /// The formulas over the events, which the monitor only hands on.
    pub metrics: Vec<Metric>,
    /// The listed threads or processes, sorted. The caller stands in for 0, and unless CPU-wide for an empty list.
    pub pids: Vec<i32>,
    /// Whether the monitor ends when all of those have exited.
    pub ends_with_pids: bool,
    cgroup: Option<Fd>,
    /// Whether the descriptors were opened elsewhere. Whoever opened them may still rely on them.
    pub is_adopted: bool,
}

impl Context {
    pub fn new(
        descriptors: &Arc<Descriptors>,
        host: Host,
        metrics: Vec<Metric>,
        options: &Options,
    ) -> Result<Self> {
        options.check()?;
        if let Some(open_fn) = &options.open_fn {
            descriptors.open_through(open_fn);
        }
        let mut cgroup = None;
        if let Some(name) = &options.cgroup {
            let folder = host.open_cgroup(name.trim())?;
            cgroup = Some(
                descriptors
                    .duplicate(folder.as_raw_fd())
                    .map_err(|errno| Error::system(errno, "open the cgroup"))?,
            );
        }
        let pids = listed_ids(options, &host)?;
        Ok(Self {
            descriptors: Arc::clone(descriptors),
            // A process never sees its own end.
            ends_with_pids: options.scope == Scope::Thread || !pids.contains(&process::id()),
            pids,
            host,
            metrics,
            options: options.try_clone()?,
            cgroup,
            is_adopted: false,
        })
    }

    pub fn trials(&self) -> Trials<'_> {
        Trials { descriptors: &self.descriptors, host: &self.host }
    }

    /// Where an event for this thread and CPU opens.
    pub fn target(&self, tid: i32, cpu: i32) -> PidCpu {
        PidCpu { tid, cpu, cgroup: self.cgroup.as_ref().map(Fd::raw) }
    }
}

fn listed_ids(options: &Options, host: &Host) -> Result<Vec<i32>> {
    let is_threads = options.scope == Scope::Thread;
    let own = || if is_threads { process::thread_id() } else { process::id() };
    if options.pids.is_empty() && !options.scope.is_cpu_wide() {
        return Ok(vec![own()]);
    }
    let resolve = |&pid: &i32| match pid {
        0 => own(),
        _ if is_threads => pid,
        _ => host.process_of(pid).unwrap_or(pid),
    };
    let mut pids = memory::collect(options.pids.iter().map(resolve), "the list of targets")?;
    pids.sort_unstable();
    pids.dedup();
    Ok(pids)
}
