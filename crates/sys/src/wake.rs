//! Sleeping and waking: `poll`, eventfd, timerfd and epoll.

use crate::clock::{self, Deadline};
use crate::descriptors::Descriptors;
use crate::fd::Fd;
use crate::kernel::Helper;
use once_cell::race::OnceBox;
use perfev_core::error::{Error, Result};
use std::os::fd::{BorrowedFd, RawFd};
use std::sync::Arc;
use std::sync::atomic::{Ordering::SeqCst, fence};

/// Sleeps until a descriptor is readable, the deadline passes, or a signal arrives.
/// Returns, for each descriptor, whether it is readable or has hung up.
pub fn wait_readable<const N: usize>(fds: [Option<&Fd>; N], deadline: Deadline) -> [bool; N] {
    const IGNORED_BY_POLL: RawFd = -1;
    let mut entries = fds.map(|fd| libc::pollfd {
        fd: fd.map_or(IGNORED_BY_POLL, Fd::raw),
        events: libc::POLLIN,
        revents: 0,
    });
    // SAFETY: `entries` has N elements.
    unsafe { libc::poll(entries.as_mut_ptr(), N as libc::nfds_t, deadline.timeout_ms()) };
    entries.map(|entry| entry.revents != 0)
}

/// Whether the descriptor has hung up. Asking takes an event's readiness away.
pub fn has_hung_up(fd: &Fd) -> bool {
    let mut entry = libc::pollfd { fd: fd.raw(), events: 0, revents: 0 };
    // SAFETY: `entry` is the one element.
    unsafe { libc::poll(&raw mut entry, 1, 0) };
    entry.revents != 0
}

/// Sleeps until the descriptor is writable, or a signal arrives.
pub(crate) fn wait_writable(fd: &Fd) {
    let mut entry = libc::pollfd { fd: fd.raw(), events: libc::POLLOUT, revents: 0 };
    // SAFETY: `entry` is the one element.
    unsafe { libc::poll(&raw mut entry, 1, Deadline::NEVER.timeout_ms()) };
}

/// Sets the count of an eventfd or a timerfd to zero.
fn reset_count(fd: &Fd) {
    let mut count = 0u64;
    // SAFETY: `count` is writable for its size.
    unsafe { libc::read(fd.raw(), (&raw mut count).cast(), size_of_val(&count)) };
}

/// An eventfd, which is readable from [`EventFd::notify`] until [`EventFd::clear`].
///
/// The descriptor is only created by the first [`EventFd::listen`], and earlier notifications are lost. So a
/// listener checks its condition after `listen` and before it sleeps. The fences order that check with the
/// notifier's change to the condition.
#[derive(Default)]
pub struct EventFd {
    fd: OnceBox<Fd>,
}

impl EventFd {
    /// The descriptor to sleep on.
    pub fn listen(&self, descriptors: &Arc<Descriptors>) -> Result<&Fd> {
        let fd = self.fd.get_or_try_init(|| descriptors.create(Helper::EventFd).map(Box::new));
        fence(SeqCst);
        fd.map_err(|errno| Error::system(errno, "create an eventfd"))
    }

    /// Wakes the listeners. It is async-signal-safe: it takes no lock, and cannot fail, so it keeps errno.
    pub fn notify(&self) {
        fence(SeqCst);
        if let Some(fd) = self.fd.get() {
            let increment = 1u64;
            // SAFETY: `increment` is readable for its size.
            unsafe { libc::write(fd.raw(), (&raw const increment).cast(), size_of_val(&increment)) };
        }
    }

    /// Discards the notifications so far.
    pub fn clear(&self) {
        if let Some(fd) = self.fd.get() {
            reset_count(fd);
        }
        fence(SeqCst);
    }
}

/// A periodic timerfd.
pub struct Timer {
    fd: Fd,
}

impl Timer {
    /// A timer that is stopped.
    pub fn new(descriptors: &Arc<Descriptors>) -> Result<Self> {
        let fd =
            descriptors.create(Helper::TimerFd).map_err(|errno| Error::system(errno, "create a timer"))?;
        Ok(Self { fd })
    }

    /// The descriptor, which is readable from an expiry until [`Timer::clear`].
    pub fn fd(&self) -> &Fd {
        &self.fd
    }

    /// Restarts the timer. A period of 0 stops it.
    pub fn repeat_every(&self, period_ns: u64) {
        clock::set_period(self.fd.raw(), period_ns);
    }

    /// Discards the expiries so far.
    pub fn clear(&self) {
        reset_count(&self.fd);
    }
}

/// An epoll set.
pub struct Poller {
    epoll: Fd,
}

impl Poller {
    /// An empty set.
    pub fn new(descriptors: &Arc<Descriptors>) -> Result<Self> {
        let epoll =
            descriptors.create(Helper::Epoll).map_err(|errno| Error::system(errno, "create an epoll set"))?;
        Ok(Self { epoll })
    }

    /// The set's own descriptor, which is readable while a member is.
    pub fn raw(&self) -> RawFd {
        self.epoll.raw()
    }

    /// As [`Poller::raw`], for a caller in Rust.
    pub fn as_fd(&self) -> BorrowedFd<'_> {
        // SAFETY: the descriptor is open for as long as `self` lives.
        unsafe { BorrowedFd::borrow_raw(self.raw()) }
    }

    /// Adds a descriptor, which [`Poller::wait`] will report as `token`.
    pub fn add(&self, fd: &Fd, token: u64) -> Result<()> {
        self.watch(fd, libc::EPOLLIN, token)
    }

    /// As [`Poller::add`], for an event's descriptor, which is readable only once for each wake-up. It is
    /// edge-triggered, since otherwise epoll wakes a second sleeper, who finds nothing.
    pub fn add_event(&self, fd: &Fd, token: u64) -> Result<()> {
        self.watch(fd, libc::EPOLLIN | libc::EPOLLET, token)
    }

    fn watch(&self, fd: &Fd, events: i32, token: u64) -> Result<()> {
        let watched = self.epoll.watch(fd, events, token);
        watched.map_err(|errno| Error::system(errno, "watch a descriptor with epoll"))
    }

    /// Removes a descriptor, if it is in the set.
    pub fn remove(&self, fd: &Fd) {
        // SAFETY: EPOLL_CTL_DEL takes no event.
        unsafe { libc::epoll_ctl(self.raw(), libc::EPOLL_CTL_DEL, fd.raw(), std::ptr::null_mut()) };
    }

    /// Sleeps as [`wait_readable`] does, then calls `each(token, has_hung_up)` for the members that are ready.
    pub fn wait(&self, deadline: Deadline, mut each: impl FnMut(u64, bool)) {
        const MAX_EVENTS: usize = 32;
        let mut ready = [libc::epoll_event { events: 0, u64: 0 }; MAX_EVENTS];
        // SAFETY: `ready` has `MAX_EVENTS` elements.
        let count = unsafe {
            libc::epoll_wait(self.raw(), ready.as_mut_ptr(), MAX_EVENTS as i32, deadline.timeout_ms())
        };
        for event in &ready[..count.max(0) as usize] {
            let has_hung_up = event.events & (libc::EPOLLHUP | libc::EPOLLERR) as u32 != 0;
            each(event.u64, has_hung_up);
        }
    }
}
