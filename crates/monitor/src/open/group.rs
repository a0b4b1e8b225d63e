//! Opens one kernel group on one thread and CPU.

use crate::count::open_group::{Counter, OpenGroup};
use crate::plan::groups::{KernelGroup, Member};
use perfev_core::error::{Errno, Error};
use perfev_core::memory;
use perfev_core::uapi::{Attr, flag};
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
    const MOST_RETRIES: usize = 200;
    let open_on = |target| open_members(descriptors, plan, index, target);
    let mut outcome = open_on(target);
    // The caller starts no thread meanwhile, so a refusal there is for good.
    if may_have_lost_leader(&outcome, plan)
        && open_on(PidCpu { tid: PidCpu::THIS_THREAD.tid, ..target }).is_ok()
    {
        for _ in 0..MOST_RETRIES {
            outcome = open_on(target);
            if !may_have_lost_leader(&outcome, plan) {
                break;
            }
        }
    }
    outcome
}

/// At a context switch, the kernel may swap a thread's events with the copies that its new child has inherited. The
/// leader is then the child's, and takes no member on the thread.
fn may_have_lost_leader(outcome: &Result<OpenGroup, Failure>, plan: &KernelGroup) -> bool {
    let Err(Failure::Kernel(refusal)) = outcome else { return false };
    refusal.position != 0
        && refusal.target.tid > 0
        && plan.leader().attr.has(flag::INHERIT)
        && matches!(refusal.errno, libc::EINVAL | libc::ENODEV | libc::ENOENT)
}

fn open_members(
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
