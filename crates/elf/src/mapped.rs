//! Which file a live process has mapped.
//!
//! The path in a record is the process's own. In a container it means another file to us, and by the time that the
//! record is read, the file may have been deleted or rebuilt. So each candidate must prove to be the one.

use crate::image::{Image, unless_short};
use perfev_core::error::Result;
use std::ffi::OsStr;
use std::fs::{self, File, Metadata};
use std::os::unix::ffi::OsStrExt;
use std::os::unix::fs::{FileExt, MetadataExt};
use std::path::{Path, PathBuf};
use std::time::{Duration, SystemTime};

/// A mapping as its record describes it.
#[derive(Clone, Copy, Debug, Default)]
pub struct Mapping<'a> {
    /// The process.
    pub pid: i32,
    /// Its first address.
    pub start: u64,
    /// Its length in bytes.
    pub len: u64,
    /// The path in the process's mount namespace.
    pub path: &'a [u8],
    /// The major and the minor number of the file's device.
    pub device: (u32, u32),
    /// 0 if the record does not tell.
    pub inode: u64,
    /// When the mapping was made, if that is known.
    pub time: Option<SystemTime>,
}

/// A file's place on its device, and the state of its content. While this is the same, so is its id.
#[derive(Clone, Copy, Debug, Hash, PartialEq, Eq, PartialOrd, Ord)]
pub struct FileVersion {
    device: u64,
    inode: u64,
    len: u64,
    modified: Option<SystemTime>,
}

/// The file behind a mapping.
pub struct Found {
    /// A path that leads to it, for now.
    pub path: PathBuf,
    /// What it was when it was found.
    pub version: FileVersion,
    /// Whether it is at the mapping's own path, belongs to root, and lies where package managers put files.
    /// Those replace a file, and never write to it.
    pub is_packaged: bool,
}

impl FileVersion {
    fn of(file: &Metadata) -> Self {
        Self { device: file.dev(), inode: file.ino(), len: file.len(), modified: file.modified().ok() }
    }
}

impl Found {
    /// `None` if it has changed since, or this user may not read it.
    pub fn open(&self) -> Result<Option<Image>> {
        Ok(Image::open(&self.path)?
            .filter(|image| image.metadata().map(FileVersion::of) == Some(self.version)))
    }
}

impl<'a> Mapping<'a> {
    /// Whether a file is behind it, rather than plain memory.
    pub fn is_file(&self) -> bool {
        const MEMORY: [&[u8]; 6] =
            [b"//", b"/dev/zero", b"/dev/ashmem", b"/anon_hugepage", b"/SYSV", b"/memfd:jit-"];
        self.path.starts_with(b"/") && !MEMORY.iter().any(|name| self.path.starts_with(name))
    }

    /// Whether a JIT compiler could have put its code there.
    pub fn may_hold_jit_code(&self) -> bool {
        let is_kernels = [&b"[vdso]"[..], b"[vsyscall]", b"[sigpage]", b"[vectors]", b"[uprobes]"];
        !self.is_file() && !is_kernels.contains(&self.path) || self.path.starts_with(b"/memfd:")
    }

    /// The path without what the kernel appends to a deleted file's.
    pub fn file_path(&self) -> &'a Path {
        Path::new(OsStr::from_bytes(self.path.strip_suffix(b" (deleted)").unwrap_or(self.path)))
    }

    /// `None` if the file is out of reach.
    pub fn find(&self) -> Option<Found> {
        const PACKAGED: [&str; 8] =
            ["/usr", "/lib", "/lib64", "/bin", "/sbin", "/system", "/vendor", "/apex"];
        let path = self.file_path();
        let found = |path: &Path, file: &Metadata| Found {
            path: path.to_owned(),
            version: FileVersion::of(file),
            is_packaged: file.uid() == 0 && PACKAGED.iter().any(|folder| path.starts_with(folder)),
        };
        let ours = self.unchanged(path).filter(|file| self.has_inode_of(file));
        if let Some(file) = ours.as_ref().filter(|file| self.is_on_device_of(file)) {
            return Some(found(path, file));
        }
        // On overlayfs and btrfs, a file's device is not the one in its records, and its inode may not be either.
        // The process's own view decides then.
        let process = PathBuf::from(format!("/proc/{}", self.pid));
        let by_inode = [
            process.join(format!("map_files/{:x}-{:x}", self.start, self.start.wrapping_add(self.len))),
            process.join("exe"),
        ];
        let by_path =
            process.join("root").join(Path::new(OsStr::from_bytes(self.path)).strip_prefix("/").ok()?);
        let with_inode = |view: &PathBuf| {
            let file = self.unchanged(view).filter(|file| self.inode != 0 && self.has_inode_of(file))?;
            Some(found(view, &file))
        };
        let theirs = with_inode(&by_path).or_else(|| by_inode.iter().find_map(with_inode)).or_else(|| {
            let file = self.unchanged(&by_path).filter(|file| !self.is_on_device_of(file))?;
            Some(found(&by_path, &file))
        });
        match (ours.map(|file| found(path, &file)), theirs) {
            (Some(ours), Some(theirs)) if ours.version != theirs.version => Some(theirs),
            (ours, theirs) => ours.or(theirs),
        }
    }

    fn is_on_device_of(&self, file: &Metadata) -> bool {
        let device = file.dev() as libc::dev_t;
        (libc::major(device) as u64, libc::minor(device) as u64)
            == (self.device.0.into(), self.device.1.into())
    }

    /// overlayfs may put its layer's number into the upper bits.
    fn has_inode_of(&self, file: &Metadata) -> bool {
        self.inode == 0 || file.ino() as u32 == self.inode as u32
    }

    /// The file at a path, unless it has been written since the mapping was made.
    fn unchanged(&self, path: &Path) -> Option<Metadata> {
        /// The two clocks are read one after the other.
        const SLACK: Duration = Duration::from_millis(2);
        let file = fs::metadata(path).ok().filter(Metadata::is_file)?;
        // A new file often gets the inode of the one that it replaces. A time in the future tells nothing.
        let is_later = |changed: SystemTime| {
            self.time.is_some_and(|mapped| changed > mapped + SLACK && changed <= SystemTime::now())
        };
        let has_changed = file.modified().is_ok_and(is_later) || file.created().is_ok_and(is_later);
        (!has_changed).then_some(file)
    }
}

/// This process's vDSO, which is that of every process of its width on this kernel.
pub fn own_vdso() -> Result<Option<Vec<u8>>> {
    let maps_path = Path::new("/proc/thread-self/maps");
    let memory_path = Path::new("/proc/thread-self/mem");
    let maps = unless_short(fs::read(maps_path), maps_path)?.unwrap_or_default();
    let Some(memory) = unless_short(File::open(memory_path), memory_path)? else { return Ok(None) };
    let read = || {
        let line = maps.split(|&byte| byte == b'\n').find(|line| line.ends_with(b" [vdso]"))?;
        let (start, end) = str::from_utf8(line).ok()?.split(' ').next()?.split_once('-')?;
        let start = u64::from_str_radix(start, 16).ok()?;
        let mut bytes = vec![0; u64::from_str_radix(end, 16).ok()?.checked_sub(start)? as usize];
        memory.read_exact_at(&mut bytes, start).ok().map(|()| bytes)
    };
    Ok(read())
}
