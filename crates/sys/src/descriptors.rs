//! Owned file descriptors, each on the books of the handle that it belongs to.

use super::{Helper, Ioctl, Kernel, Linux, Mapping, PidCpu, SysResult, check, errno, wake};
use perfev_core::lock::Mutex;
use perfev_core::uapi::Attr;
use std::io::Seek;
use std::mem::{ManuallyDrop, MaybeUninit};
use std::os::fd::{FromRawFd, RawFd};
use std::sync::Arc;

/// Only tests have a second kernel, so the library itself pays for no dispatch.
#[cfg(feature = "fake")]
type AnyKernel = dyn Kernel;
#[cfg(not(feature = "fake"))]
type AnyKernel = Linux;

/// One handle's way to the kernel. It knows all of the handle's descriptors, so that a forked child can
/// close them without the handle's locks, which threads that the child lacks may hold.
pub struct Descriptors {
    kernel: Arc<AnyKernel>,
    /// One bit for each descriptor number.
    open: Mutex<Vec<u64>>,
}

impl Descriptors {
    pub fn new(kernel: Arc<AnyKernel>) -> Arc<Self> {
        Arc::new(Self { kernel, open: Mutex::default() })
    }

    pub fn real() -> Arc<Self> {
        Self::new(Arc::new(Linux))
    }

    pub fn open(self: &Arc<Self>, attr: &Attr, site: PidCpu, leader: Option<&Fd>) -> SysResult<Fd> {
        self.kernel.open(attr, site, leader.map(Fd::raw)).map(|raw| self.adopt(raw))
    }

    pub fn create(self: &Arc<Self>, helper: Helper) -> SysResult<Fd> {
        self.kernel.create(helper).map(|raw| self.adopt(raw))
    }

    pub fn duplicate(self: &Arc<Self>, of: RawFd) -> SysResult<Fd> {
        // Not 0, 1 or 2: a host that has closed one of those may yet write to it.
        self.create(Helper::Duplicate { of, at_least: 3 })
    }

    pub(super) fn adopt(self: &Arc<Self>, raw: RawFd) -> Fd {
        let (mut open, word) = (self.open.lock(), raw as usize / 64);
        if word >= open.len() {
            open.resize(word + 1, 0);
        }
        open[word] |= 1 << (raw % 64);
        Fd { raw, owner: Arc::clone(self) }
    }

    /// For a forked child, which must then forget the handle rather than drop it.
    ///
    /// # Safety
    /// No [`Fd`] of this set may be used or dropped afterwards.
    pub unsafe fn close_all(&self) {
        // If the fork caught another thread in here, the descriptors stay open until exec.
        let Some(mut open) = self.open.try_lock() else { return };
        for raw in (0..open.len() * 64).filter(|raw| open[raw / 64] >> (raw % 64) & 1 == 1) {
            self.kernel.close(raw as RawFd);
        }
        open.fill(0);
    }
}

pub struct Fd {
    raw: RawFd,
    owner: Arc<Descriptors>,
}

#[derive(Clone, Copy, Debug, PartialEq)]
pub enum FileKind {
    Regular { len: u64, position: u64, appends: bool },
    Folder,
    Stream,
}

impl Fd {
    #[inline(always)]
    pub fn raw(&self) -> RawFd {
        self.raw
    }

    #[inline(always)]
    pub fn read(&self, into: &mut [u8], offset: Option<u64>) -> SysResult<usize> {
        self.owner.kernel.read(self.raw, into, offset)
    }

    /// The words that one read gives; none if it fails.
    #[inline(always)]
    pub fn read_words<'a>(&self, room: &'a mut [MaybeUninit<u64>]) -> &'a [u64] {
        self.owner.kernel.read_words(self.raw, room)
    }

    /// Waits for room if the descriptor does not block by itself.
    pub fn write(&self, bytes: &[u8], offset: Option<u64>) -> SysResult<usize> {
        loop {
            match self.owner.kernel.write(self.raw, bytes, offset) {
                Err(libc::EAGAIN) => wake::wait_writable(self),
                result => return result,
            }
        }
    }

    #[inline(always)]
    pub fn ioctl(&self, request: Ioctl<'_>) -> SysResult<u64> {
        self.owner.kernel.ioctl(self.raw, request)
    }

    pub(crate) fn map(&self, offset: usize, len: usize, writable: bool) -> SysResult<Arc<Mapping>> {
        self.owner.kernel.map(self.raw, offset, len, writable)
    }

    pub(super) fn watch(&self, fd: RawFd, token: u64) -> SysResult<()> {
        self.owner.kernel.watch(self.raw, fd, token)
    }

    pub fn file_kind(&self) -> SysResult<FileKind> {
        // SAFETY: the descriptor is open, and `ManuallyDrop` keeps the `File` from closing it.
        let mut file = ManuallyDrop::new(unsafe { std::fs::File::from_raw_fd(self.raw) });
        let metadata = file.metadata().map_err(|_| errno())?;
        if !metadata.is_file() {
            return Ok(if metadata.is_dir() { FileKind::Folder } else { FileKind::Stream });
        }
        // SAFETY: F_GETFL takes no argument.
        let appends = check(unsafe { libc::fcntl(self.raw, libc::F_GETFL) })? & libc::O_APPEND != 0;
        Ok(FileKind::Regular {
            len: metadata.len(),
            position: file.stream_position().map_err(|_| errno())?,
            appends,
        })
    }
}

impl Drop for Fd {
    fn drop(&mut self) {
        self.owner.open.lock()[self.raw as usize / 64] &= !(1 << (self.raw % 64));
        self.owner.kernel.close(self.raw);
    }
}
