//! The set of all descriptors that one handle owns.

use crate::errno::SysResult;
use crate::fd::Fd;
use crate::kernel::{Helper, Kernel, PidCpu};
use crate::linux::Linux;
use crate::open_fn::OpenFn;
use once_cell::race::OnceBox;
use perfev_core::lock::Mutex;
use perfev_core::uapi::Attr;
use std::os::fd::{AsRawFd, OwnedFd, RawFd};
use std::sync::Arc;

/// In tests, any of several kernels.
#[cfg(feature = "fake")]
type AnyKernel = dyn Kernel;
/// Outside tests there is one kernel, so no call pays for dynamic dispatch.
#[cfg(not(feature = "fake"))]
type AnyKernel = Linux;

/// The lowest descriptor number that is not stdin, stdout or stderr.
pub(crate) const FIRST_AFTER_STDIO: RawFd = 3;

/// Creates one handle's descriptors, and tracks which of them are open.
///
/// A forked child can then close them all without taking the handle's other locks, which may be held by threads
/// that do not exist in the child.
pub struct Descriptors {
    pub(crate) kernel: Arc<AnyKernel>,
    open: Mutex<FdSet>,
    open_fn: OnceBox<OpenFn>,
}

/// The caller's word that, of all who map a ring, only one reads it at a time.
///
/// Every mapping of a ring shares one `data_tail`, so a second reader would free records that the first still has.
pub struct SoleReader(());

impl SoleReader {
    /// # Safety
    /// While the monitor that gets this drains or takes records, nothing else, in any process, may read its rings.
    pub unsafe fn promise() -> Self {
        Self(())
    }
}

impl Descriptors {
    /// An empty set, whose system calls go to `kernel`.
    pub fn new(kernel: Arc<AnyKernel>) -> Arc<Self> {
        Arc::new(Self { kernel, open: Mutex::default(), open_fn: OnceBox::new() })
    }

    /// An empty set, whose system calls go to the real kernel.
    pub fn real() -> Arc<Self> {
        Self::new(Arc::new(Linux))
    }

    /// Has every later event opened through `open_fn`. Only the first call has an effect.
    pub fn open_through(&self, open_fn: &OpenFn) {
        self.open_fn.get_or_init(|| Box::new(open_fn.clone()));
    }

    /// Opens an event, in the group of `leader` if there is one.
    pub fn open(self: &Arc<Self>, attr: &Attr, pid_cpu: PidCpu, leader: Option<&Fd>) -> SysResult<Fd> {
        let leader = leader.map(Fd::raw);
        let event = match self.open_fn.get() {
            Some(open_fn) => open_fn.call(attr, pid_cpu, leader)?,
            None => self.kernel.open(attr, pid_cpu, leader)?,
        };
        Ok(Fd::of_event(event, attr, self))
    }

    /// Duplicates an event that was opened elsewhere with `attr`. Unlike any other duplicate, it can be mapped.
    pub fn adopt(self: &Arc<Self>, of: RawFd, attr: &Attr, _: &SoleReader) -> SysResult<Fd> {
        let event = self.kernel.create(Helper::Duplicate { of, at_least: FIRST_AFTER_STDIO })?;
        Ok(Fd::of_event(event, attr, self))
    }

    /// Creates a descriptor that is not an event.
    pub fn create(self: &Arc<Self>, helper: Helper) -> SysResult<Fd> {
        Ok(Fd::new(self.kernel.create(helper)?, self))
    }

    /// Duplicates a descriptor, but never onto 0, 1 or 2: a host program that has closed one of those may
    /// still write to it.
    pub fn duplicate(self: &Arc<Self>, of: RawFd) -> SysResult<Fd> {
        self.create(Helper::Duplicate { of, at_least: FIRST_AFTER_STDIO })
    }

    /// Tracks a descriptor that is about to become an [`Fd`].
    pub(crate) fn track(&self, fd: &OwnedFd) {
        self.open.lock().insert(fd.as_raw_fd());
    }

    /// Stops tracking a descriptor, and closes it.
    ///
    /// # Safety
    /// The caller must own `fd`, and not use it again.
    pub(crate) unsafe fn close(&self, fd: RawFd) {
        self.open.lock().remove(fd);
        // SAFETY: the caller's promise.
        unsafe { self.kernel.close(fd) };
    }

    /// Closes every descriptor of the set. This is for a forked child, which must then forget the handle
    /// rather than drop it.
    ///
    /// # Safety
    /// No [`Fd`] of this set may be used or dropped afterwards.
    pub unsafe fn close_all(&self) {
        // If another thread held the lock at the fork, the descriptors stay open until exec.
        let Some(mut open) = self.open.try_lock() else { return };
        for fd in open.iter() {
            // SAFETY: an `Fd` of this set owns the descriptor, and the caller gives all of those up.
            unsafe { self.kernel.close(fd) };
        }
        open.clear();
    }
}

/// A set of descriptor numbers, with one bit for each.
#[derive(Default)]
struct FdSet {
    words: Vec<u64>,
}

impl FdSet {
    fn word_index(fd: RawFd) -> usize {
        fd as usize / u64::BITS as usize
    }

    fn bit(fd: RawFd) -> u64 {
        1 << (fd as u32 % u64::BITS)
    }

    fn insert(&mut self, fd: RawFd) {
        let index = Self::word_index(fd);
        if index >= self.words.len() {
            self.words.resize(index + 1, 0);
        }
        self.words[index] |= Self::bit(fd);
    }

    fn remove(&mut self, fd: RawFd) {
        self.words[Self::word_index(fd)] &= !Self::bit(fd);
    }

    fn clear(&mut self) {
        self.words.fill(0);
    }

    fn iter(&self) -> impl Iterator<Item = RawFd> {
        let end = (self.words.len() * u64::BITS as usize) as RawFd;
        (0..end).filter(|&fd| self.words[Self::word_index(fd)] & Self::bit(fd) != 0)
    }
}
