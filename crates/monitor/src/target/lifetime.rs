//! Notices when every listed thread or process has exited.

use super::context::Context;
use crate::options::Scope;
use perfev_sys::{Deadline, Fd, Helper, process, wait_readable};
use std::collections::BTreeMap;
use std::sync::Arc;

/// Without a pidfd, procfs is asked at intervals that double between these.
const SHORTEST_INTERVAL_MS: i32 = 1;
const LONGEST_INTERVAL_MS: i32 = 32;

/// What a look at the targets found.
pub enum Targets {
    Ended,
    Running {
        /// A descriptor that becomes readable when it is worth looking again.
        exit: Option<Arc<Fd>>,
        /// When to look again anyway.
        next_look: Deadline,
    },
}

/// How the exit of one target is noticed.
struct ExitWatch {
    pid: i32,
    /// `None` if the kernel has no pidfd for it.
    pidfd: Option<Arc<Fd>>,
    /// Whether the pidfd alone tells, so that procfs need not be asked.
    suffices: bool,
}

/// All must exit, so watching one at a time is enough, and costs the open nothing.
pub struct Lifetime {
    /// Each id, with the time in clock ticks at which it became a target. A thread that started later has only
    /// inherited the number.
    remaining: BTreeMap<i32, u64>,
    /// Whether the last one to leave `remaining` exited. A monitor that has no target for another reason goes on.
    has_ended: bool,
    watch: Option<ExitWatch>,
    interval_ms: i32,
}

impl Lifetime {
    pub fn new(context: &Context) -> Self {
        let now = process::uptime_ticks();
        let remaining =
            context.pids.iter().filter(|_| context.ends_with_pids).map(|&pid| (pid, now)).collect();
        Self { remaining, has_ended: false, watch: None, interval_ms: SHORTEST_INTERVAL_MS }
    }

    pub fn add_thread(&mut self, tid: i32) {
        self.remaining.insert(tid, process::uptime_ticks());
    }

    pub fn remove_thread(&mut self, tid: i32) {
        self.remaining.remove(&tid);
        self.watch.take_if(|watch| watch.pid == tid);
    }

    /// There is a sign that a target is about to exit.
    pub fn look_more_often(&mut self) {
        self.interval_ms = SHORTEST_INTERVAL_MS;
    }

    pub fn check(&mut self, context: &Context) -> Targets {
        while !self.has_ended {
            let is_new = self.watch.is_none();
            let first = || Some(start_watching(*self.remaining.first_key_value()?.0, context));
            let Some(watch) = self.watch.take().or_else(first) else {
                return Targets::Running { exit: None, next_look: Deadline::NEVER };
            };
            let is_signalled =
                watch.pidfd.is_some() && wait_readable([watch.pidfd.as_deref()], Deadline::NOW)[0];
            if is_signalled
                || (is_new || !watch.suffices) && has_exited(watch.pid, self.remaining[&watch.pid], context)
            {
                self.remaining.remove(&watch.pid);
                self.has_ended = self.remaining.is_empty();
                continue;
            }
            let next_look =
                if watch.suffices { Deadline::NEVER } else { Deadline::after_ms(self.interval_ms) };
            self.interval_ms = (2 * self.interval_ms).min(LONGEST_INTERVAL_MS);
            return Targets::Running { exit: self.watch.insert(watch).pidfd.clone(), next_look };
        }
        Targets::Ended
    }
}

fn start_watching(pid: i32, context: &Context) -> ExitWatch {
    let is_thread = context.options.scope == Scope::Thread;
    let pidfd = |thread: bool| context.descriptors.create(Helper::PidFd { pid, thread }).ok().map(Arc::new);
    // A leader's pidfd waits for all of its threads, which is too long for one thread's watcher.
    if let Some(whole_process) = pidfd(false) {
        return ExitWatch { pid, pidfd: Some(whole_process), suffices: !is_thread };
    }
    let one_thread = if is_thread { pidfd(true) } else { None };
    ExitWatch { pid, suffices: one_thread.is_some(), pidfd: one_thread }
}

fn has_exited(pid: i32, since_ticks: u64, context: &Context) -> bool {
    if pid == process::thread_id() {
        return false;
    }
    let Some(state) = context.host.task_state(pid) else { return !process::exists(pid) };
    // A process lives until its last thread ends, even if its first is a zombie.
    let is_dead = state.zombie && (context.options.scope == Scope::Thread || state.threads <= 1);
    is_dead || state.started > since_ticks + 1
}
