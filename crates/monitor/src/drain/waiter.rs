//! Where a consumer sleeps: one epoll set, which the caller's own event loop may borrow.

use super::shared_sleep::SharedSleep;
use once_cell::race::OnceBox;
use perfev_core::error::Result;
use perfev_sys::{Deadline, Descriptors, EventFd, Poller, Timer};
use std::os::fd::BorrowedFd;
use std::sync::Arc;

// The epoll tokens that the waiter itself uses.
const NOTIFIED: u64 = u64::MAX;
const TIMER: u64 = u64::MAX - 1;

/// An epoll set, with an eventfd through which any thread can end the sleep.
pub struct Waiter {
    pub poller: Poller,
    event_fd: EventFd,
    /// Only once the set is lent out. An outer poll takes the rings' readiness away, so a timer backs it up.
    timer: OnceBox<Timer>,
    /// Only for a consumer that also sleeps in the set of the queue's thread, with that set's waiter.
    shared: Option<(SharedSleep, Arc<Waiter>)>,
}

impl Waiter {
    pub fn new(descriptors: &Arc<Descriptors>) -> Result<Arc<Self>> {
        Self::sharing(descriptors, None)
    }

    /// A waiter whose notifications also end a [`SharedSleep::sleep`] in the set of `other`.
    pub fn sharing(descriptors: &Arc<Descriptors>, other: Option<&Arc<Self>>) -> Result<Arc<Self>> {
        let waiter = Self {
            poller: Poller::new(descriptors)?,
            event_fd: EventFd::default(),
            timer: OnceBox::new(),
            shared: other.map(|other| (SharedSleep::default(), Arc::clone(other))),
        };
        waiter.poller.add(waiter.event_fd.listen(descriptors)?, NOTIFIED)?;
        Ok(Arc::new(waiter))
    }

    /// Ends the sleep that is under way, or else the next. It is async-signal-safe.
    pub fn notify(&self) {
        self.event_fd.notify();
        if let Some((shared, other)) = &self.shared {
            shared.notify(|| other.event_fd.notify());
        }
    }

    /// `None` unless it was made to share a set.
    pub fn shared(&self) -> Option<&SharedSleep> {
        self.shared.as_ref().map(|(shared, _)| shared)
    }

    /// See [`SharedSleep::pass_on`].
    pub fn pass_on(&self, quiet_passes: u32) -> bool {
        self.shared
            .as_ref()
            .is_none_or(|(shared, other)| shared.pass_on(quiet_passes, || other.event_fd.notify()))
    }

    /// The set's descriptor, for the caller's own poll.
    pub fn lend(&self, descriptors: &Arc<Descriptors>) -> Result<BorrowedFd<'_>> {
        self.timer.get_or_try_init(|| {
            let timer = Timer::new(descriptors)?;
            self.poller.add(timer.fd(), TIMER).map(|()| Box::new(timer))
        })?;
        Ok(self.poller.as_fd())
    }

    pub fn is_lent(&self) -> bool {
        self.timer.get().is_some()
    }

    /// A period of 0 stops the timer.
    pub fn tick_every(&self, period_ns: u64) {
        if let Some(timer) = self.timer.get() {
            timer.repeat_every(period_ns);
        }
    }

    /// Gives `each` the other tokens that are ready, and whether they hung up.
    pub fn sleep(&self, deadline: Deadline, mut each: impl FnMut(u64, bool)) {
        self.poller.wait(deadline, |token, has_hung_up| match (token, self.timer.get()) {
            (NOTIFIED, _) => self.event_fd.clear(),
            (TIMER, Some(timer)) => timer.clear(),
            _ => each(token, has_hung_up),
        });
    }
}
