//! Sleeping until something happens: time, bells, timers and poll sets.

use super::{Descriptors, Fd, Helper, Kernel, clock};
use once_cell::race::OnceBox;
use perfev_core::error::{Error, Result};
use std::os::fd::RawFd;
use std::sync::Arc;
use std::sync::atomic::{Ordering::SeqCst, fence};

const NS_PER_MS: u64 = 1_000_000;

/// CLOCK_MONOTONIC.
pub fn now_ns() -> u64 {
    clock::read_ns(libc::CLOCK_MONOTONIC)
}

/// A point on the clock of [`now_ns`].
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub struct Deadline(pub u64);

impl Deadline {
    pub const NOW: Self = Self(0);
    pub const NEVER: Self = Self(u64::MAX);

    /// A negative timeout never ends.
    pub fn after_ms(timeout: i32) -> Self {
        match timeout {
            ..0 => Self::NEVER,
            0 => Self::NOW,
            _ => Self(now_ns() + timeout as u64 * NS_PER_MS),
        }
    }

    pub fn passed(self) -> bool {
        self.timeout_ms() == 0
    }

    fn timeout_ms(self) -> i32 {
        match self {
            Self::NOW => 0,
            Self::NEVER => -1,
            Self(at) => at.saturating_sub(now_ns()).div_ceil(NS_PER_MS).min(i32::MAX as u64) as i32,
        }
    }
}

/// Sleeps until one of the descriptors is readable, the deadline, or a signal; says which are readable.
pub fn wait_readable<const N: usize>(fds: [Option<&Fd>; N], deadline: Deadline) -> [bool; N] {
    let mut entries =
        fds.map(|fd| libc::pollfd { fd: fd.map_or(-1, Fd::raw), events: libc::POLLIN, revents: 0 });
    // SAFETY: `entries` has N elements.
    unsafe { libc::poll(entries.as_mut_ptr(), N as libc::nfds_t, deadline.timeout_ms()) };
    entries.map(|entry| entry.revents != 0)
}

pub(super) fn wait_writable(fd: &Fd) {
    let mut entry = libc::pollfd { fd: fd.raw(), events: libc::POLLOUT, revents: 0 };
    // SAFETY: `entry` is the one element.
    unsafe { libc::poll(&raw mut entry, 1, -1) };
}

/// Empties an eventfd or a timerfd.
fn clear(fd: &Fd) {
    let mut count = 0u64;
    // SAFETY: `count` is writable for 8 bytes.
    unsafe { libc::read(fd.raw(), (&raw mut count).cast(), 8) };
}

/// Wakes whoever sleeps on it, and stays rung until cleared. It costs no descriptor until someone listens,
/// so a listener checks its condition after [`EventFd::listen`] and before it sleeps.
#[derive(Default)]
pub struct EventFd(OnceBox<Fd>);

impl EventFd {
    pub fn listen(&self, descriptors: &Arc<Descriptors>) -> Result<&Fd> {
        let fd = self.0.get_or_try_init(|| descriptors.create(Helper::EventFd).map(Box::new));
        fence(SeqCst);
        fd.map_err(|errno| Error::system(errno, "create an eventfd"))
    }

    /// Safe in a signal handler: it takes no lock, and cannot fail, so errno stays as it is.
    pub fn notify(&self) {
        fence(SeqCst);
        if let Some(fd) = self.0.get() {
            let one = 1u64;
            // SAFETY: `one` is readable for 8 bytes.
            unsafe { libc::write(fd.raw(), (&raw const one).cast(), 8) };
        }
    }

    pub fn clear(&self) {
        self.0.get().map(clear);
        fence(SeqCst);
    }
}

pub struct Timer(Fd);

impl Timer {
    pub fn new(descriptors: &Arc<Descriptors>) -> Result<Self> {
        descriptors.create(Helper::TimerFd).map(Self).map_err(|errno| Error::system(errno, "create a timer"))
    }

    pub fn fd(&self) -> &Fd {
        &self.0
    }

    /// A period of 0 stops it.
    pub fn repeat_every(&self, period_ns: u64) {
        clock::set_period(self.0.raw(), period_ns);
    }

    pub fn clear(&self) {
        clear(&self.0);
    }
}

/// An epoll set.
pub struct Poller(Fd);

impl Poller {
    pub fn new(descriptors: &Arc<Descriptors>) -> Result<Self> {
        descriptors
            .create(Helper::Epoll)
            .map(Self)
            .map_err(|errno| Error::system(errno, "create an epoll set"))
    }

    pub fn raw(&self) -> RawFd {
        self.0.raw()
    }

    pub fn add(&self, fd: &Fd, token: u64) -> Result<()> {
        self.0.watch(fd.raw(), token).map_err(|errno| Error::system(errno, "watch a descriptor with epoll"))
    }

    pub fn remove(&self, fd: &Fd) {
        // SAFETY: EPOLL_CTL_DEL takes no event.
        unsafe { libc::epoll_ctl(self.raw(), libc::EPOLL_CTL_DEL, fd.raw(), std::ptr::null_mut()) };
    }

    /// Sleeps as [`wait_readable`] does, then gives `each` the ready tokens, and whether they hung up.
    pub fn wait(&self, deadline: Deadline, mut each: impl FnMut(u64, bool)) {
        let mut ready = [libc::epoll_event { events: 0, u64: 0 }; 32];
        // SAFETY: `ready` has as many elements as are announced.
        let count = unsafe {
            libc::epoll_wait(self.raw(), ready.as_mut_ptr(), ready.len() as i32, deadline.timeout_ms())
        };
        for event in &ready[..count.max(0) as usize] {
            each(event.u64, event.events & (libc::EPOLLHUP | libc::EPOLLERR) as u32 != 0);
        }
    }
}
