//! Buffered reading from a file or a pipe. A buffer grows with the bytes that arrive, never with a claim.

use super::{Error, MAX_SECTION_BYTES, io_error, too_large};
use perfev_core::error::Result;
use perfev_core::memory::reserve;
use perfev_sys::{self as sys, Deadline, Fd};

const READ_BYTES: usize = 128 << 10;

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

    /// Lets `fill` write up to `room` more bytes; it says how many it wrote.
    pub fn extend_with(
        &mut self,
        room: usize,
        fill: impl FnOnce(&mut [u8]) -> Result<usize>,
    ) -> Result<usize> {
        if self.start != 0 {
            self.bytes.copy_within(self.start..self.end, 0);
            (self.start, self.end) = (0, self.end - self.start);
        }
        if let Some(short) = (self.end + room).checked_sub(self.bytes.len()) {
            reserve(&mut self.bytes, short, "a record")?;
            self.bytes.resize(self.end + room, 0);
        }
        let added = fill(&mut self.bytes[self.end..self.end + room])?;
        self.end += added;
        Ok(added)
    }
}

#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Supply {
    Enough,
    /// A pipe has no more for now.
    Waiting,
    Exhausted,
}

pub struct Input {
    pub fd: Fd,
    /// `None` if it cannot seek.
    pub file_len: Option<u64>,
    pub window: Window,
    /// The offset just past the window.
    read_to: u64,
    /// Nothing at or past this offset is read.
    pub limit: u64,
}

impl Input {
    pub fn new(fd: Fd, file_len: Option<u64>) -> Self {
        Self { fd, file_len, window: Window::default(), read_to: 0, limit: u64::MAX }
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
            if self.read_to >= self.limit || self.file_len.is_some() && self.read_to > i64::MAX as u64 / 2 {
                return Ok(Supply::Exhausted);
            }
            if self.file_len.is_none() && !sys::wait_readable([Some(&self.fd)], deadline)[0] {
                if deadline.passed() {
                    return Ok(Supply::Waiting);
                }
                continue;
            }
            let (fd, offset) = (&self.fd, self.file_len.map(|_| self.read_to));
            match self.window.extend_with(READ_BYTES, |room| {
                fd.read(room, offset).map_err(|errno| io_error(errno, "read the recording"))
            })? {
                0 => return Ok(Supply::Exhausted),
                read => self.read_to += read as u64,
            }
        }
        Ok(Supply::Enough)
    }

    /// Reads a pipe past the limit to its end, so that no later [`Input::section`] has to wait.
    pub fn buffer_the_rest(&mut self, deadline: Deadline) -> Result<Supply> {
        let limit = std::mem::replace(&mut self.limit, u64::MAX);
        let supply = self.need(MAX_SECTION_BYTES as usize, deadline);
        self.limit = limit;
        Ok(if supply? == Supply::Waiting { Supply::Waiting } else { Supply::Exhausted })
    }

    /// A section that is not records: from a file, wherever it lies; from a pipe, if it is still ahead.
    /// `None` if it is not all there.
    pub fn section(&mut self, offset: u64, len: u64, what: &str) -> Result<Option<Vec<u8>>> {
        if len == 0 {
            return Ok(Some(Vec::new()));
        }
        let Some(end) =
            offset.checked_add(len).filter(|&end| self.file_len.is_none_or(|file_len| end <= file_len))
        else {
            return Ok(None);
        };
        let Some(start) =
            (if self.file_len.is_some() { Some(0) } else { offset.checked_sub(self.position()) })
        else {
            return Err(Error::format(format!("{what} of this recording cannot be reached through a pipe"))
                .with_hint("read it from a file"));
        };
        if start + len > MAX_SECTION_BYTES {
            return Err(too_large(what, start + len));
        }
        let mut bytes = Vec::new();
        if self.file_len.is_none() {
            let is_there = self.need((start + len) as usize, Deadline::NEVER)? == Supply::Enough;
            return Ok(is_there.then(|| self.window.get()[start as usize..][..len as usize].to_vec()));
        }
        reserve(&mut bytes, len as usize, what)?;
        bytes.resize(len as usize, 0);
        let mut at = offset;
        while at < end {
            match self
                .fd
                .read(&mut bytes[(at - offset) as usize..], Some(at))
                .map_err(|errno| io_error(errno, "read the recording"))?
            {
                0 => return Ok(None),
                read => at += read as u64,
            }
        }
        Ok(Some(bytes))
    }
}
