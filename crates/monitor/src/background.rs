//! The library threads that a monitor's options ask for: one that fills the queue, and one that follows the CPUs.

use crate::drain::queue;
use crate::open_events::OpenEvents;
use crate::options::Flags;
use perfev_core::error::{Error, Result, catch_panic};
use perfev_core::lock::Mutex;
use perfev_sys::{Deadline, EventFd, now_ns, spawn_thread, wait_readable};
use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering::SeqCst};
use std::thread::JoinHandle;

/// A monitor's threads, other than its subscriber.
#[derive(Default)]
pub struct Background {
    is_stopping: AtomicBool,
    /// Wakes the thread that follows the CPUs.
    stop: EventFd,
    threads: Mutex<Vec<JoinHandle<()>>>,
    failure: Mutex<Option<Error>>,
}

impl Background {
    /// Starts the threads that the options ask for.
    pub fn start(open: &Arc<OpenEvents>) -> Result<()> {
        if open.rings.as_ref().is_some_and(|rings| rings.queue.is_some()) {
            Self::repeat(open, "perfev-queue", queue::serve)?;
        }
        if open.cpu_watch.is_some() && open.context.options.has(Flags::FOLLOW_CPUS) {
            open.background.stop.listen(&open.context.descriptors)?;
            Self::repeat(open, "perfev-cpus", |open| {
                let stop = open.background.stop.listen(&open.context.descriptors)?;
                wait_readable([Some(stop)], Deadline(now_ns() + open.context.options.latency_ns()));
                // A CPU that cannot be watched yet stays a gap, and is tried again.
                open.check_cpus().ok();
                Ok(())
            })?;
        }
        Ok(())
    }

    /// Repeats `step` on a new thread, until the monitor ends or closes.
    fn repeat(open: &Arc<OpenEvents>, name: &str, step: fn(&OpenEvents) -> Result<()>) -> Result<()> {
        let shared = Arc::clone(open);
        let thread = spawn_thread(name, move || {
            while !shared.background.is_stopping() && !shared.counters.has_ended() {
                if let Err(error) = catch_panic(|| step(&shared)) {
                    *shared.background.failure.lock() = Some(error);
                    break;
                }
            }
            if let Some(rings) = &shared.rings {
                rings.schedule.consumer_waiter.notify();
            }
        })?;
        open.background.threads.lock().push(thread);
        Ok(())
    }

    /// Whether the monitor is being closed.
    pub fn is_stopping(&self) -> bool {
        self.is_stopping.load(SeqCst)
    }

    /// The error that stopped a thread, if one did.
    pub fn failure(&self) -> Result<()> {
        self.failure.lock().clone().map_or(Ok(()), Err)
    }

    /// Ends the threads, and waits for them. `wake` must wake one that sleeps on the rings.
    pub fn stop(&self, wake: impl FnOnce()) {
        self.is_stopping.store(true, SeqCst);
        wake();
        self.stop.notify();
        for thread in self.threads.lock().drain(..) {
            thread.join().ok();
        }
    }
}
