//! The bytes of a file, of a part of one, or of a buffer.

use perfev_core::error::{Error, Result, quote};
use perfev_core::memory;
use std::fs::{File, Metadata, OpenOptions};
use std::io::{self, Read, Seek, SeekFrom};
use std::os::unix::fs::{FileExt, OpenOptionsExt};
use std::path::Path;
use std::sync::Arc;

/// What holds the bytes.
enum Storage {
    File(File, Metadata),
    Memory(Vec<u8>),
}

/// Bytes that are read by offset. Clones share one descriptor.
#[derive(Clone)]
pub struct Image {
    storage: Arc<Storage>,
    /// Where offset 0 lies in the storage.
    start: u64,
    len: u64,
}

/// An [`Image`] as a stream.
pub struct Cursor<'a> {
    image: &'a Image,
    position: u64,
}

impl Image {
    /// `None` unless the path is a regular file that this user may read.
    pub fn open(path: &Path) -> Result<Option<Self>> {
        Self::open_with(path, 0)
    }

    /// As [`Image::open`], but a symbolic link is refused. It is for folders that anyone may write to.
    pub fn open_no_follow(path: &Path) -> Result<Option<Self>> {
        Self::open_with(path, libc::O_NOFOLLOW)
    }

    fn open_with(path: &Path, flags: i32) -> Result<Option<Self>> {
        // A recording may name any path, and opening a device can have effects.
        if !path.metadata().is_ok_and(|metadata| metadata.is_file()) {
            return Ok(None);
        }
        let flags = flags | libc::O_NONBLOCK | libc::O_NOCTTY;
        let Some(file) = unless_short(OpenOptions::new().read(true).custom_flags(flags).open(path), path)?
        else {
            return Ok(None);
        };
        Ok(file.metadata().ok().filter(Metadata::is_file).map(|metadata| Self {
            start: 0,
            len: metadata.len(),
            storage: Arc::new(Storage::File(file, metadata)),
        }))
    }

    /// An image of bytes in memory.
    pub fn of(bytes: Vec<u8>) -> Self {
        Self { start: 0, len: bytes.len() as u64, storage: Arc::new(Storage::Memory(bytes)) }
    }

    /// `None` if the range is not all there.
    pub fn part(&self, offset: u64, len: u64) -> Option<Self> {
        let is_inside = offset.checked_add(len)? <= self.len;
        is_inside.then(|| Self { storage: Arc::clone(&self.storage), start: self.start + offset, len })
    }

    /// The whole file, with what has been appended since the open.
    pub fn grown(&self) -> Option<Self> {
        let Storage::File(file, _) = &*self.storage else { return None };
        Some(Self { storage: Arc::clone(&self.storage), start: 0, len: file.metadata().ok()?.len() })
    }

    /// Its length in bytes.
    pub fn size(&self) -> u64 {
        self.len
    }

    /// That of the file, as of the open.
    pub fn metadata(&self) -> Option<&Metadata> {
        match &*self.storage {
            Storage::File(_, metadata) => Some(metadata),
            Storage::Memory(_) => None,
        }
    }

    /// A copy of a range; `None` if it is not all there.
    pub fn read(&self, offset: u64, len: u64) -> Result<Option<Vec<u8>>> {
        const WHAT: &str = "a part of a mapped file";
        let Some(part) = self.part(offset, len) else { return Ok(None) };
        let len = usize::try_from(len).map_err(|_| Error::no_memory(WHAT))?;
        let mut bytes = Vec::new();
        memory::reserve(&mut bytes, len, WHAT)?;
        bytes.resize(len, 0);
        Ok(part.cursor().read_exact(&mut bytes).ok().map(|()| bytes))
    }

    /// A stream from offset 0.
    pub fn cursor(&self) -> Cursor<'_> {
        Cursor { image: self, position: 0 }
    }

    /// The CRC-32 of all of it; `None` if it cannot be read.
    pub fn crc(&self) -> Option<u32> {
        let mut hasher = crc32fast::Hasher::new();
        let mut cursor = self.cursor();
        let mut buffer = vec![0; 32 << 10];
        while let len @ 1.. = cursor.read(&mut buffer).ok()? {
            hasher.update(&buffer[..len]);
        }
        Some(hasher.finalize())
    }
}

/// `None` for a file that is gone or forbidden, but an error for a lack of descriptors or memory.
pub(crate) fn unless_short<T>(result: io::Result<T>, path: &Path) -> Result<Option<T>> {
    match result.as_ref().map_err(io::Error::raw_os_error) {
        Err(Some(errno @ (libc::EMFILE | libc::ENFILE | libc::ENOMEM))) => {
            Err(Error::system(errno, &format!("read {}", quote(&path.to_string_lossy()))))
        }
        _ => Ok(result.ok()),
    }
}

impl Read for Cursor<'_> {
    fn read(&mut self, into: &mut [u8]) -> io::Result<usize> {
        let left = self.image.len.saturating_sub(self.position);
        let wanted = left.min(into.len() as u64) as usize;
        if wanted == 0 {
            return Ok(0);
        }
        let offset = self.image.start + self.position;
        let len = match &*self.image.storage {
            Storage::File(file, _) => file.read_at(&mut into[..wanted], offset)?,
            Storage::Memory(bytes) => (&bytes[offset as usize..]).read(&mut into[..wanted])?,
        };
        self.position += len as u64;
        Ok(len)
    }
}

impl Seek for Cursor<'_> {
    fn seek(&mut self, to: SeekFrom) -> io::Result<u64> {
        let position = match to {
            SeekFrom::Start(offset) => Some(offset),
            SeekFrom::End(distance) => self.image.len.checked_add_signed(distance),
            SeekFrom::Current(distance) => self.position.checked_add_signed(distance),
        };
        self.position = position.ok_or(io::ErrorKind::InvalidInput)?;
        Ok(self.position)
    }
}
