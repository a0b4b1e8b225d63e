//! The library thread that drains.

use super::consumer::{Consumer, own_callback};
use perfev_core::error::{Error, Result, catch_panic};
use perfev_core::lock::Mutex;
use perfev_data::record::Record;
use perfev_sys::{EventFd, spawn_thread};
use std::ops::ControlFlow;
use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering::SeqCst};
use std::thread::JoinHandle;

/// How far one subscriber has got, for `perfev_wait`.
#[derive(Default)]
pub struct Progress {
    has_stopped: AtomicBool,
    was_unsubscribed: AtomicBool,
    /// Notified when it stops, and when it is forgotten.
    pub changed: EventFd,
    failure: Mutex<Option<Error>>,
}

impl Progress {
    /// Whether it stopped by itself: at a non-zero result, at the stream's end, or at an error.
    pub fn has_finished(&self) -> bool {
        self.has_stopped.load(SeqCst) && !self.was_unsubscribed.load(SeqCst)
    }
}

/// A monitor's subscriber, if it has one.
#[derive(Default)]
pub struct Subscription {
    /// Held while a thread is started or joined, so that a close waits for either.
    thread: Mutex<Option<JoinHandle<()>>>,
    progress: Mutex<Option<Arc<Progress>>>,
}

impl Subscription {
    pub fn progress(&self) -> Option<Arc<Progress>> {
        self.progress.lock().clone()
    }

    pub fn start(
        &self,
        consumer: &Arc<Consumer>,
        each: impl FnMut(Record<'_>) -> ControlFlow<()> + Send + 'static,
    ) -> Result<()> {
        consumer.reserve_for_subscriber()?;
        let mut thread = self.thread.lock();
        let progress = Arc::new(Progress::default());
        *self.progress.lock() = Some(Arc::clone(&progress));
        let shared = Arc::clone(consumer);
        let started = spawn_thread("perfev-drain", move || {
            *progress.failure.lock() = catch_panic(|| shared.drain_until_stopped(each)).err();
            progress.has_stopped.store(true, SeqCst);
            progress.changed.notify();
        });
        *thread = Some(started.inspect_err(|_| self.forget(consumer))?);
        Ok(())
    }

    /// Stops the subscriber, and returns the error that had stopped it before, if one had.
    pub fn stop(&self, consumer: &Consumer) -> Result<()> {
        if consumer.is_this_thread() {
            return Err(own_callback());
        }
        let mut slot = self.thread.lock();
        let (Some(thread), Some(progress)) = (slot.take(), self.progress()) else { return Ok(()) };
        progress.was_unsubscribed.store(!progress.has_stopped.load(SeqCst), SeqCst);
        consumer.halt.begin_unsubscribing();
        consumer.waiter.notify();
        thread.join().ok();
        self.forget(consumer);
        progress.failure.lock().take().map_or(Ok(()), Err)
    }

    /// After a close has halted the consumer: waits for the thread.
    pub fn join(&self) {
        let mut slot = self.thread.lock();
        // A closure that owns the monitor closes it on the subscriber's own thread, when it is dropped.
        if let Some(thread) = slot.take().filter(|thread| !perfev_sys::is_this_thread(thread)) {
            thread.join().ok();
        }
    }

    fn forget(&self, consumer: &Consumer) {
        if let Some(progress) = self.progress.lock().take() {
            progress.changed.notify();
        }
        consumer.halt.end_unsubscribing();
        consumer.end_subscription();
    }
}
