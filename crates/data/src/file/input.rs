//! Buffered reading from a file or a pipe. The buffer grows with the bytes that arrive, never with a length that
//! the recording claims.

use super::bytes::try_copy;
use super::errors::{io_error, is_a_directory, too_large, truncated};
use super::format::MAX_SECTION_BYTES;
use super::header::Section;
use perfev_core::error::{Error, Result};
use perfev_core::memory::reserve;
use perfev_sys::{self as sys, Deadline, Descriptors, Fd, FileKind};
use std::sync::Arc;
use std::time::SystemTime;

const READ_BYTES: usize = 128 << 10;
/// No file is this long. It keeps a damaged header from asking for an offset that `pread` refuses.
const MAX_FILE_OFFSET: u64 = i64::MAX as u64 / 2;
/// For [`Input::limit`].
pub const NO_LIMIT: u64 = u64::MAX;

/// Bytes that are added at the back and taken from the front.
#[derive(Default)]
pub struct Window {
    bytes: Vec<u8>,
    start: usize,
    end: usize,
}

impl Window {
    #[inline]
    pub fn get(&self) -> &[u8] {
        &self.bytes[self.start..self.end]
    }

    #[inline]
    pub fn consume(&mut self, len: usize) {
        self.start += len;
    }

    /// Lets `fill` write up to `max_len` more bytes. Both return how many it wrote.
    pub fn extend_with(
        &mut self,
        max_len: usize,
        fill: impl FnOnce(&mut [u8]) -> Result<usize>,
    ) -> Result<usize> {
        if self.start != 0 {
            self.bytes.copy_within(self.start..self.end, 0);
            self.end -= self.start;
            self.start = 0;
        }
        if let Some(missing) = (self.end + max_len).checked_sub(self.bytes.len()) {
            reserve(&mut self.bytes, missing, "a record")?;
            self.bytes.resize(self.end + max_len, 0);
        }
        let added = fill(&mut self.bytes[self.end..self.end + max_len])?;
        self.end += added;
        Ok(added)
    }
}

/// Whether the input could give what was asked for.
#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Supply {
    Enough,
    /// A pipe has no more for now.
    Waiting,
    /// The input has ended, or has reached its limit.
    Exhausted,
}

/// The recording's descriptor, with what has been read from it but not yet consumed.
pub struct Input {
    pub fd: Fd,
    /// `None` if it cannot seek.
    pub file_len: Option<u64>,
    /// When a file was last written.
    pub modified: Option<SystemTime>,
    pub window: Window,
    /// The offset just past the window.
    read_to: u64,
    /// No byte at or past this offset is [`Input::available`].
    pub limit: u64,
}

fn read(fd: &Fd, into: &mut [u8], offset: Option<u64>) -> Result<usize> {
    fd.read(into, offset).map_err(|errno| io_error(errno, "read the recording"))
}

impl Input {
    /// Reads from a duplicate of `fd`.
    pub fn open(descriptors: &Arc<Descriptors>, fd: i32) -> Result<Self> {
        let fd =
            descriptors.duplicate(fd).map_err(|errno| io_error(errno, "use the recording's descriptor"))?;
        let (file_len, modified) =
            match fd.file_kind().map_err(|errno| io_error(errno, "look at the recording"))? {
                FileKind::Folder => return Err(is_a_directory()),
                FileKind::Regular { len, modified, .. } => (Some(len), modified),
                FileKind::Stream => (None, None),
            };
        Ok(Self { fd, file_len, modified, window: Window::default(), read_to: 0, limit: NO_LIMIT })
    }

    pub fn can_seek(&self) -> bool {
        self.file_len.is_some()
    }

    /// The offset of the window's start.
    pub fn position(&self) -> u64 {
        self.read_to - self.window.get().len() as u64
    }

    /// Only for a file.
    pub fn seek(&mut self, offset: u64) {
        self.window.consume(self.window.get().len());
        self.read_to = offset;
    }

    /// The part of the window that lies before the limit.
    #[inline]
    pub fn available(&self) -> &[u8] {
        let bytes = self.window.get();
        &bytes[..self.limit.saturating_sub(self.position()).min(bytes.len() as u64) as usize]
    }

    /// Reads until `len` bytes are available.
    pub fn need(&mut self, len: usize, deadline: Deadline) -> Result<Supply> {
        while self.available().len() < len {
            if self.read_to >= self.limit || self.can_seek() && self.read_to > MAX_FILE_OFFSET {
                return Ok(Supply::Exhausted);
            }
            if !self.can_seek() && !sys::wait_readable([Some(&self.fd)], deadline)[0] {
                if deadline.passed() {
                    return Ok(Supply::Waiting);
                }
                continue;
            }
            let offset = self.can_seek().then_some(self.read_to);
            match self.window.extend_with(READ_BYTES, |into| read(&self.fd, into, offset))? {
                0 => return Ok(Supply::Exhausted),
                added => self.read_to += added as u64,
            }
        }
        Ok(Supply::Enough)
    }

    /// Runs `read` with the limit lifted.
    pub fn past_the_limit<T>(&mut self, read: impl FnOnce(&mut Self) -> T) -> T {
        let limit = std::mem::replace(&mut self.limit, NO_LIMIT);
        let outcome = read(self);
        self.limit = limit;
        outcome
    }

    /// Reads a pipe past the limit to its end, so that no later [`Input::section`] has to wait.
    pub fn buffer_the_rest(&mut self, deadline: Deadline) -> Result<Supply> {
        let supply = self.past_the_limit(|input| input.need(MAX_SECTION_BYTES as usize, deadline))?;
        Ok(if supply == Supply::Waiting { Supply::Waiting } else { Supply::Exhausted })
    }

    /// Copies a section, and consumes nothing. In a pipe it must still lie ahead. `None` if it is not all there.
    pub fn section(&mut self, section: Section, what: &str) -> Result<Option<Vec<u8>>> {
        if section.len == 0 {
            return Ok(Some(Vec::new()));
        }
        let Some(end) = section.offset.checked_add(section.len) else { return Ok(None) };
        match self.file_len {
            Some(file_len) if end > file_len => Ok(None),
            Some(_) => self.section_of_file(section, what),
            None => self.section_of_pipe(section, what),
        }
    }

    /// As [`Input::section`], but it is an error if the section is not all there.
    pub fn whole_section(&mut self, section: Section, what: &str) -> Result<Vec<u8>> {
        self.section(section, what)?.ok_or_else(|| truncated(&format!("within {what}")))
    }

    fn section_of_file(&self, section: Section, what: &str) -> Result<Option<Vec<u8>>> {
        if section.len > MAX_SECTION_BYTES {
            return Err(too_large(what, section.len));
        }
        let mut bytes = Vec::new();
        reserve(&mut bytes, section.len as usize, what)?;
        bytes.resize(section.len as usize, 0);
        let mut done = 0;
        while done < bytes.len() {
            match read(&self.fd, &mut bytes[done..], Some(section.offset + done as u64))? {
                0 => return Ok(None),
                added => done += added,
            }
        }
        Ok(Some(bytes))
    }

    fn section_of_pipe(&mut self, section: Section, what: &str) -> Result<Option<Vec<u8>>> {
        let Some(start) = section.offset.checked_sub(self.position()) else {
            return Err(Error::format(format!("{what} of this recording cannot be reached through a pipe"))
                .with_hint("read it from a file"));
        };
        let end = start + section.len;
        if end > MAX_SECTION_BYTES {
            return Err(too_large(what, end));
        }
        if self.need(end as usize, Deadline::NEVER)? != Supply::Enough {
            return Ok(None);
        }
        try_copy(&self.window.get()[start as usize..end as usize], what).map(Some)
    }
}
