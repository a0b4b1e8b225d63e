//! CPUs that go and come. The kernel ends a CPU's events for good when it goes offline, and says nothing.

use super::counters::Counters;
use super::open::open_members;
use super::{Arc, Descriptors, Error, Live, PERFEV_FOLLOW_CPUS, Relaxed, Result, ring_set};
use perfev_core::uapi::{Attr, FORMAT_GROUP};
use perfev_sys::{Fd, Ioctl, PidCpu, SysResult};
use zerocopy::IntoBytes;

/// A disabled group of two dummies. Going offline dissolves it, which shows even if the CPU is back before
/// anyone looks, and even while the monitor is disabled.
struct Witness {
    _member: Fd,
    leader: Fd,
}

impl Witness {
    /// `None` while the CPU is offline.
    fn new(descriptors: &Arc<Descriptors>, cpu: i32) -> SysResult<Option<Self>> {
        let open = |read_format: u64, leader: Option<&Fd>| {
            descriptors.open(&Attr { read_format, ..Attr::dummy() }, PidCpu::cpu_wide(cpu), leader)
        };
        match open(FORMAT_GROUP, None)
            .and_then(|leader| Ok(Self { _member: open(0, Some(&leader))?, leader }))
        {
            Err(libc::ENODEV | libc::EINVAL) => Ok(None),
            other => other.map(Some),
        }
    }

    fn is_intact(&self) -> SysResult<bool> {
        let mut count_and_values = [0u64; 3];
        self.leader.read(count_and_values.as_mut_bytes(), None)?;
        Ok(count_and_values[0] == 2)
    }
}

enum State {
    Watched(Witness),
    /// It has been offline since the open, which is no gap yet.
    NeverOnline,
    /// The gap has been counted.
    Lost,
}

pub struct CpuWatch(Vec<(i32, State)>);

fn failure(errno: i32, cpu: i32) -> Error {
    Error::system(errno, &format!("watch CPU {cpu} for going offline")).on(cpu, -1)
}

impl CpuWatch {
    pub fn new(descriptors: &Arc<Descriptors>, counters: &Counters) -> Result<Self> {
        let planned =
            counters.groups.iter().filter(|group| !group.is_uncore).filter_map(|group| group.cpus.as_ref());
        let mut cpus: Vec<i32> = planned.flat_map(|cpus| cpus.as_slice()).copied().collect();
        cpus.sort_unstable();
        cpus.dedup();
        let mut open: Vec<i32> = counters.descriptors().map(|(instance, ..)| instance.cpu).collect();
        open.sort_unstable();
        open.dedup();
        let state = |cpu: i32| {
            let witness = if open.binary_search(&cpu).is_ok() {
                Witness::new(descriptors, cpu).map_err(|errno| failure(errno, cpu))?
            } else {
                None
            };
            Ok((cpu, witness.map_or(State::NeverOnline, State::Watched)))
        };
        cpus.into_iter().map(state).collect::<Result<_>>().map(Self)
    }
}

impl Counters {
    fn mark_cpu(&mut self, cpu: i32, is_down: bool) {
        for instance in self
            .instances
            .iter_mut()
            .filter(|instance| instance.cpu == cpu && !self.groups[instance.group].is_uncore)
        {
            (instance.is_down, instance.was_down) = (is_down, true);
        }
    }
}

impl Live {
    /// Counts each CPU that has gone unwatched, and under `PERFEV_FOLLOW_CPUS` reopens those that are back.
    pub(super) fn check_cpus(&self) -> Result<()> {
        let Some(watch) = &self.cpu_watch else { return Ok(()) };
        let follows = self.options.has(PERFEV_FOLLOW_CPUS);
        for (cpu, state) in &mut watch.lock().0 {
            let (cpu, fail) = (*cpu, |errno: i32| failure(errno, *cpu));
            match state {
                State::Watched(witness) if witness.is_intact().map_err(fail)? => continue,
                State::Watched(_) => {
                    *state = State::Lost;
                    self.stats.cpu_gaps.fetch_add(self.options.lists(cpu).into(), Relaxed);
                    self.counters.lock().mark_cpu(cpu, true);
                }
                State::Lost | State::NeverOnline => {}
            }
            if !follows && matches!(state, State::Lost) {
                continue;
            }
            let Some(witness) = Witness::new(&self.descriptors, cpu).map_err(fail)? else { continue };
            let mut counters = self.counters.lock();
            if matches!(std::mem::replace(state, State::Lost), State::NeverOnline) {
                self.stats.cpu_gaps.fetch_add(self.options.lists(cpu).into(), Relaxed);
                counters.rows.misses_a_cpu |= !follows && self.options.lists(cpu);
                counters.mark_cpu(cpu, true);
            }
            if follows && self.reopen(&mut counters, cpu).is_ok() {
                counters.mark_cpu(cpu, false);
                *state = State::Watched(witness);
            }
        }
        Ok(())
    }

    fn reopen(&self, counters: &mut Counters, cpu: i32) -> Result<()> {
        let Counters { groups, instances, slots, attachments, buffer, .. } = counters;
        let (site, mut leaders) =
            (PidCpu { cgroup: self.cgroup.as_ref().map(Fd::raw), ..PidCpu::cpu_wide(cpu) }, Vec::new());
        for instance in
            instances.iter_mut().filter(|instance| instance.cpu == cpu && !groups[instance.group].is_uncore)
        {
            let (group, mut fds) = (&groups[instance.group], Vec::new());
            open_members(&self.descriptors, group, site, |fd| fds.push(fd))
                .map_err(|(_, errno)| failure(errno, cpu))?;
            instance.read(group, slots, buffer).map_err(|errno| failure(errno, cpu))?;
            leaders.push(Arc::clone(&fds[0]));
            for ((slot, member), fd) in slots[instance.slots.clone()].iter_mut().zip(&group.members).zip(fds)
            {
                let is_own = !self.events.lock().list[member.event].parts[member.part].auxiliary;
                for (_, attachment) in
                    attachments.iter().filter(|(event, _)| is_own && *event == member.event)
                {
                    attachment.apply(&fd).map_err(|errno| failure(errno, cpu))?;
                }
                if let Some(tap) = &self.tap {
                    let evsels = tap.id_index.evsels().iter();
                    let evsel = evsels.into_iter().position(|evsel| {
                        (evsel.event as usize, evsel.part as usize) == (member.event, member.part)
                    });
                    tap.id_index.publish(
                        fd.ioctl(Ioctl::Id).map_err(|errno| failure(errno, cpu))?,
                        evsel.unwrap_or(0) as u32,
                    );
                }
                (slot.fd, slot.carried) = (Some(fd), slot.now);
            }
        }
        self.read_ids(counters)?;
        if let Some(tap) = &self.tap {
            let writers = ring_set::writers(counters, &self.events.lock().list, |other| other == cpu)?;
            writers.into_iter().try_for_each(|writers| tap.connect(writers, self))?;
        }
        leaders
            .iter()
            .filter(|_| counters.enabled)
            .try_for_each(|leader| leader.ioctl(Ioctl::Enable).map(drop))
            .map_err(|errno| failure(errno, cpu))
    }
}
