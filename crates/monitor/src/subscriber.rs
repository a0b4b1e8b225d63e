//! The library thread that drains.

use super::consumer::own_callback;
use super::{
    Arc, AtomicBool, Consumer, ControlFlow, Error, EventFd, Monitor, PERFEV_OVERWRITE, Record, Result,
    SeqCst, UNSUBSCRIBING, sys,
};
use perfev_core::lock::Mutex;
use std::panic::{AssertUnwindSafe, catch_unwind};

/// What `perfev_wait` watches.
#[derive(Default)]
pub struct Progress {
    pub stopped: AtomicBool,
    pub was_unsubscribed: AtomicBool,
    pub bell: EventFd,
    failure: Mutex<Option<Error>>,
}

#[derive(Default)]
pub struct Subscription {
    /// Held while a thread is started or joined, so that a close waits for either.
    thread: Mutex<Option<std::thread::JoinHandle<()>>>,
    progress: Mutex<Option<(Arc<Progress>, Option<usize>)>>,
}

impl Subscription {
    pub fn progress(&self) -> Option<Arc<Progress>> {
        self.progress.lock().as_ref().map(|(progress, _)| Arc::clone(progress))
    }

    pub fn is_this_thread(&self) -> bool {
        self.progress.lock().as_ref().is_some_and(|(progress, token)| {
            *token == Some(sys::thread_token()) && !progress.stopped.load(SeqCst)
        })
    }

    pub fn join(&self) {
        self.thread.lock().take().into_iter().for_each(|thread| drop(thread.join()));
    }
}

impl Monitor {
    pub fn subscribe(
        self: &Arc<Self>,
        callback: impl FnMut(Record<'_>) -> ControlFlow<()> + Send + 'static,
    ) -> Result<()> {
        let consumer = self.consumer()?;
        if self.live.as_ref().is_some_and(|live| live.options.has(PERFEV_OVERWRITE)) {
            return Err(Error::state(libc::EINVAL, "under PERFEV_OVERWRITE, records come by snapshot")
                .with_hint("call perfev_drain"));
        }
        consumer.reserve_for_subscriber()?;
        let mut thread = self.subscription.thread.lock();
        let (monitor, progress) = (Arc::clone(self), Arc::new(Progress::default()));
        *self.subscription.progress.lock() = Some((Arc::clone(&progress), None));
        let started = perfev_sys::spawn_thread("perfev-drain", move || {
            monitor
                .subscription
                .progress
                .lock()
                .iter_mut()
                .for_each(|(_, token)| *token = Some(sys::thread_token()));
            let outcome = catch_unwind(AssertUnwindSafe(|| monitor.drain_until_stopped(callback)));
            *progress.failure.lock() = outcome.map_or_else(|_| Some(Error::panicked()), Result::err);
            progress.stopped.store(true, SeqCst);
            progress.bell.notify();
        });
        *thread = Some(started.inspect_err(|_| self.forget_subscriber())?);
        self.waiters.notify(); // they now wait for the subscriber
        Ok(())
    }

    fn forget_subscriber(&self) {
        if let Some((progress, _)) = self.subscription.progress.lock().take() {
            progress.bell.notify();
        }
        self.halt.fetch_and(!UNSUBSCRIBING, SeqCst);
        self.consumer.iter().for_each(Consumer::end_subscription);
    }

    /// Returns the error that stopped the subscriber, if one did.
    pub fn unsubscribe(&self) -> Result<()> {
        if self.is_in_callback() {
            return Err(own_callback());
        }
        let mut slot = self.subscription.thread.lock();
        let Some(thread) = slot.take() else { return Ok(()) };
        if let Some(progress) = self.subscription.progress().filter(|progress| !progress.stopped.load(SeqCst))
        {
            progress.was_unsubscribed.store(true, SeqCst);
        }
        self.halt.fetch_or(UNSUBSCRIBING, SeqCst);
        self.wake_everyone();
        thread.join().ok();
        let failure = self.subscription.progress().and_then(|progress| progress.failure.lock().take());
        self.forget_subscriber();
        failure.map_or(Ok(()), Err)
    }
}
