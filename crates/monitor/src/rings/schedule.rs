//! When the next pass over the rings is due, and where those who wait for it sleep.
//!
//! The kernel wakes a reader only when a ring is half full. So while events are enabled there is also a pass at
//! every tick, which is what keeps `latency_ms`.

use crate::drain::waiter::Waiter;
use crate::options::{Flags, Options};
use perfev_core::error::Result;
use perfev_sys::{Deadline, Descriptors, now_ns};
use std::sync::Arc;
use std::sync::atomic::{AtomicBool, AtomicU64, Ordering::SeqCst};

/// It takes no lock, since `perfev_control` may start the ticks from a signal handler.
pub struct Schedule {
    /// Where whoever empties the rings sleeps.
    pub ring_waiter: Arc<Waiter>,
    /// The same one, unless there is a queue.
    pub consumer_waiter: Arc<Waiter>,
    /// A record is seen at one pass and may go at the next, and both must fit the latency.
    tick_ns: u64,
    /// Whether any event may be writing records.
    is_active: AtomicBool,
    is_flush_due: AtomicBool,
    /// Whether a flush has begun whose end the consumer is still to be told of.
    pub is_mark_due: AtomicBool,
    /// On the clock of `now_ns`; `u64::MAX` while there is nothing to wait for but a wake-up.
    next_pass: AtomicU64,
    /// Whether a thread is in [`Schedule::sleep`]. It is read only without a queue, when there is at most one.
    has_sleeper: AtomicBool,
    /// A tick after the last sleep, on the clock of `now_ns`.
    next_poll: AtomicU64,
}

impl Schedule {
    pub fn new(descriptors: &Arc<Descriptors>, options: &Options) -> Result<Self> {
        let ring_waiter = Waiter::new(descriptors)?;
        let consumer_waiter = if options.queue_bytes == 0 {
            Arc::clone(&ring_waiter)
        } else {
            Waiter::sharing(descriptors, options.has(Flags::QUEUE_ON_DEMAND).then_some(&ring_waiter))?
        };
        Ok(Self {
            consumer_waiter,
            ring_waiter,
            tick_ns: options.latency_ns() * 2 / 5,
            is_active: false.into(),
            is_flush_due: false.into(),
            is_mark_due: false.into(),
            next_pass: 0.into(),
            has_sleeper: false.into(),
            next_poll: 0.into(),
        })
    }

    pub fn is_active(&self) -> bool {
        self.is_active.load(SeqCst)
    }

    /// Starts or stops the ticks.
    pub fn set_active(&self, is_active: bool) {
        self.is_active.store(is_active, SeqCst);
        self.set_poll_timer();
        if is_active {
            self.pass_soon();
        }
    }

    /// Gives the ticks to a caller who polls the monitor's descriptor.
    pub fn set_poll_timer(&self) {
        self.consumer_waiter.tick_every(if self.is_active() { self.tick_ns } else { 0 });
    }

    pub fn pass_soon(&self) {
        self.next_pass.store(0, SeqCst);
        self.ring_waiter.notify();
    }

    /// Asks for a pass that holds nothing back. A consumer that flushes for itself needs no wake-up.
    pub fn flush_soon(&self) {
        self.request_flush();
        self.next_pass.store(0, SeqCst);
        if self.has_sleeper.load(SeqCst) || self.ring_waiter.is_lent() {
            self.ring_waiter.notify();
        }
    }

    /// Sleeps until a pass is due, or until the deadline; with `None`, until it is woken. `each` is as in
    /// [`Waiter::sleep`].
    pub fn sleep(&self, deadline: Option<Deadline>, each: impl FnMut(u64, bool)) {
        // This comes before `next_pass` is read, so a flush is either seen or wakes us.
        self.has_sleeper.store(true, SeqCst);
        let next_pass = Deadline(self.next_pass.load(SeqCst));
        self.ring_waiter.sleep(deadline.map_or(Deadline::NEVER, |deadline| deadline.min(next_pass)), each);
        self.has_sleeper.store(false, SeqCst);
        self.next_poll.store(now_ns() + self.tick_ns, SeqCst);
    }

    /// Whether the epoll set was asked less than a tick ago.
    pub fn was_just_polled(&self) -> bool {
        !Deadline(self.next_poll.load(SeqCst)).passed()
    }

    /// Whether a flush waits for a pass.
    pub fn is_flush_due(&self) -> bool {
        self.is_flush_due.load(SeqCst)
    }

    /// Makes the next pass hold nothing back.
    pub fn request_flush(&self) {
        self.is_flush_due.store(true, SeqCst);
    }

    pub fn take_flush(&self) -> bool {
        self.is_flush_due.swap(false, SeqCst)
    }

    /// At the start of a pass: plans the next one for a tick from now, and returns that time.
    pub fn plan_tick(&self) -> Deadline {
        let tick = now_ns() + self.tick_ns;
        self.next_pass.store(tick, SeqCst);
        Deadline(tick)
    }

    /// Moves the pass that [`Schedule::plan_tick`] planned, unless someone has asked for one in the meantime.
    pub fn replan(&self, planned: Deadline, instead: Deadline) {
        self.next_pass.compare_exchange(planned.0, instead.0, SeqCst, SeqCst).ok();
    }

    /// Makes sure of a pass within a tick, even while the events are disabled.
    pub fn pass_within_tick(&self) {
        self.next_pass.fetch_min(now_ns() + self.tick_ns, SeqCst);
    }
}
