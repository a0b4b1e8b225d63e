//! An owned descriptor.

use crate::descriptors::Descriptors;
use crate::errno::{SysResult, check, errno_of};
use crate::kernel::Ioctl;
// The methods of a `dyn Kernel` need no import.
#[cfg(not(feature = "fake"))]
use crate::kernel::Kernel;
use crate::mapping::{Access, Mapping};
use crate::wake;
use perfev_core::lock::Mutex;
use perfev_core::uapi::{Attr, flag};
use std::fs::File;
use std::io::Seek;
use std::mem::{ManuallyDrop, MaybeUninit};
use std::os::fd::{FromRawFd, IntoRawFd, OwnedFd, RawFd};
use std::sync::{Arc, Weak};

/// An open descriptor that belongs to a [`Descriptors`]. Dropping it closes it.
pub struct Fd {
    raw: RawFd,
    owner: Arc<Descriptors>,
    ring: Mutex<RingState>,
    /// Whether it is an event with `write_backward`.
    writes_backward: bool,
}

/// Whether a descriptor's ring may be mapped.
///
/// The kernel lets a ring be mapped many times, and all of those mappings share one `data_tail`. A reader could
/// then release records that another is still reading. So only one mapping of a ring may exist at a time.
enum RingState {
    /// The event has a ring of its own. It may be mapped unless this earlier mapping still exists.
    Own(Weak<Mapping>),
    /// The descriptor is not an event, is a duplicate of one, or writes to another event's ring.
    Unmappable,
}

/// What a descriptor refers to.
#[derive(Clone, Copy, Debug, PartialEq)]
pub enum FileKind {
    /// A regular file.
    Regular {
        /// The file's size in bytes.
        len: u64,
        /// The descriptor's current offset.
        position: u64,
        /// Whether it was opened with `O_APPEND`.
        appends: bool,
        /// When it was last written.
        modified: Option<std::time::SystemTime>,
    },
    /// A directory.
    Folder,
    /// Anything else, such as a pipe, a socket or a device.
    Stream,
}

impl Fd {
    /// Adds a descriptor to `owner`. It cannot be mapped.
    pub(crate) fn new(fd: OwnedFd, owner: &Arc<Descriptors>) -> Self {
        owner.track(&fd);
        Self {
            raw: fd.into_raw_fd(),
            owner: Arc::clone(owner),
            ring: Mutex::new(RingState::Unmappable),
            writes_backward: false,
        }
    }

    /// Adds an event that has just been opened to `owner`.
    pub(crate) fn of_event(event: OwnedFd, attr: &Attr, owner: &Arc<Descriptors>) -> Self {
        let mut fd = Self::new(event, owner);
        fd.ring = Mutex::new(RingState::Own(Weak::new()));
        fd.writes_backward = attr.has(flag::WRITE_BACKWARD);
        fd
    }

    /// The descriptor's number.
    #[inline]
    pub fn raw(&self) -> RawFd {
        self.raw
    }

    /// Reads at `offset`, or from the current position.
    #[inline(always)]
    pub fn read(&self, into: &mut [u8], offset: Option<u64>) -> SysResult<usize> {
        self.owner.kernel.read(self.raw, into, offset)
    }

    /// Reads once, and returns the part of `buffer` that was filled. That is empty if the read fails.
    #[inline(always)]
    pub fn read_words<'a>(&self, buffer: &'a mut [MaybeUninit<u64>]) -> &'a [u64] {
        self.owner.kernel.read_words(self.raw, buffer)
    }

    /// Writes at `offset`, or at the current position. It blocks even if the descriptor is non-blocking.
    pub fn write(&self, bytes: &[u8], offset: Option<u64>) -> SysResult<usize> {
        loop {
            match self.owner.kernel.write(self.raw, bytes, offset) {
                Err(libc::EAGAIN) => wake::wait_writable(self),
                result => return result,
            }
        }
    }

    /// Controls an event. Returns the id for [`Ioctl::Id`], and otherwise 0.
    #[inline(always)]
    pub fn ioctl(&self, request: Ioctl<'_>) -> SysResult<u64> {
        match request {
            Ioctl::SetOutput(to) => self.set_output(to),
            _ => self.owner.kernel.ioctl(self.raw, request),
        }
    }

    /// Redirects the event's records. Mapping it after that would map the other event's ring.
    fn set_output(&self, to: RawFd) -> SysResult<u64> {
        let mut ring = self.ring.lock();
        let result = self.owner.kernel.ioctl(self.raw, Ioctl::SetOutput(to))?;
        *ring = RingState::Unmappable;
        Ok(result)
    }

    /// Has the kernel send `signal` to the thread `tid` at each of the event's overflows.
    pub fn send_signals(&self, tid: i32, signal: i32) -> SysResult<()> {
        // The libc crate lacks these on some targets. They are the same on all that we build for.
        const F_SETSIG: i32 = 10;
        const F_SETOWN_EX: i32 = 15;
        const F_OWNER_TID: i32 = 0;
        let f_owner_ex = [F_OWNER_TID, tid];
        // SAFETY: `f_owner_ex` has the layout of the kernel's struct, and the other calls take no pointer.
        unsafe {
            check(libc::fcntl(self.raw, F_SETOWN_EX, f_owner_ex.as_ptr()))?;
            check(libc::fcntl(self.raw, F_SETSIG, signal))?;
            check(libc::fcntl(self.raw, libc::F_SETFL, libc::O_ASYNC))?;
        }
        Ok(())
    }

    /// Undoes [`Fd::send_signals`], for every copy of the descriptor.
    pub fn stop_signals(&self) {
        // SAFETY: the call takes no pointer.
        unsafe { libc::fcntl(self.raw, libc::F_SETFL, 0) };
    }

    /// Whether it is an event with `write_backward`.
    pub(crate) fn writes_backward(&self) -> bool {
        self.writes_backward
    }

    /// Maps the event's control page and the ring after it, `len` bytes in all.
    /// Fails with EBUSY unless this would be the ring's only mapping.
    pub(crate) fn map_ring(&self, len: usize, access: Access) -> SysResult<Arc<Mapping>> {
        let mut ring = self.ring.lock();
        if !matches!(&*ring, RingState::Own(earlier) if earlier.strong_count() == 0) {
            return Err(libc::EBUSY);
        }
        let mapping = self.owner.kernel.map(self.raw, 0, len, access)?;
        *ring = RingState::Own(Arc::downgrade(&mapping));
        Ok(mapping)
    }

    /// Maps the event's AUX area. It is writable, as the PMU would otherwise overwrite what has not been read.
    pub(crate) fn map_aux(&self, offset: usize, len: usize) -> SysResult<Arc<Mapping>> {
        assert!(offset != 0);
        self.owner.kernel.map(self.raw, offset, len, Access::ReadWrite)
    }

    /// Adds `fd` to this epoll set.
    pub(crate) fn watch(&self, fd: &Fd, events: i32, token: u64) -> SysResult<()> {
        self.owner.kernel.watch(self.raw, fd.raw, events, token)
    }

    /// What the descriptor refers to.
    pub fn file_kind(&self) -> SysResult<FileKind> {
        // SAFETY: the descriptor is open, and `ManuallyDrop` keeps the `File` from closing it.
        let mut file = ManuallyDrop::new(unsafe { File::from_raw_fd(self.raw) });
        let metadata = file.metadata().map_err(errno_of)?;
        if metadata.is_dir() {
            return Ok(FileKind::Folder);
        }
        if !metadata.is_file() {
            return Ok(FileKind::Stream);
        }
        // SAFETY: F_GETFL takes no argument.
        let flags = check(unsafe { libc::fcntl(self.raw, libc::F_GETFL) })?;
        Ok(FileKind::Regular {
            len: metadata.len(),
            position: file.stream_position().map_err(errno_of)?,
            appends: flags & libc::O_APPEND != 0,
            modified: metadata.modified().ok(),
        })
    }
}

impl std::io::Write for Fd {
    fn write(&mut self, bytes: &[u8]) -> std::io::Result<usize> {
        Fd::write(self, bytes, None).map_err(std::io::Error::from_raw_os_error)
    }

    fn flush(&mut self) -> std::io::Result<()> {
        Ok(())
    }
}

impl Drop for Fd {
    fn drop(&mut self) {
        // SAFETY: `raw` came from an `OwnedFd`, and this is its last use.
        unsafe { self.owner.close(self.raw) };
    }
}
