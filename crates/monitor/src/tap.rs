//! The rings of a live monitor, and the sleeping and passing that empties them.

use super::counters::Counters;
use super::ring_set::{self, Writers};
use super::waiter::Waiter;
use super::{
    Arc, AtomicBool, Deadline, Descriptors, Live, Options, PERFEV_OVERWRITE, PERFEV_STATS_FINAL_LOSS_UNKNOWN,
    PERFEV_STATS_RING_SHRUNK, PERFEV_UNORDERED, PERFEV_WAKE_EACH, Relaxed, Result, SeqCst, Stats,
};
use crate::plan::{KernelGroup, RingSize};
use crate::stream::{Flow, NewRing, QueueWriter, Rings, Stop};
use perfev_core::lock::Mutex;
use perfev_data::id_index_of;
use perfev_data::record::IdIndex;
use perfev_data::record::synthesize::SampleId;
use perfev_events::Event;
use perfev_events::host::Host;
use perfev_sys::{Fd, TimeConversion, now_ns};
use std::sync::atomic::AtomicU64;

/// The token of a target's pidfd. A ring's is its index.
const EXIT: u64 = u64::MAX - 2;

/// What other threads leave for the next pass.
#[derive(Default)]
pub struct Inbox {
    pub rings: Vec<NewRing>,
    pub records: Vec<u64>,
}

struct WatchedRing {
    cpu: i32,
    owner: Arc<Fd>,
    /// Its writers that have not hung up. Every one of them signals the ring's wake-ups, so only the last
    /// is watched.
    alive: Vec<Arc<Fd>>,
}

#[derive(Default)]
struct Watch {
    rings: Vec<WatchedRing>,
    exit: Option<Arc<Fd>>,
    /// When to ask whether the targets have ended.
    next_look: u64,
}

pub struct Tap {
    /// Where whoever empties the rings sleeps.
    pub ring_waiter: Arc<Waiter>,
    /// The same one, unless there is a queue.
    pub consumer_waiter: Arc<Waiter>,
    /// Held while the records that must come first are being made.
    pub synthesis: Mutex<()>,
    pub inbox: Mutex<Inbox>,
    pub size: RingSize,
    pub stats_flags: u32,
    pub sample_id: SampleId,
    pub id_index: IdIndex,
    pub conversion: Option<TimeConversion>,
    pub flush_due: AtomicBool,
    /// With a queue, this lock comes before that of `rings`.
    pub filler: Option<Mutex<QueueWriter>>,
    /// Without a queue the consumer holds this through its callbacks, and nobody else takes it.
    pub rings: Mutex<(Rings, Vec<(i32, u64)>)>,
    watch: Mutex<Watch>,
    /// When the next pass is due; `u64::MAX` while there is nothing to wait for but a wake-up.
    next_pass: AtomicU64,
}

impl Tap {
    /// Maps a ring for each CPU that records.
    pub fn open(
        descriptors: &Arc<Descriptors>,
        options: &Options,
        host: &Host,
        counters: &Counters,
        events: &[Event],
        stats: &Arc<Stats>,
    ) -> Result<Self> {
        let mut size = RingSize::new(events, &counters.groups, options)?;
        let writers = ring_set::writers(counters, events, |_| true)?;
        let (rings, shrunk) = ring_set::map_all(&writers, &mut size, options, host)?;
        let mut tap = Self::new(descriptors, options, id_index_of(events, false), stats, size)?;
        let tells_loss = counters.groups.iter().all(KernelGroup::tells_loss);
        tap.stats_flags = if shrunk { PERFEV_STATS_RING_SHRUNK } else { 0 }
            | if tells_loss { 0 } else { PERFEV_STATS_FINAL_LOSS_UNKNOWN };
        tap.sample_id.fields = tap.id_index.evsels().first().map_or(0, |evsel| evsel.layout.trailer);
        if let Some(first) = rings.first() {
            (tap.sample_id, tap.conversion) = (first.sample_id, first.map.time_conversion());
        }
        rings.into_iter().zip(writers).try_for_each(|(ring, writers)| tap.add(ring, writers, options))?;
        Ok(tap)
    }

    fn new(
        descriptors: &Arc<Descriptors>,
        options: &Options,
        id_index: IdIndex,
        stats: &Arc<Stats>,
        size: RingSize,
    ) -> Result<Self> {
        let ring_waiter = Waiter::new(descriptors)?;
        let consumer_waiter =
            if options.queue_bytes == 0 { Arc::clone(&ring_waiter) } else { Waiter::new(descriptors)? };
        let latency_ns = (!options.has(PERFEV_UNORDERED)).then(|| options.latency_ns());
        let rings = Mutex::new((
            Rings::new(id_index.clone(), Arc::clone(stats), latency_ns, options.has(PERFEV_OVERWRITE)),
            Vec::new(),
        ));
        let (synthesis, inbox, sample_id, flush_due, watch, next_pass) = Default::default();
        Ok(Self {
            ring_waiter,
            consumer_waiter,
            synthesis,
            inbox,
            size,
            stats_flags: 0,
            sample_id,
            id_index,
            conversion: None,
            flush_due,
            filler: None,
            rings,
            watch,
            next_pass,
        })
    }

    pub fn ring_count(&self) -> usize {
        self.watch.lock().rings.len()
    }

    /// Starts to watch a ring that its writers have been redirected to.
    pub fn add(&self, ring: NewRing, writers: Writers, options: &Options) -> Result<()> {
        let mut watch = self.watch.lock();
        // A snapshot is taken when the caller asks, not when a ring fills.
        let alive = if options.has(PERFEV_OVERWRITE) { Vec::new() } else { writers.fds };
        alive.last().map(|fd| self.ring_waiter.poller.add(fd, watch.rings.len() as u64)).transpose()?;
        watch.rings.push(WatchedRing { cpu: ring.sample_id.cpu, owner: Arc::clone(&ring.owner), alive });
        self.inbox.lock().rings.push(ring);
        Ok(())
    }

    /// For a CPU that came online. If it has been online before, its old ring serves again, and the old
    /// descriptor that is being watched still signals for it.
    pub fn connect(&self, writers: Writers, live: &Live) -> Result<()> {
        let owner = self
            .watch
            .lock()
            .rings
            .iter()
            .find(|ring| ring.cpu == writers.sample_id.cpu)
            .map(|ring| Arc::clone(&ring.owner));
        if let Some(owner) = owner {
            return writers.redirect_to(&owner);
        }
        let ring = writers
            .map(&self.size, &live.options)
            .map_err(|errno| ring_set::mapping_failure(errno, 1, self.size.wanted, &live.host))?;
        writers.redirect_to(&ring.owner)?;
        self.add(ring, writers, &live.options)
    }

    pub fn pass_soon(&self) {
        self.next_pass.store(0, SeqCst);
        self.ring_waiter.bell.notify();
    }

    /// A descriptor whose thread has exited stays ready for ever, while the others still write to its ring.
    fn watch_another(&self, watch: &mut Watch, ring: usize) -> Result<()> {
        let alive = &mut watch.rings[ring].alive;
        alive.pop().iter().for_each(|gone| self.ring_waiter.poller.remove(gone));
        alive.last().map_or(Ok(()), |next| self.ring_waiter.poller.add(next, ring as u64))
    }
}

impl Live {
    /// A record is seen at one pass and may go at the next, and both must fit the latency.
    pub fn tick_ns(&self) -> u64 {
        self.options.latency_ns() * 2 / 5
    }

    pub fn sleep_on_rings(&self, deadline: Deadline) -> Result<()> {
        let Some(tap) = &self.tap else { return Ok(()) };
        let (mut look, mut outcome) = (false, Ok(()));
        let until = Deadline(tap.next_pass.load(SeqCst).min(tap.watch.lock().next_look));
        tap.ring_waiter.sleep(deadline.min(until), |token, hung_up| {
            look |= token == EXIT || hung_up;
            if token != EXIT && hung_up {
                self.lifetime.lock().look_more_often();
                outcome = tap.watch_another(&mut tap.watch.lock(), token as usize);
            }
        });
        if look || Deadline(tap.watch.lock().next_look).passed() {
            let (_, exit, again) = self.watch_targets()?;
            let mut watch = tap.watch.lock();
            watch.next_look = again.0;
            if exit.as_ref().map(|fd| fd.raw()) != watch.exit.as_ref().map(|fd| fd.raw()) {
                watch.exit.take().iter().for_each(|old| tap.ring_waiter.poller.remove(old));
                exit.as_ref()
                    .map(|new| tap.ring_waiter.poller.add(new, EXIT))
                    .transpose()
                    .inspect_err(|_| watch.next_look = 0)?;
                watch.exit = exit;
            }
        }
        outcome
    }

    pub fn sleep_on_queue(&self, deadline: Deadline) {
        self.tap.iter().for_each(|tap| tap.consumer_waiter.sleep(deadline, |_, _| {}));
    }

    /// Prepares a pass over the rings, lets `run` make it, and plans the next.
    pub fn pass(&self, run: impl FnOnce(&mut Rings, &dyn Fn(&mut dyn FnMut(i32, u64))) -> Flow) -> Flow {
        let Some(tap) = &self.tap else { return Ok(()) };
        let (rings, totals) = &mut *tap.rings.lock();
        let started = now_ns();
        tap.next_pass.store(started + self.tick_ns(), SeqCst);
        self.open_inbox(tap, rings, totals)?;
        let totals = std::cell::RefCell::new(totals);
        let flow = run(rings, &|each| {
            let totals = &mut **totals.borrow_mut();
            self.counters.lock().losses(totals);
            totals.iter().filter(|total| total.1 != 0).for_each(|&(cpu, total)| each(cpu, total));
        });
        if self.stats.trace_stopped.swap(false, Relaxed) {
            self.restart()?;
        }
        let next = match rings.holds_until() {
            Some(settled) if self.options.has(PERFEV_WAKE_EACH) || !self.is_active.load(SeqCst) => settled,
            None if !self.is_active.load(SeqCst) => u64::MAX,
            _ => return flow,
        };
        // Unless someone has asked for a pass in the meantime.
        tap.next_pass.compare_exchange(started + self.tick_ns(), next, SeqCst, SeqCst).ok();
        flow
    }

    fn open_inbox(&self, tap: &Tap, rings: &mut Rings, totals: &mut Vec<(i32, u64)>) -> Result<()> {
        drop(tap.synthesis.lock());
        let mut inbox = tap.inbox.lock();
        for ring in inbox.rings.drain(..) {
            totals.insert(
                totals.partition_point(|total| total.0 < ring.sample_id.cpu),
                (ring.sample_id.cpu, 0),
            );
            rings.add(ring)?;
        }
        perfev_core::memory::reserve(
            rings.backlog(),
            inbox.records.len(),
            "the records of what predates the open",
        )?;
        rings.backlog().extend(std::mem::take(&mut inbox.records));
        drop(inbox);
        if tap.flush_due.swap(false, SeqCst) {
            rings.flush();
        }
        rings.take_snapshot(|out| self.synthesize(out))
    }

    /// Empties the rings into the queue. The queue's thread does this, and so does a flush, on its own.
    pub fn fill_queue(&self, flush: bool) -> Result<()> {
        let Some((tap, filler)) = self.tap.as_ref().and_then(|tap| Some((tap, tap.filler.as_ref()?))) else {
            return Ok(());
        };
        let mut filler = filler.lock();
        tap.flush_due.fetch_or(flush, SeqCst);
        let before = filler.released();
        let flow = filler.fill(flush, |sink| self.pass(|rings, losses| rings.records(losses, sink)));
        if filler.is_holding() {
            tap.next_pass.fetch_min(now_ns() + self.tick_ns(), SeqCst);
        }
        if filler.released() != before {
            tap.consumer_waiter.bell.notify();
        }
        if let Err(Stop::Failed(error)) = flow { Err(error) } else { Ok(()) }
    }
}
