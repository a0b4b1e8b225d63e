//! The rings of a live monitor, from their mapping until a drain takes them over.

use super::schedule::Schedule;
use super::watch::Watch;
use super::writers::{self, Mapped, RingKey, Writers};
use crate::count::counters::{Counters, descriptors_of};
use crate::count::open_group::ThreadGroups;
use crate::options::Flags;
use crate::plan::groups::KernelGroup;
use crate::plan::rings::RingSize;
use crate::stream::{Handoff, MappedRing, NewRing, Order, QueueWriter, Rings, SnapshotRing, ThreadRing};
use crate::target::context::Context;
use perfev_core::abi::{PERFEV_STATS_FINAL_LOSS_UNKNOWN, PERFEV_STATS_RING_SHRUNK, perfev_stats};
use perfev_core::error::{Error, Result};
use perfev_core::lock::Mutex;
use perfev_core::memory;
use perfev_data::record::IdIndex;
use perfev_data::record::synthesize::SampleId;
use perfev_data::{Stats, id_index_of};
use perfev_events::Event;
use perfev_sys::TimeConversion;
use std::collections::BTreeMap;
use std::sync::Arc;

/// What other threads leave for the next pass.
#[derive(Default)]
struct Inbox {
    /// By epoll token, which is the order of mapping.
    rings: BTreeMap<u64, NewRing>,
    records: Vec<u64>,
}

/// The queue that a library thread empties the rings into.
pub struct Queue {
    pub writer: Mutex<QueueWriter>,
    pub handoff: Arc<Handoff>,
    /// Whether the consumer fills it too. That is safe only if a second wake-up comes well before a ring is full.
    pub is_on_demand: bool,
}

/// All of a monitor's rings.
pub struct RingBuffers {
    pub schedule: Schedule,
    pub queue: Option<Queue>,
    /// Without a queue the consumer holds this through its callbacks, and nobody else takes it.
    pub reader: Mutex<Rings>,
    watch: Mutex<Watch>,
    inbox: Mutex<Inbox>,
    /// Its clones learn the ids that are published through it.
    pub id_index: IdIndex,
    /// For the records that are synthesized for no ring in particular.
    pub sample_id: SampleId,
    pub conversion: Option<TimeConversion>,
    size: RingSize,
    /// `PERFEV_STATS_*`.
    stats_flags: u32,
}

impl RingBuffers {
    /// Maps a ring for each CPU or thread that records. The descriptors' ids must be known.
    pub fn open(
        context: &Context,
        counters: &mut Counters,
        events: &[Event],
        stats: &Arc<Stats>,
    ) -> Result<Self> {
        let options = &context.options;
        let wanted = RingSize::new(events, &counters.plans, options)?;
        let mut all = writers::collect(&counters.plans, &mut counters.threads, events, |_| None)?;
        let mut size = wanted;
        if context.is_adopted {
            keep_adopted_rings(&mut all, counters);
            size.smallest = size.wanted;
        }
        let mapped =
            writers::map_all(&all, &mut size, options, &context.host).map_err(|error| match error.errno {
                libc::EINVAL if context.is_adopted => {
                    error.with_hint("give the ring_bytes of whoever mapped them first")
                }
                _ => error,
            })?;

        let id_index = id_index_of(events, false);
        let fields = id_index.evsels().first().map_or(0, |evsel| evsel.layout.sample_id);
        let sample_id =
            all.first().map_or(SampleId { fields, ..SampleId::default() }, |first| first.sample_id);
        let queue = (options.queue_bytes != 0).then(|| {
            let handoff = Arc::<Handoff>::default();
            let writer = QueueWriter::new(
                Arc::clone(&handoff),
                id_index.clone(),
                Arc::clone(stats),
                sample_id,
                options.queue_bytes,
                options.hold_ms,
            );
            Queue {
                writer: Mutex::new(writer),
                handoff,
                is_on_demand: options.has(Flags::QUEUE_ON_DEMAND)
                    && size.wakes_each_quarter(events, &counters.plans),
            }
        });
        let order = (!options.has(Flags::UNORDERED))
            .then(|| Order::new(options.latency_ns(), options.has(Flags::ORDER_IN_PLACE)));
        let shrunk = if size == wanted || context.is_adopted { 0 } else { PERFEV_STATS_RING_SHRUNK };
        let hides_loss = if counters.plans.iter().all(KernelGroup::tells_loss) {
            0
        } else {
            PERFEV_STATS_FINAL_LOSS_UNKNOWN
        };
        let buffers = Self {
            schedule: Schedule::new(&context.descriptors, options)?,
            queue,
            reader: Mutex::new(Rings::new(
                id_index.clone(),
                Arc::clone(stats),
                order,
                options.has(Flags::OVERWRITE),
            )),
            watch: Mutex::default(),
            inbox: Mutex::default(),
            id_index,
            sample_id,
            conversion: mapped.first().and_then(Mapped::time_conversion),
            size,
            stats_flags: shrunk | hides_loss,
        };
        for (writers, ring) in all.iter().zip(mapped) {
            buffers.add(context, writers, ring, &counters.plans, &counters.threads)?;
        }
        buffers.mark_owners(&mut counters.threads);
        Ok(buffers)
    }

    /// Gives a ring to each recording descriptor that has none: its CPU's, if that has ever had one, or else a new
    /// one. Their ids must be known.
    pub fn connect(
        &self,
        context: &Context,
        plans: &[KernelGroup],
        threads: &mut [ThreadGroups],
        events: &[Event],
    ) -> Result<()> {
        let existing = |key: RingKey| {
            let watch = self.watch.lock();
            watch
                .rings_of(key)
                .next()
                .map(|(token, ring)| (token, Arc::clone(&ring.owner), Arc::clone(&ring.lost)))
        };
        for writers in writers::collect(plans, threads, events, |key| existing(key).map(|(.., lost)| lost))? {
            if let Some((token, owner, _)) = existing(writers.key) {
                writers.redirect_to(&owner)?;
                self.poll(context, token, &writers)?;
            } else {
                let failure = |errno| {
                    writers::mapping_failure(
                        errno,
                        self.watch.lock().len() + 1,
                        self.size.wanted,
                        &context.host,
                    )
                };
                let ring = writers.map(&self.size, &context.options).map_err(failure)?;
                self.add(context, &writers, ring, plans, threads)?;
            }
        }
        self.mark_owners(threads);
        Ok(())
    }

    /// `threads` is sorted, and has the ring's thread if it is a thread's.
    fn add(
        &self,
        context: &Context,
        writers: &Writers,
        ring: Mapped,
        plans: &[KernelGroup],
        threads: &[ThreadGroups],
    ) -> Result<()> {
        memory::check_shortage("the list of rings")?;
        let owner = &writers.fds[0];
        if !context.is_adopted {
            writers.redirect_to(owner)?;
        }
        let mut of_thread = None;
        let map = match (ring, writers.key) {
            (Mapped::Overwrite(ring), _) => {
                MappedRing::Overwrite(SnapshotRing { ring, owner: Arc::clone(owner) })
            }
            (Mapped::Forward(ring, None), RingKey::Thread(tid)) => {
                let thread = &threads[threads.partition_point(|thread| thread.tid < tid)];
                let group_size = plans.iter().map(|plan| plan.members.len()).max().unwrap_or(0);
                let ring = ThreadRing::new(
                    ring,
                    self.own_index(plans, thread),
                    group_size,
                    Arc::clone(&writers.lost),
                )?;
                MappedRing::OfThread(Arc::clone(of_thread.insert(Arc::new(ring))))
            }
            (Mapped::Forward(ring, aux), _) => MappedRing::Forward(ring, aux),
        };
        let token = self.watch.lock().insert(writers, of_thread);
        let new = NewRing { map, lost: Arc::clone(&writers.lost), sample_id: writers.sample_id };
        self.inbox.lock().rings.insert(token, new);
        self.poll(context, token, writers)
    }

    fn poll(&self, context: &Context, token: u64, writers: &Writers) -> Result<()> {
        // A snapshot is taken when the caller asks, not when a ring fills.
        if context.options.has(Flags::OVERWRITE) {
            return Ok(());
        }
        self.watch.lock().add_writers(token, &writers.fds, &self.schedule.ring_waiter.poller)
    }

    /// An index of the same evsels, with only one thread's ids.
    fn own_index(&self, plans: &[KernelGroup], thread: &ThreadGroups) -> IdIndex {
        let mut ids_by_evsel = vec![Vec::new(); self.id_index.evsels().len()];
        for descriptor in descriptors_of(plans, thread.tid, &thread.groups) {
            if let Some(evsel) = self.evsel_of(descriptor.member.event, descriptor.member.part) {
                ids_by_evsel[evsel].push(descriptor.counter.id);
            }
        }
        let mut own = IdIndex::default();
        for (evsel, ids) in self.id_index.evsels().iter().zip(ids_by_evsel) {
            own.add(*evsel, &ids);
        }
        own
    }

    /// The index of a part's evsel, if it has one.
    pub fn evsel_of(&self, event: usize, part: usize) -> Option<usize> {
        let key = (event as u32, part as u32);
        self.id_index.evsels().binary_search_by_key(&key, |evsel| (evsel.event, evsel.part)).ok()
    }

    fn mark_owners(&self, threads: &mut [ThreadGroups]) {
        let watch = self.watch.lock();
        for thread in threads {
            for group in &mut thread.groups {
                let key = RingKey::of(thread.tid, group.cpu);
                for counter in &mut group.counters {
                    let Some(fd) = &counter.fd else { continue };
                    counter.maps_ring = watch.rings_of(key).any(|(_, ring)| Arc::ptr_eq(&ring.owner, fd));
                }
            }
        }
    }

    /// The rings that a thread has to itself.
    pub fn of_thread(&self, tid: i32) -> Vec<Arc<ThreadRing>> {
        self.watch
            .lock()
            .rings_of(RingKey::Thread(tid))
            .filter_map(|(_, ring)| ring.of_thread.clone())
            .collect()
    }

    /// Unmaps the rings that a thread has to itself. What is left in them is still delivered.
    pub fn remove_thread(&self, tid: i32) -> Result<()> {
        let removed = self.watch.lock().remove_thread(tid, &self.schedule.ring_waiter.poller);
        for (token, ring) in removed {
            let Some(ring) = ring.of_thread else { continue };
            if !ring.close()? {
                // A tool that only ever takes its records has no drain to let go of the ring.
                self.inbox.lock().rings.remove(&token);
            }
        }
        self.schedule.pass_soon();
        Ok(())
    }

    /// For a ring whose polled descriptor has hung up.
    pub fn poll_another(&self, token: u64) -> Result<()> {
        self.watch.lock().poll_another(token, &self.schedule.ring_waiter.poller)
    }

    /// Has these records delivered before any that are in the rings.
    pub fn put_first(&self, mut records: Vec<u64>) -> Result<()> {
        let waiting = &mut self.inbox.lock().records;
        if waiting.is_empty() {
            *waiting = records;
        } else {
            waiting.try_reserve(records.len()).map_err(|_| Error::no_memory("synthesized records"))?;
            waiting.append(&mut records);
        }
        Ok(())
    }

    /// Hands the reader what has been left for it. What there is no memory for stays for the next pass.
    pub fn empty_inbox(&self, reader: &mut Rings) -> Result<()> {
        let mut inbox = self.inbox.lock();
        while let Some((token, ring)) = inbox.rings.pop_first() {
            let mut ring = Some(ring);
            let outcome = reader.add(&mut ring);
            inbox.rings.extend(ring.map(|left| (token, left)));
            outcome?;
        }
        if !inbox.records.is_empty() {
            memory::reserve(reader.backlog(), inbox.records.len(), "synthesized records")?;
            reader.backlog().extend(std::mem::take(&mut inbox.records));
        }
        Ok(())
    }

    /// Fills in the members that describe the rings.
    pub fn describe(&self, stats: &mut perfev_stats) {
        stats.flags = self.stats_flags;
        stats.n_rings = self.watch.lock().len() as u64;
        stats.ring_bytes = self.size.wanted as u64;
        let conversion = self.conversion.unwrap_or_default();
        stats.time_zero = conversion.zero;
        stats.time_cycles = conversion.cycles;
        stats.time_mask = conversion.mask;
        stats.time_mult = conversion.mult as u32;
        stats.time_shift = conversion.shift as u32;
    }
}

/// Of adopted descriptors, only those that the caller flagged are mapped.
fn keep_adopted_rings(all: &mut Vec<Writers>, counters: &Counters) {
    // `writers::collect` makes theirs first.
    all.truncate(counters.descriptors().filter(|descriptor| descriptor.counter.maps_ring).count());
}
