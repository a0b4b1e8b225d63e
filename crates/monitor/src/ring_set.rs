//! One ring for each CPU, shared by every event that records there.

use super::counters::Counters;
use crate::plan::{Options, RingSize};
use crate::stream::{MappedRing, NewRing};
use perfev_core::abi::{PERFEV_OVERWRITE, PERFEV_REASON_LOCK_LIMIT};
use perfev_core::error::{Errno, Error, Result};
use perfev_data::record::Layout;
use perfev_data::record::synthesize::SampleId;
use perfev_events::Event;
use perfev_events::host::{Host, PmuKind};
use perfev_sys::{AuxArea, Fd, Ioctl, SysResult, process};
use std::collections::BTreeMap;
use std::sync::Arc;

/// The descriptors that write to one CPU's ring.
pub struct Writers {
    /// The ring is mapped from the first.
    pub fds: Vec<Arc<Fd>>,
    pub has_aux: bool,
    /// Describes the first.
    pub sample_id: SampleId,
}

/// The recording descriptors on each CPU for which `wanted` holds.
pub fn writers(counters: &Counters, events: &[Event], wanted: impl Fn(i32) -> bool) -> Result<Vec<Writers>> {
    let mut by_cpu: BTreeMap<i32, Writers> = BTreeMap::new();
    for (instance, member, fd) in
        counters.descriptors().filter(|(instance, member, _)| member.uses_ring && wanted(instance.cpu))
    {
        let writers = by_cpu.entry(instance.cpu).or_insert_with(|| Writers {
            fds: Vec::new(),
            has_aux: false,
            sample_id: SampleId::default(),
        });
        // An AUX area belongs to the PMU of the event that maps it.
        let brings_aux = events[member.event].parts[member.part].kind == PmuKind::Trace && !writers.has_aux;
        if brings_aux || writers.fds.is_empty() {
            let id = fd.ioctl(Ioctl::Id).map_err(|errno| Error::system(errno, "get an event's id"))?;
            writers.sample_id =
                SampleId { fields: Layout::of(&member.attr).trailer, id, cpu: instance.cpu, time: 0 };
        }
        writers.fds.insert(if brings_aux { 0 } else { writers.fds.len() }, Arc::clone(fd));
        writers.has_aux |= brings_aux;
    }
    Ok(by_cpu.into_values().collect())
}

impl Writers {
    pub fn map(&self, size: &RingSize, options: &Options) -> SysResult<NewRing> {
        let owner = Arc::clone(&self.fds[0]);
        if options.has(PERFEV_OVERWRITE) {
            let map = MappedRing::Overwrite(perfev_sys::OverwriteRing::map(&owner, size.wanted)?);
            return Ok(NewRing { map, owner, aux: None, sample_id: self.sample_id });
        }
        let ring = perfev_sys::Ring::map(&owner, size.wanted)?;
        let aux = self.has_aux.then(|| AuxArea::map(&owner, &ring, size.aux_wanted)).transpose()?;
        let map = MappedRing::Forward(ring);
        Ok(NewRing { map, owner, aux, sample_id: self.sample_id })
    }

    pub fn redirect_to(&self, owner: &Fd) -> Result<()> {
        let mut others = self.fds.iter().filter(|fd| fd.raw() != owner.raw());
        others.try_for_each(|fd| fd.ioctl(Ioctl::SetOutput(owner.raw())).map(drop)).map_err(|errno| {
            Error::system(errno, "let two events share a ring")
                .with_hint("two trace PMUs cannot be in one monitor")
                .on(self.sample_id.cpu, -1)
        })
    }
}

/// Maps every ring at the largest size that all of them can have. Returns whether that is less than wanted.
pub fn map_all(
    writers: &[Writers],
    size: &mut RingSize,
    options: &Options,
    host: &Host,
) -> Result<(Vec<NewRing>, bool)> {
    let (wanted, has_aux) = (*size, writers.iter().any(|writers| writers.has_aux));
    let rings = loop {
        match writers.iter().map(|writers| writers.map(size, options)).collect::<SysResult<Vec<NewRing>>>() {
            Ok(rings) => break rings,
            Err(libc::EPERM | libc::ENOMEM) if size.shrink(has_aux) => {}
            Err(errno) => {
                return Err(mapping_failure(
                    errno,
                    writers.len(),
                    size.wanted + if has_aux { size.aux_wanted } else { 0 },
                    host,
                ));
            }
        }
    };
    writers.iter().zip(&rings).try_for_each(|(writers, ring)| writers.redirect_to(&ring.owner))?;
    Ok((rings, *size != wanted))
}

pub fn mapping_failure(errno: Errno, rings: usize, bytes: usize, host: &Host) -> Error {
    let what = format!("{rings} rings of {} KiB", bytes / 1024);
    if errno != libc::EPERM {
        return Error::system(errno, &format!("map {what}"));
    }
    let (allowance, rlimit) =
        (host.limits().ring_allowance_bytes / 1024, process::locked_memory_limit() / 1024);
    let message = format!(
        "{what} pass the locked-memory limits: kernel.perf_event_mlock_kb gives this user {allowance} KiB for all their rings, and RLIMIT_MEMLOCK adds {rlimit} KiB"
    );
    Error::new(PERFEV_REASON_LOCK_LIMIT, errno, message).with_hint("leave ring_bytes 0 for a size that fits, stop other profilers, raise `ulimit -l`, or run with CAP_IPC_LOCK")
}
