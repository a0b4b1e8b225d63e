//! Buffered writing of whole records to a file or a pipe.

use super::errors::io_error;
use super::format::record_len;
use perfev_core::error::{Error, Result};
use perfev_sys::{Descriptors, Fd, FileKind};
use std::sync::Arc;

/// A write that failed, perhaps after some bytes had gone out.
struct ShortWrite {
    written: usize,
    error: Error,
}

/// The recording's descriptor, with the records that are still to be written to it.
pub struct Output {
    fd: Fd,
    /// Whether writes go to chosen offsets, as the file format needs.
    pub can_seek: bool,
    /// Whether records are compressed as they are written.
    pub compresses: bool,
    /// Whole records.
    pub buffer: Vec<u8>,
    /// The offset at which the buffer starts. All records before it were written whole.
    pub offset: u64,
}

impl Output {
    /// Writes to a duplicate of `fd`. With `as_pipe`, even a regular file is written without seeking.
    pub fn open(descriptors: &Arc<Descriptors>, fd: i32, as_pipe: bool) -> Result<Self> {
        let fd =
            descriptors.duplicate(fd).map_err(|errno| io_error(errno, "use the recording's descriptor"))?;
        let can_seek = match fd.file_kind().map_err(|errno| io_error(errno, "look at the recording"))? {
            _ if as_pipe => false,
            FileKind::Regular { len: len @ 1.., .. } => {
                return Err(Error::argument(format!("the file to write to already holds {len} bytes"))
                    .with_hint("open it with O_TRUNC"));
            }
            FileKind::Regular { position: 0, appends: false, .. } => true,
            _ => false,
        };
        Ok(Self { fd, can_seek, compresses: false, buffer: Vec::new(), offset: 0 })
    }

    /// Writes past the buffer. A pipe ignores `offset`.
    pub fn write_at(&self, bytes: &[u8], offset: u64) -> Result<()> {
        self.write_all(bytes, offset).map_err(|short| short.error)
    }

    /// Writes the buffer. After a failure, `offset` is the end of the last record that was written whole.
    pub fn flush(&mut self) -> Result<()> {
        if self.compresses {
            let mut packed = Vec::new();
            super::compress::pack(&self.buffer, &mut packed)?;
            self.buffer.clear();
            // The buffer keeps its capacity for the next records.
            perfev_core::memory::reserve(&mut self.buffer, packed.len(), "the records to write")?;
            self.buffer.append(&mut packed);
        }
        if let Err(ShortWrite { written, error }) = self.write_all(&self.buffer, self.offset) {
            let mut whole = 0;
            while let Ok(len) = record_len(&self.buffer[whole..])
                && whole + len <= written
            {
                whole += len;
            }
            self.offset += whole as u64;
            return Err(error);
        }
        self.offset += self.buffer.len() as u64;
        self.buffer.clear();
        Ok(())
    }

    fn write_all(&self, bytes: &[u8], offset: u64) -> std::result::Result<(), ShortWrite> {
        let mut written = 0;
        while written < bytes.len() {
            let errno =
                match self.fd.write(&bytes[written..], self.can_seek.then_some(offset + written as u64)) {
                    Ok(0) => libc::ENOSPC,
                    Ok(more) => {
                        written += more;
                        continue;
                    }
                    Err(errno) => errno,
                };
            return Err(ShortWrite { written, error: io_error(errno, "write the recording") });
        }
        Ok(())
    }
}
