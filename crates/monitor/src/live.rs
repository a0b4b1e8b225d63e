//! Events that are open on a target: their control calls, and their threads.

use super::counters::{Attachment, Counters};
use super::feed::Feed;
use super::hotplug::CpuWatch;
use super::late_close::LateClose;
use super::lifetime::Lifetime;
use super::open::Opener;
use super::quick::Quick;
use super::tap::Tap;
use super::{
    Arc, AtomicBool, Consumer, Deadline, Descriptors, Error, EventFd, Events, Options, PERFEV_DEFER_CLOSE,
    PERFEV_EVENT_TRACEPOINT, PERFEV_FOLLOW_CPUS, PERFEV_NO_RING, PERFEV_ON_EXEC, PERFEV_OVERWRITE,
    PERFEV_REASON_ARGUMENT, PERFEV_SYNTHESIZE, PERFEV_UNORDERED, Result, SeqCst, SharedEvents, Stats,
    perfev_count, perfev_stats, sys,
};
use crate::plan::{Cpus, Scope, Setup};
use crate::stream::{DecodeState, Handoff, QueueReader, QueueWriter, TraceSamples};
use perfev_core::lock::Mutex;
use perfev_events::host::Host;
use perfev_events::{Event, Part};
use perfev_sys::{Fd, Ioctl, TimeConversion, process};
use std::ffi::CString;
use std::mem::MaybeUninit;
use std::os::fd::AsRawFd;
use std::panic::{AssertUnwindSafe, catch_unwind};

/// Locks are taken in the order of these fields, after those of the tap's queue and rings.
pub struct Live {
    pub(super) descriptors: Arc<Descriptors>,
    pub(super) host: Host,
    pub(super) options: Options,
    pub(super) stats: Arc<Stats>,
    /// The listed threads or processes, or the caller.
    pub(super) pids: Vec<i32>,
    pub(super) cgroup: Option<Fd>,
    pub(super) lifetime: Mutex<Lifetime>,
    pub(super) cpu_watch: Option<Mutex<CpuWatch>>,
    /// It holds the leader, and so is dropped before the others.
    pub(super) quick: Option<Arc<Quick>>,
    pub(super) counters: Mutex<Counters>,
    pub(super) events: Arc<SharedEvents>,
    pub(super) tap: Option<Tap>,
    /// Enabled, or waiting for an exec to enable it.
    pub(super) is_active: AtomicBool,
    ids_known: AtomicBool,
    synthesis_due: AtomicBool,
    ended: AtomicBool,
    pub(super) stopping: AtomicBool,
    /// Wakes the thread that follows the CPUs.
    stop_bell: EventFd,
    threads: Mutex<Vec<std::thread::JoinHandle<()>>>,
    thread_failure: Mutex<Option<Error>>,
    /// Last, so that no other field still holds a descriptor.
    late_close: Mutex<LateClose>,
}

/// The listed ids, with the caller for 0 or for none.
fn targets(options: &Options, host: &Host) -> Vec<i32> {
    let own = || if options.scope == Scope::Thread { process::thread_id() } else { process::id() };
    let mut pids: Vec<i32> = options.pids.iter().map(|&pid| if pid == 0 { own() } else { pid }).collect();
    if pids.is_empty() && !options.scope.is_cpu_wide() {
        return vec![own()];
    }
    if options.scope != Scope::Thread {
        pids.iter_mut().for_each(|pid| *pid = host.process_of(*pid).unwrap_or(*pid));
    }
    pids.sort_unstable();
    pids.dedup();
    pids
}

/// Those of earlier descriptors stay, since their records may still be on their way or in a file.
fn read_ids(counters: &Counters, events: &mut [Event]) -> Result<()> {
    for (instance, member, fd) in counters.descriptors() {
        let id = fd
            .ioctl(Ioctl::Id)
            .map_err(|errno| instance.failure(&counters.groups, errno, "get an event's id"))?;
        events[member.event].parts[member.part].ids.push(id);
    }
    for part in events.iter_mut().flat_map(|event| &mut event.parts) {
        part.ids.sort_unstable();
        part.ids.dedup();
    }
    Ok(())
}

impl Live {
    pub(super) fn open(
        descriptors: &Arc<Descriptors>,
        events: Events,
        options: Options,
    ) -> Result<(Arc<Self>, Option<Consumer>)> {
        let Events { host, mut list } = events;
        perfev_events::check_count(list.len())?;
        let (pids, stats) = (targets(&options, &host), Arc::<Stats>::default());
        let cgroup = options.cgroup.as_deref().map(|name| {
            descriptors
                .duplicate(host.open_cgroup(name.trim())?.as_raw_fd())
                .map_err(|errno| Error::system(errno, "open the cgroup"))
        });
        let cgroup = cgroup.transpose()?;
        let (setup, cpus) = (Setup::new(&options, &mut list)?, Cpus::new(&host, options.listed_cpus()?)?);
        let raw_cgroup = cgroup.as_ref().map(Fd::raw);
        let mut opener = Opener {
            descriptors,
            host: &host,
            options: &options,
            setup,
            cpus,
            cgroup: raw_cgroup,
            events: list,
            threads: Vec::new(),
            has_side_band: false,
        };
        let mut counters = opener.open(&pids)?;
        let Opener { events: mut list, setup: Setup { records, .. }, .. } = opener;
        let records =
            records && counters.groups.iter().flat_map(|group| &group.members).any(|member| member.uses_ring);
        let mut tap = None;
        if records {
            read_ids(&counters, &mut list)?;
            tap = Some(Tap::open(descriptors, &options, &host, &counters, &list, &stats)?);
        }
        let cpu_watch =
            options.scope.is_cpu_wide().then(|| CpuWatch::new(descriptors, &counters)).transpose()?;
        let handoff = (options.queue_bytes != 0).then(Arc::<Handoff>::default);
        if let (Some(tap), Some(handoff)) = (&mut tap, &handoff) {
            let filler = QueueWriter::new(
                Arc::clone(handoff),
                tap.id_index.clone(),
                Arc::clone(&stats),
                tap.sample_id,
                options.queue_bytes,
                options.hold_ms,
            );
            tap.filler = Some(Mutex::new(filler));
        }
        let is_own_process = options.scope != Scope::Thread && pids.contains(&process::id());
        let lifetime = Lifetime::new(
            if is_own_process { Vec::new() } else { pids.clone() },
            options.scope == Scope::Thread,
        );
        counters.enabled = options.has(PERFEV_ON_EXEC);
        let live = Arc::new(Self {
            descriptors: Arc::clone(descriptors),
            events: Arc::new(SharedEvents::new(Events { host: host.clone(), list })),
            lifetime: Mutex::new(lifetime),
            cpu_watch: cpu_watch.map(Mutex::new),
            quick: if tap.is_none() { Quick::new(&counters).map(Arc::new) } else { None },
            counters: Mutex::new(counters),
            is_active: AtomicBool::new(options.has(PERFEV_ON_EXEC)),
            ids_known: AtomicBool::new(records),
            synthesis_due: AtomicBool::new(
                records && options.has(PERFEV_SYNTHESIZE) && !options.has(PERFEV_OVERWRITE),
            ),
            ended: AtomicBool::new(false),
            stopping: AtomicBool::new(false),
            stop_bell: EventFd::default(),
            threads: Mutex::default(),
            late_close: Mutex::default(),
            thread_failure: Mutex::default(),
            host,
            options,
            stats,
            pids,
            cgroup,
            tap,
        });
        if live.options.has(PERFEV_ON_EXEC) {
            live.synthesize_around(|| Ok(()))?;
        }
        live.start_threads().inspect_err(|_| live.shut_down())?;
        let consumer = live.consumer(handoff);
        Ok((live, consumer))
    }

    fn consumer(self: &Arc<Self>, handoff: Option<Arc<Handoff>>) -> Option<Consumer> {
        let tap = self.tap.as_ref()?;
        let feed = match handoff {
            Some(handoff) => Feed::Queue(Arc::clone(self), QueueReader::new(handoff)),
            None => Feed::Rings(Arc::clone(self)),
        };
        let events = self.events.lock();
        let spe = tap
            .id_index
            .evsels()
            .iter()
            .find(|evsel| events.list[evsel.event as usize].parts[evsel.part as usize].is_spe());
        let mut recipient = DecodeState::default();
        recipient.id_index = tap.id_index.clone();
        recipient.trace =
            spe.map(|evsel| TraceSamples::new(*evsel, tap.conversion, !self.options.has(PERFEV_UNORDERED)));
        Some(Consumer::new(Arc::clone(&tap.consumer_waiter), feed, recipient))
    }

    fn start_threads(self: &Arc<Self>) -> Result<()> {
        if self.tap.as_ref().is_some_and(|tap| tap.filler.is_some()) {
            self.start_thread("perfev-queue", |live| {
                live.sleep_on_rings(Deadline::NEVER).and_then(|()| live.fill_queue(false))
            })?;
        }
        if self.cpu_watch.is_some() && self.options.has(PERFEV_FOLLOW_CPUS) {
            self.stop_bell.listen(&self.descriptors)?;
            self.start_thread("perfev-cpus", |live| {
                let stop = live.stop_bell.listen(&live.descriptors)?;
                sys::wait_readable([Some(stop)], Deadline(sys::now_ns() + live.options.latency_ns()));
                // A CPU that cannot be reopened yet stays a gap, and is tried again.
                live.check_cpus().ok();
                Ok(())
            })?;
        }
        Ok(())
    }

    /// Repeats `step` until the monitor ends or closes.
    fn start_thread(self: &Arc<Self>, name: &str, step: fn(&Self) -> Result<()>) -> Result<()> {
        let live = Arc::clone(self);
        let thread = perfev_sys::spawn_thread(name, move || {
            while !live.stopping.load(SeqCst) && !live.has_ended() {
                if let Err(error) =
                    catch_unwind(AssertUnwindSafe(|| step(&live))).unwrap_or_else(|_| Err(Error::panicked()))
                {
                    *live.thread_failure.lock() = Some(error);
                    return live.tap.iter().for_each(|tap| tap.consumer_waiter.bell.notify());
                }
            }
        })?;
        self.threads.lock().push(thread);
        Ok(())
    }

    pub(super) fn thread_failure(&self) -> Result<()> {
        self.thread_failure.lock().clone().map_or(Ok(()), Err)
    }

    pub(super) fn shut_down(self: &Arc<Self>) {
        self.stopping.store(true, SeqCst);
        self.tap.iter().for_each(Tap::pass_soon);
        self.stop_bell.notify();
        self.threads.lock().drain(..).for_each(|thread| drop(thread.join()));
        let mut counters = self.counters.lock();
        let defers = self.options.has(PERFEV_DEFER_CLOSE);
        // A forked child's copies of the descriptors would keep samples and BPF programs going.
        if defers || self.options.has(PERFEV_NO_RING) || self.tap.is_some() && counters.enabled {
            counters.switch(false).ok();
        }
        if defers {
            self.late_close.lock().0 = counters.descriptors().map(|(_, _, fd)| Arc::clone(fd)).collect();
        }
    }

    /// Fills in the ids, which would slow the open of a monitor that only counts.
    pub(super) fn learn_ids(&self) -> Result<()> {
        let counters = self.counters.lock();
        if !self.ids_known.load(SeqCst) {
            self.read_ids(&counters)?;
        }
        Ok(())
    }

    pub(super) fn read_ids(&self, counters: &Counters) -> Result<()> {
        self.events.update(|events| read_ids(counters, &mut events.list))?;
        self.ids_known.store(true, SeqCst);
        Ok(())
    }

    pub(super) fn time_conversion(&self) -> Option<TimeConversion> {
        self.tap.as_ref()?.conversion
    }

    #[inline(always)]
    pub(super) fn has_ended(&self) -> bool {
        self.ended.load(SeqCst)
    }

    /// Whether the targets have ended. If not: a descriptor that may tell, and when to ask again anyway.
    pub(super) fn watch_targets(&self) -> Result<(bool, Option<Arc<Fd>>, Deadline)> {
        let state = self.lifetime.lock().check(&self.host, &self.descriptors);
        if state.0 && !self.has_ended() {
            self.disable()?;
            self.ended.store(true, SeqCst);
            self.with_counters(|_| ()); // closes the quick path, which would enable them again
            self.tap
                .iter()
                .flat_map(|tap| [&tap.ring_waiter, &tap.consumer_waiter])
                .for_each(|waiter| waiter.bell.notify());
        }
        Ok(state)
    }

    #[inline(always)]
    fn with_counters<T>(&self, work: impl FnOnce(&mut Counters) -> T) -> T {
        let counters = &mut *self.counters.lock();
        match &self.quick {
            Some(quick) => quick.around(counters, self.has_ended(), work),
            None => work(counters),
        }
    }

    pub fn enable(&self) -> Result<()> {
        let Some(tap) = &self.tap else { return self.switch(true) };
        self.synthesize_around(|| self.switch(true))?;
        tap.pass_soon();
        Ok(())
    }

    pub fn disable(&self) -> Result<()> {
        let outcome = self.switch(false);
        self.flush().and(outcome)
    }

    /// The ticks follow the events under one lock, or a race could leave one on and the other off.
    #[inline(always)]
    fn switch(&self, on: bool) -> Result<()> {
        self.with_counters(|counters| {
            let outcome = if on && self.has_ended() { Ok(()) } else { counters.switch(on) };
            if self.tap.is_some() {
                // An exec that is still to come enables the events, whatever was asked before it.
                self.is_active.store(counters.enabled || self.options.has(PERFEV_ON_EXEC), SeqCst);
                self.set_poll_timer();
            }
            outcome
        })
    }

    /// Enables again what the kernel disabled by itself.
    pub(super) fn restart(&self) -> Result<()> {
        let mut counters = self.counters.lock();
        if counters.enabled { counters.switch(true) } else { Ok(()) }
    }

    /// The first time, makes up records for what exists already. Mappings are only reported while the events
    /// are enabled, so that comes first, unless the making up would itself be measured.
    fn synthesize_around(&self, enable: impl FnOnce() -> Result<()>) -> Result<()> {
        let Some(tap) = self.tap.as_ref().filter(|_| self.synthesis_due.swap(false, SeqCst)) else {
            return enable();
        };
        let synthesize = || {
            let mut records = Vec::new();
            self.synthesize(&mut records).map(|()| tap.inbox.lock().records = records)
        };
        let outcome = if self.pids.iter().any(|&pid| pid == process::id() || pid == process::thread_id()) {
            synthesize().and_then(|()| enable())
        } else {
            // No pass may deliver a sample before these records are there.
            let _no_pass = tap.synthesis.lock();
            enable().and_then(|()| synthesize().inspect_err(|_| drop(self.switch(false))))
        };
        outcome.inspect_err(|_| self.synthesis_due.store(true, SeqCst))
    }

    pub(super) fn set_poll_timer(&self) {
        self.tap.iter().for_each(|tap| {
            tap.consumer_waiter.tick_every(if self.is_active.load(SeqCst) { self.tick_ns() } else { 0 })
        });
    }

    pub fn flush(&self) -> Result<()> {
        match &self.tap {
            Some(tap) if tap.filler.is_some() => return self.fill_queue(true),
            Some(tap) => {
                tap.flush_due.store(true, SeqCst);
                tap.pass_soon();
            }
            None => {}
        }
        Ok(())
    }

    /// Writes as many rows as fit, and returns how many there are.
    #[inline(always)]
    pub fn read(&self, by: u32, out: &mut [MaybeUninit<perfev_count>]) -> Result<usize> {
        if self.cpu_watch.is_some() {
            self.check_cpus()?;
        }
        self.with_counters(
            #[inline(always)]
            |counters| counters.read(by, out),
        )
    }

    pub fn reset(&self) -> Result<()> {
        self.check_cpus()?;
        self.with_counters(|counters| counters.refresh().map(|()| counters.move_baseline()))
    }

    pub(super) fn stats(&self) -> Result<perfev_stats> {
        self.check_cpus()?;
        let mut stats =
            perfev_stats { n_fds: self.counters.lock().descriptors().count() as u64, ..self.stats.totals() };
        if let Some(tap) = &self.tap {
            (stats.flags, stats.n_rings, stats.ring_bytes) =
                (tap.stats_flags, tap.ring_count() as u64, tap.size.wanted as u64);
        }
        Ok(stats)
    }

    fn attach(&self, index: usize, attachment: Attachment) -> Result<()> {
        let events = self.events.lock();
        let event = events.list.get(index).cloned().ok_or_else(|| {
            Error::argument(format!("there is no event {index}: the monitor has {}", events.list.len()))
        })?;
        drop(events);
        event.error.clone().map_or(Ok(()), Err)?;
        let has_fields = event.has(PERFEV_EVENT_TRACEPOINT) || event.parts.iter().any(Part::is_probe);
        self.counters
            .lock()
            .attach(index, &event.name, has_fields, attachment, |member| !event.parts[member.part].auxiliary)
    }

    pub fn set_filter(&self, event: usize, filter: CString) -> Result<()> {
        self.attach(event, Attachment::Filter(filter))
    }

    pub fn attach_bpf(&self, event: usize, program: i32) -> Result<()> {
        let program = self.descriptors.duplicate(program).map_err(|errno| match errno {
            libc::EBADF => {
                Error::new(PERFEV_REASON_ARGUMENT, errno, format!("descriptor {program} is not open"))
            }
            _ => Error::system(errno, "copy the program's descriptor"),
        })?;
        self.attach(event, Attachment::Program(program))
    }
}
