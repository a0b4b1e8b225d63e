//! Which descriptors share a ring, and mapping that ring.

use crate::count::open_group::ThreadGroups;
use crate::options::{Flags, Options};
use crate::plan::groups::KernelGroup;
use crate::plan::rings::RingSize;
use crate::stream::RingLost;
use perfev_core::abi::PERFEV_REASON_LOCK_LIMIT;
use perfev_core::error::{Errno, Error, Result};
use perfev_core::memory;
use perfev_data::record::Layout;
use perfev_data::record::synthesize::SampleId;
use perfev_events::Event;
use perfev_events::host::{Host, PmuKind};
use perfev_sys::{AuxArea, Fd, Ioctl, OverwriteRing, Ring, SysResult, TimeConversion, process};
use std::collections::BTreeMap;
use std::sync::Arc;

const WHAT: &str = "the list of rings";

/// Whose ring it is. The kernel lets a ring have the events of one CPU, or those of one thread on any CPU.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub enum RingKey {
    Cpu(i32),
    Thread(i32),
}

impl RingKey {
    pub fn of(tid: i32, cpu: i32) -> Self {
        if cpu == -1 { Self::Thread(tid) } else { Self::Cpu(cpu) }
    }
}

/// The descriptors that write to one ring.
pub struct Writers {
    pub key: RingKey,
    /// A new ring is mapped from the first.
    pub fds: Vec<Arc<Fd>>,
    pub has_aux: bool,
    /// Describes the first.
    pub sample_id: SampleId,
    pub lost: Arc<RingLost>,
}

/// A ring as the kernel gave it.
pub enum Mapped {
    Forward(Ring, Option<AuxArea>),
    Overwrite(OverwriteRing),
}

impl Mapped {
    /// How the CPU's timestamps relate to the kernel's clock, if the control page tells.
    pub fn time_conversion(&self) -> Option<TimeConversion> {
        match self {
            Self::Forward(ring, _) => ring.time_conversion(),
            Self::Overwrite(ring) => ring.time_conversion(),
        }
    }
}

/// Sorts the recording descriptors that have no ring yet by the ring that they should have, and tells each of its
/// ring's loss. `known` gives the loss of a ring that exists already.
///
/// An adopted descriptor that maps a ring starts one of its own. Any other goes with the last such of its CPU or
/// thread, to which its opener has redirected it.
pub fn collect(
    plans: &[KernelGroup],
    threads: &mut [ThreadGroups],
    events: &[Event],
    known: impl Fn(RingKey) -> Option<Arc<RingLost>>,
) -> Result<Vec<Writers>> {
    let mut all: Vec<Writers> = Vec::new();
    let mut index_of_key: BTreeMap<RingKey, usize> = BTreeMap::new();
    for takes_owners in [true, false] {
        for thread in threads.iter_mut() {
            for group in &mut thread.groups {
                let key = RingKey::of(thread.tid, group.cpu);
                for (member, counter) in plans[group.plan].members.iter().zip(&mut group.counters) {
                    let is_due =
                        member.uses_ring && counter.ring.is_none() && counter.maps_ring == takes_owners;
                    let Some(fd) = counter.fd.as_ref().filter(|_| is_due) else { continue };
                    if takes_owners || !index_of_key.contains_key(&key) {
                        index_of_key.insert(key, all.len());
                        let lost = known(key).unwrap_or_default();
                        let empty = Writers {
                            key,
                            fds: Vec::new(),
                            has_aux: false,
                            sample_id: SampleId::default(),
                            lost,
                        };
                        memory::push(&mut all, empty, WHAT)?;
                    }
                    let writers = &mut all[index_of_key[&key]];
                    let is_trace = events[member.event].parts[member.part].kind == PmuKind::Trace;
                    let fields = Layout::of(&member.attr).sample_id;
                    writers.add(
                        fd,
                        is_trace,
                        SampleId { fields, id: counter.id, cpu: group.cpu, time: 0 },
                    )?;
                    counter.ring = Some(Arc::clone(&writers.lost));
                }
            }
        }
    }
    Ok(all)
}

impl Writers {
    fn add(&mut self, fd: &Arc<Fd>, is_trace: bool, sample_id: SampleId) -> Result<()> {
        memory::push(&mut self.fds, Arc::clone(fd), WHAT)?;
        // An AUX area belongs to the PMU of the event that maps it.
        let brings_aux = is_trace && !self.has_aux;
        if brings_aux || self.fds.len() == 1 {
            self.fds.rotate_right(1);
            self.sample_id = sample_id;
        }
        self.has_aux |= brings_aux;
        Ok(())
    }

    pub fn map(&self, size: &RingSize, options: &Options) -> SysResult<Mapped> {
        let owner = &self.fds[0];
        if options.has(Flags::OVERWRITE) {
            return OverwriteRing::map(owner, size.wanted).map(Mapped::Overwrite);
        }
        let ring = Ring::map(owner, size.wanted)?;
        let aux = self.has_aux.then(|| AuxArea::map(owner, &ring, size.aux_wanted)).transpose()?;
        Ok(Mapped::Forward(ring, aux))
    }

    /// Has all of them write to the ring that is mapped from `owner`.
    pub fn redirect_to(&self, owner: &Fd) -> Result<()> {
        for fd in self.fds.iter().filter(|fd| fd.raw() != owner.raw()) {
            fd.ioctl(Ioctl::SetOutput(owner.raw())).map_err(|errno| {
                Error::system(errno, "let two events share a ring")
                    .with_hint("two trace PMUs cannot be in one monitor")
                    .on(self.sample_id.cpu, -1)
            })?;
        }
        Ok(())
    }
}

/// Maps every ring at the largest size that all of them can have, and leaves that in `size`.
pub fn map_all(
    writers: &[Writers],
    size: &mut RingSize,
    options: &Options,
    host: &Host,
) -> Result<Vec<Mapped>> {
    let has_aux = writers.iter().any(|writers| writers.has_aux);
    let mut rings = Vec::new();
    memory::reserve(&mut rings, writers.len(), WHAT)?;
    while let Some(next) = writers.get(rings.len()) {
        match next.map(size, options) {
            Ok(ring) => rings.push(ring),
            Err(libc::EPERM | libc::ENOMEM) if size.shrink(has_aux) => rings.clear(),
            Err(errno) => {
                let bytes = size.wanted + if has_aux { size.aux_wanted } else { 0 };
                return Err(mapping_failure(errno, writers.len(), bytes, host));
            }
        }
    }
    Ok(rings)
}

/// The error for `rings` rings of `bytes` each that could not be mapped.
pub fn mapping_failure(errno: Errno, rings: usize, bytes: usize, host: &Host) -> Error {
    let what = format!("{rings} rings of {} KiB", bytes / 1024);
    if errno != libc::EPERM {
        return Error::system(errno, &format!("map {what}"));
    }
    let allowance = host.limits().ring_allowance_bytes / 1024;
    let rlimit = process::locked_memory_limit() / 1024;
    let message = format!(
        "{what} pass the locked-memory limits: kernel.perf_event_mlock_kb gives this user {allowance} KiB for all \
         their rings, and RLIMIT_MEMLOCK adds {rlimit} KiB"
    );
    Error::new(PERFEV_REASON_LOCK_LIMIT, errno, message)
        .with_hint("leave ring_bytes 0 for a size that fits, stop other profilers, raise `ulimit -l`, or run with CAP_IPC_LOCK")
}
