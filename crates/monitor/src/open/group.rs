//! Opens one kernel group on one thread and CPU.

use crate::count::open_group::{Counter, OpenGroup};
use crate::plan::groups::{KernelGroup, Member};
use perfev_core::error::{Errno, Error};
use perfev_core::memory;
use perfev_core::uapi::Attr;
use perfev_sys::{Descriptors, PidCpu};
use std::sync::Arc;

/// A member that the kernel refused to open.
pub struct OpenError {
    pub errno: Errno,
    pub target: PidCpu,
    pub member: Member,
    /// Its place in its kernel group, where the leader has 0.
    pub position: usize,
    pub group_size: usize,
}

/// Why a group is not open.
pub enum Failure {
    /// The library refused, and has said why.
    Library(Error),
    /// The kernel refused, with only an errno.
    Kernel(Box<OpenError>),
}

impl From<Error> for Failure {
    fn from(error: Error) -> Self {
        Self::Library(error)
    }
}

/// Opens all members or none, leader first. `index` is the plan's place among the monitor's.
pub fn open_group(
    descriptors: &Arc<Descriptors>,
    plan: &KernelGroup,
    index: usize,
    target: PidCpu,
) -> Result<OpenGroup, Failure> {
    let mut group = OpenGroup::new(index, target.cpu, Vec::new());
    memory::check_shortage("a group's descriptors")?;
    group
        .counters
        .try_reserve_exact(plan.members.len())
        .map_err(|_| Error::no_memory("a group's descriptors"))?;
    for (position, member) in plan.members.iter().enumerate() {
        memory::check_shortage("a group's descriptors")?;
        let leader = group.counters.first().and_then(|leader| leader.fd.as_deref());
        match descriptors.open(&member.attr, target, leader) {
            Ok(fd) => group.counters.push(Counter::new(Arc::new(fd))),
            Err(errno) => {
                let group_size = plan.members.len();
                let refusal = OpenError { errno, target, member: member.clone(), position, group_size };
                return Err(Failure::Kernel(Box::new(refusal)));
            }
        }
    }
    Ok(group)
}

/// Whether a refusal only means that the thread has exited or the CPU is offline.
pub fn target_is_gone(
    descriptors: &Arc<Descriptors>,
    refusal: &OpenError,
    is_offline: impl Fn() -> bool,
) -> bool {
    let dummy_gives =
        |errno: Errno| descriptors.open(&Attr::dummy(), refusal.target, None).err() == Some(errno);
    let follows_thread = refusal.target.tid != -1;
    match refusal.errno {
        libc::ESRCH => follows_thread,
        libc::ENODEV | libc::ENOENT | libc::EINVAL if is_offline() => true,
        // A thread that exits between its leader's open and a member's gives one of these.
        libc::ENODEV | libc::ENOENT | libc::EINVAL if follows_thread => dummy_gives(libc::ESRCH),
        libc::ENODEV => dummy_gives(libc::ENODEV),
        _ => false,
    }
}
