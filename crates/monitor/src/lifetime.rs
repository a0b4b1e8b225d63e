//! Notices when every listed thread or process has exited.

use perfev_events::host::Host;
use perfev_sys::{self as sys, Deadline, Descriptors, Fd, Helper, process};
use std::sync::Arc;

/// Without a pidfd, procfs is asked at intervals that double between these.
const SHORTEST_INTERVAL_MS: i32 = 1;
const LONGEST_INTERVAL_MS: i32 = 32;

/// All must exit, so watching one at a time is enough, and costs the open nothing.
pub struct Lifetime {
    /// `None` never ends.
    remaining: Option<Vec<i32>>,
    are_threads: bool,
    opened_at_ticks: u64,
    /// For the last of `remaining`: a pidfd if the kernel has them, and whether it alone is enough.
    watch: Option<(Option<Arc<Fd>>, bool)>,
    interval_ms: i32,
}

impl Lifetime {
    pub fn new(pids: Vec<i32>, are_threads: bool) -> Self {
        let remaining = Some(pids).filter(|pids| !pids.is_empty());
        Self {
            remaining,
            are_threads,
            opened_at_ticks: process::uptime_ticks(),
            watch: None,
            interval_ms: SHORTEST_INTERVAL_MS,
        }
    }

    /// There is a sign that a target is about to exit.
    pub fn look_more_often(&mut self) {
        self.interval_ms = SHORTEST_INTERVAL_MS;
    }

    /// Whether all have exited. If not: a descriptor that may tell, and when to ask again anyway.
    pub fn check(
        &mut self,
        host: &Host,
        descriptors: &Arc<Descriptors>,
    ) -> (bool, Option<Arc<Fd>>, Deadline) {
        loop {
            let Some(remaining) = &self.remaining else { return (false, None, Deadline::NEVER) };
            let Some(&pid) = remaining.last() else { return (true, None, Deadline::NEVER) };
            let is_new = self.watch.is_none();
            let (exit, suffices) = self.watch.take().unwrap_or_else(|| self.start_watching(pid, descriptors));
            let signalled = exit.is_some() && sys::wait_readable([exit.as_deref()], Deadline::NOW)[0];
            if signalled || (is_new || !suffices) && self.has_exited(pid, host) {
                self.remaining.iter_mut().for_each(|remaining| remaining.truncate(remaining.len() - 1));
                continue;
            }
            self.watch = Some((exit.clone(), suffices));
            let again = if suffices { Deadline::NEVER } else { Deadline::after_ms(self.interval_ms) };
            self.interval_ms = (2 * self.interval_ms).min(LONGEST_INTERVAL_MS);
            return (false, exit, again);
        }
    }

    fn start_watching(&self, pid: i32, descriptors: &Arc<Descriptors>) -> (Option<Arc<Fd>>, bool) {
        let pidfd = |thread: bool| descriptors.create(Helper::PidFd { pid, thread }).ok().map(Arc::new);
        // A leader's pidfd waits for all of its threads, which is too long for one thread's watcher.
        match pidfd(false) {
            Some(whole_process) => (Some(whole_process), !self.are_threads),
            None => {
                let one_thread = if self.are_threads { pidfd(true) } else { None };
                (one_thread.clone(), one_thread.is_some())
            }
        }
    }

    fn has_exited(&self, pid: i32, host: &Host) -> bool {
        if pid == process::thread_id() {
            return false;
        }
        match host.task_state(pid) {
            // One that started after the open has only inherited the number.
            Some(state) => {
                state.zombie && (self.are_threads || state.threads <= 1)
                    || state.started > self.opened_at_ticks + 1
            }
            None => !process::exists(pid),
        }
    }
}
