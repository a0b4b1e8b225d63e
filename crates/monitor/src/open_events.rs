//! Events that are open on a target, as perf's evlist is: the parts of a live monitor, and the calls that need
//! several of them.
//!
//! Locks are taken in this order: the queue's writer, the rings' reader, `synthesis`, `lifetime` or `cpu_watch`,
//! `counters`, `events`, and last those inside `rings` and `controls`.

use crate::background::Background;
use crate::control::controls::{Control, Controls};
use crate::count::attachments::{self, Attachment};
use crate::count::counters::Counters;
use crate::count::rows::RowSlot;
use crate::count::shared::SharedCounters;
use crate::drain::halt::closed;
use crate::drain::pass::ExitPoll;
use crate::drain::queue;
use crate::open::opener::Opener;
use crate::open::{adopt, prepare, probes};
use crate::options::{Flags, Scope};
use crate::plan::groups::KernelGroup;
use crate::rings::buffers::RingBuffers;
use crate::rings::synthesize::Synthesis;
use crate::target::context::Context;
use crate::target::hotplug::CpuWatch;
use crate::target::late_close::LateClose;
use crate::target::lifetime::{Lifetime, Targets};
use crate::target::{cpus, threads};
use perfev_core::abi::{PERFEV_DESCRIPTOR_RING, perfev_descriptor, perfev_stats};
use perfev_core::error::{Error, Result};
use perfev_core::lock::Mutex;
use perfev_core::memory;
use perfev_core::uapi::flag;
use perfev_data::Stats;
use perfev_events::host::CpuSet;
use perfev_events::{Event, Events, SharedEvents, check_count};
use perfev_sys::{SoleReader, SysResult, process};
use std::sync::Arc;

/// The parts of a live monitor. They are dropped in this order, which closes each descriptor as early as it can be.
pub struct OpenEvents {
    pub context: Context,
    pub stats: Arc<Stats>,
    pub events: Arc<SharedEvents>,
    pub background: Background,
    pub synthesis: Option<Synthesis>,
    pub lifetime: Mutex<Lifetime>,
    pub exit_poll: ExitPoll,
    /// Only for a CPU-wide scope.
    pub cpu_watch: Option<Mutex<CpuWatch>>,
    pub controls: Controls,
    pub counters: SharedCounters,
    /// `None` if nothing is recorded.
    pub rings: Option<RingBuffers>,
    late_close: Mutex<LateClose>,
}

impl OpenEvents {
    /// Opens the events, disabled.
    pub fn open(context: Context, mut events: Vec<Event>) -> Result<Arc<Self>> {
        check_count(events.len())?;
        let probes =
            probes::define_inherited(&mut events, &context.options, &context.host, &context.descriptors);
        let late_close = LateClose { deferred: Vec::new(), probes };
        let mut opener = Opener::new(&context, events)?;
        let counters = opener.open(&context.pids)?;
        let events = opener.events;
        let waits_for_exec = counters.plans.iter().any(|plan| plan.leader().attr.has(flag::ENABLE_ON_EXEC));
        counters.switches.set_all(waits_for_exec);
        Self::assemble(context, events, counters, late_close)
    }

    /// Takes duplicates of descriptors that are open already.
    pub fn adopt(
        mut context: Context,
        mut events: Vec<Event>,
        given: &[perfev_descriptor],
        promise: &SoleReader,
    ) -> Result<Arc<Self>> {
        check_count(events.len())?;
        let counters =
            adopt::adopt(&context.descriptors, &context.host, &mut events, given, &context.options, promise)?;
        context.is_adopted = true;
        if context.options.pids.is_empty() {
            let tids = counters.threads.iter().map(|thread| thread.tid).filter(|&tid| tid != -1);
            // Inherited events go on in children that nothing here knows of, so such a monitor never ends.
            let inherits = counters.plans.iter().any(|plan| plan.leader().attr.has(flag::INHERIT));
            context.pids = memory::collect(tids, "the list of targets")?;
            context.ends_with_pids = !inherits && counters.threads[0].tid != -1;
            context.options.scope = if counters.threads[0].tid == -1 { Scope::System } else { Scope::Thread };
        }
        Self::assemble(context, events, counters, LateClose::default())
    }

    fn assemble(
        mut context: Context,
        events: Vec<Event>,
        counters: Counters,
        late_close: LateClose,
    ) -> Result<Arc<Self>> {
        // On failure, these are dropped in reverse: the probes must go after the descriptors.
        let late_close = Mutex::new(late_close);
        let mut counters = counters;
        let mut events = events;
        let stats = Arc::<Stats>::default();
        let mut rings = None;
        if counters.plans.iter().any(KernelGroup::uses_ring) {
            prepare::learn_ids(&counters.plans, &mut counters.threads, &mut events)?;
            rings = Some(RingBuffers::open(&context, &mut counters, &events, &stats)?);
        }
        let controls = Controls::new(&counters, &events, &context.host)?;
        let watches_cpus = context.options.scope.is_cpu_wide() && !context.is_adopted;
        let cpu_watch =
            watches_cpus.then(|| CpuWatch::new(&context, &counters).map(Mutex::new)).transpose()?;
        let open = Arc::new(Self {
            stats,
            background: Background::default(),
            synthesis: rings.as_ref().and_then(|_| Synthesis::new(&context, &events)),
            events: Arc::new(SharedEvents::new(Events::of(
                context.host.clone(),
                events,
                std::mem::take(&mut context.metrics),
            ))),
            lifetime: Mutex::new(Lifetime::new(&context)),
            exit_poll: ExitPoll::default(),
            cpu_watch,
            controls,
            counters: SharedCounters::new(counters, rings.is_none()),
            rings,
            late_close,
            context,
        });
        Self::start(&open).inspect_err(|_| open.shut_down())?;
        Ok(open)
    }

    fn start(open: &Arc<Self>) -> Result<()> {
        let counters = open.counters.lock();
        if open.controls.is_cpu_wide() {
            let mut cpus = CpuSet::default();
            counters.descriptors().for_each(|descriptor| cpus.insert(descriptor.group.cpu));
            cpus.as_slice().iter().try_for_each(|&cpu| open.controls.set_cpu(&counters, cpu))?;
        } else {
            for thread in &counters.threads {
                let rings = open.rings.as_ref().map(|rings| rings.of_thread(thread.tid)).unwrap_or_default();
                open.controls.add_thread(&counters.plans, thread, rings)?;
                prepare::send_signals(&counters.plans, thread, open.context.options.signal)?;
            }
        }
        let may_be_running = counters.switches.is_any_on();
        drop(counters);
        if let Some(rings) = open.rings.as_ref().filter(|_| may_be_running) {
            if let Some(synthesis) = &open.synthesis {
                synthesis.lock().run_if_due(&open.context, rings)?;
            }
            rings.schedule.set_active(true);
        }
        Background::start(open)
    }

    /// Stops the threads and the events. The descriptors close when the last call has left.
    pub fn shut_down(&self) {
        self.background.stop(|| self.rings.iter().for_each(|rings| rings.schedule.pass_soon()));
        let options = &self.context.options;
        let mut counters = self.counters.lock();
        // No signal handler may start an event again after it has been stopped here.
        self.controls.clear();
        let defers = options.has(Flags::DEFER_CLOSE);
        let may_be_running = counters.switches.is_any_on() || counters.switches.has_diverged();
        // A forked child's copies of the descriptors would keep samples, signals and BPF programs going.
        if !self.context.is_adopted
            && (defers || options.has(Flags::NO_RING) || self.rings.is_some() && may_be_running)
        {
            counters.switch(false).ok();
        }
        if options.signal != 0 {
            counters.descriptors().for_each(|descriptor| descriptor.fd.stop_signals());
        }
        if defers {
            let all = counters.descriptors().map(|descriptor| Arc::clone(descriptor.fd));
            // Without memory, they close on the caller's thread.
            self.late_close.lock().deferred = memory::collect(all, "the descriptors").unwrap_or_default();
        }
    }

    /// Fills in the ids, which would slow the open of a monitor that only counts.
    pub fn learn_ids(&self) -> Result<()> {
        let counters = &mut *self.counters.lock();
        if counters.descriptors().all(|descriptor| descriptor.counter.id != 0) {
            return Ok(());
        }
        self.events
            .update(|events| prepare::learn_ids(&counters.plans, &mut counters.threads, &mut events.list))
    }

    /// Looks whether the targets have ended, and if so ends the monitor.
    pub fn check_targets(&self) -> Result<Targets> {
        let targets = self.lifetime.lock().check(&self.context);
        if matches!(targets, Targets::Ended) && !self.counters.has_ended() {
            if self.context.is_adopted {
                self.flush()?
            } else {
                self.disable()?
            }
            self.counters.end();
            if let Some(rings) = &self.rings {
                rings.schedule.ring_waiter.notify();
                rings.schedule.consumer_waiter.notify();
            }
        }
        Ok(targets)
    }

    /// Notices the CPUs that have gone offline or come back.
    pub fn check_cpus(&self) -> Result<()> {
        self.cpu_watch.as_ref().map_or(Ok(()), |watch| watch.lock().check(self))
    }

    /// Starts every group. The first time, it also makes the records of `PERFEV_SYNTHESIZE`.
    pub fn enable(&self) -> Result<()> {
        self.controls.prepare_plain_enable();
        // While this is held, no pass delivers a sample ahead of those records.
        let synthesis = self.synthesis.as_ref().map(Synthesis::lock).filter(|synthesis| synthesis.is_due());
        let (Some(synthesis), Some(rings)) = (synthesis, &self.rings) else { return self.switch(true) };
        // Mappings are only reported while the events are enabled, so that comes first, unless reading procfs would
        // itself be measured.
        if self.context.pids.iter().any(|&pid| pid == process::id() || pid == process::thread_id()) {
            synthesis.run_if_due(&self.context, rings)?;
            return self.switch(true);
        }
        self.switch(true)?;
        synthesis.run_if_due(&self.context, rings).inspect_err(|_| drop(self.switch(false)))
    }

    /// Stops every group, and flushes.
    pub fn disable(&self) -> Result<()> {
        let outcome = self.switch(false);
        self.flush().and(outcome)
    }

    /// The ticks follow the events under one lock, or a race could leave one on and the other off.
    #[inline(always)]
    fn switch(&self, on: bool) -> Result<()> {
        self.counters.with(|counters| {
            if on && self.counters.has_ended() {
                return Ok(());
            }
            let outcome = counters.switch(on);
            if let Some(rings) = &self.rings {
                // An exec that is still to come enables the events, whatever was asked before it, and so may
                // whoever opened adopted ones.
                let waits_for_exec =
                    counters.plans.iter().any(|plan| plan.leader().attr.has(flag::ENABLE_ON_EXEC));
                rings.schedule.set_active(on || waits_for_exec || self.context.is_adopted);
            }
            outcome
        })
    }

    /// It is async-signal-safe.
    pub fn control(&self, event: Option<usize>, tid: Option<i32>, what: Control) -> SysResult<()> {
        let starts = matches!(what, Control::Enable | Control::Shots(_));
        if starts && self.counters.has_ended() {
            return Err(libc::ESRCH);
        }
        self.controls.apply(event, tid, what)?;
        if let Some(rings) = self.rings.as_ref().filter(|rings| starts && !rings.schedule.is_active()) {
            rings.schedule.set_active(true);
        }
        Ok(())
    }

    pub fn flush(&self) -> Result<()> {
        match &self.rings {
            Some(rings) if rings.queue.is_some() => return queue::fill(self, true),
            Some(rings) => rings.schedule.flush_soon(),
            None => {}
        }
        Ok(())
    }

    /// Writes as many rows as fit, and returns how many there are.
    #[inline(always)]
    pub fn read(&self, by: u32, out: &mut [impl RowSlot]) -> Result<usize> {
        if self.cpu_watch.is_some() {
            self.check_cpus()?;
        }
        self.counters.with(
            #[inline(always)]
            |counters| counters.read(by, out),
        )
    }

    pub fn reset(&self) -> Result<()> {
        self.check_cpus()?;
        self.counters.with(|counters| counters.refresh().map(|()| counters.move_baseline()))
    }

    pub fn stats(&self) -> Result<perfev_stats> {
        self.check_cpus()?;
        let mut stats = self.stats.totals();
        stats.n_fds = self.counters.lock().descriptors().count() as u64;
        if let Some(rings) = &self.rings {
            rings.describe(&mut stats);
        }
        Ok(stats)
    }

    pub fn attach(&self, index: usize, attachment: Attachment) -> Result<()> {
        let mut counters = self.counters.lock();
        let events = self.events.lock();
        let Some(event) = events.list.get(index) else {
            return Err(Error::argument(format!(
                "there is no event {index}: the monitor has {}",
                events.list.len()
            )));
        };
        match &event.error {
            Some(error) => Err(error.clone()),
            None => attachments::attach(&mut counters, index, event, attachment),
        }
    }

    /// The events' descriptors, in the order of rows.
    pub fn descriptors(&self) -> Result<Vec<perfev_descriptor>> {
        self.check_cpus()?;
        self.learn_ids()?;
        let counters = self.counters.lock();
        let all = counters.descriptors().map(|descriptor| perfev_descriptor {
            id: descriptor.counter.id,
            fd: descriptor.fd.raw(),
            leader_fd: descriptor.group.leader().unwrap_or(descriptor.fd).raw(),
            cpu: descriptor.group.cpu,
            tid: descriptor.tid,
            event: descriptor.member.event as u32,
            part: descriptor.member.part as u32,
            flags: if descriptor.counter.maps_ring { PERFEV_DESCRIPTOR_RING } else { 0 },
            reserved: 0,
        });
        let mut all = memory::collect(all, "the list of descriptors")?;
        all.sort_unstable_by_key(|one| (one.event, one.cpu, one.tid, one.part));
        Ok(all)
    }

    /// Under the lock of the counters: fails if no more descriptors may be opened.
    pub fn check_can_add(&self) -> Result<()> {
        if self.context.is_adopted {
            return Err(Error::state(
                libc::EINVAL,
                "this monitor has adopted its descriptors, and opens none",
            )
            .with_hint("adopt the new ones in a monitor of their own, or open with perfev_opts.open_fn"));
        }
        if self.background.is_stopping() {
            return Err(closed());
        }
        if self.counters.has_ended() {
            return Err(Error::state(
                libc::EINVAL,
                "all of this monitor's targets have exited, so it has ended",
            )
            .with_hint("remove a thread before it exits, or measure a process with PERFEV_NO_INHERIT"));
        }
        Ok(())
    }

    /// Adds or removes a thread, or in a CPU-wide monitor a CPU.
    pub fn change_target(&self, id: i32, is_added: bool) -> Result<()> {
        if id < 0 {
            return Err(Error::argument(format!("{id} is neither a thread nor a CPU")));
        }
        let tid = if id == 0 { process::thread_id() } else { id };
        let outcome = match (self.controls.is_cpu_wide(), is_added) {
            (true, true) => cpus::add(self, id),
            (true, false) => cpus::remove(self, id),
            (false, true) => threads::add(self, tid),
            (false, false) => threads::remove(self, tid),
        };
        if let Some(rings) = &self.rings {
            self.exit_poll.look_soon();
            rings.schedule.ring_waiter.notify();
        }
        outcome
    }
}
