//! Where a consumer sleeps: one epoll set, which the caller's own event loop may borrow.

use once_cell::race::OnceBox;
use perfev_core::error::Result;
use perfev_sys::{Deadline, Descriptors, EventFd, Poller, Timer};
use std::sync::Arc;

const BELL: u64 = u64::MAX;
const TIMER: u64 = u64::MAX - 1;

pub struct Waiter {
    pub poller: Poller,
    pub bell: EventFd,
    /// Only once the set is lent out. An outer poll eats the rings' readiness, so a timer backs it up.
    timer: OnceBox<Timer>,
}

impl Waiter {
    pub fn new(descriptors: &Arc<Descriptors>) -> Result<Arc<Self>> {
        let waiter =
            Self { poller: Poller::new(descriptors)?, bell: EventFd::default(), timer: OnceBox::new() };
        waiter.poller.add(waiter.bell.listen(descriptors)?, BELL)?;
        Ok(Arc::new(waiter))
    }

    pub fn lend(&self, descriptors: &Arc<Descriptors>) -> Result<i32> {
        self.timer.get_or_try_init(|| {
            let timer = Timer::new(descriptors)?;
            self.poller.add(timer.fd(), TIMER).map(|()| Box::new(timer))
        })?;
        Ok(self.poller.raw())
    }

    pub fn is_lent(&self) -> bool {
        self.timer.get().is_some()
    }

    /// A period of 0 stops the timer.
    #[inline]
    pub fn tick_every(&self, period_ns: u64) {
        if let Some(timer) = self.timer.get() {
            timer.repeat_every(period_ns);
        }
    }

    /// Gives `each` the other tokens that are ready, and whether they hung up.
    pub fn sleep(&self, deadline: Deadline, mut each: impl FnMut(u64, bool)) {
        self.poller.wait(deadline, |token, hung_up| match token {
            BELL => self.bell.clear(),
            TIMER => self.timer.get().iter().for_each(|timer| timer.clear()),
            _ => each(token, hung_up),
        });
    }
}
