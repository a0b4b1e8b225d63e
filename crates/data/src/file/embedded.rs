//! Our own feature section, with what a reader cannot find later: the vDSO, and the names of JIT code.
//!
//! It is [`MARK`] and then entries. An entry is a 32-bit kind, a pid, a 64-bit length and that many bytes. A reader
//! skips the kinds that it does not know. JIT code is a run of four words and a name that ends with a NUL.

use super::bytes::{Bytes, Put, until_nul};
use super::format::MAX_SECTION_BYTES;
use perfev_core::error::Result;
use perfev_core::memory;
use perfev_elf::jit::{Code, Visitor};

/// Another tool may use the feature's id for something else.
const MARK: &[u8; 8] = b"PERFEV\0\x01";
const VDSO: u32 = 1;
const JIT_CODE: u32 = 2;
/// Names of JIT code past this are left out, so that the other features still fit.
const MAX_BYTES: usize = MAX_SECTION_BYTES as usize / 2;
const WHAT: &str = "the names to store in the recording";

/// One entry of the section.
pub enum Embedded<'a> {
    /// The ELF image of the recorder's vDSO.
    Vdso(&'a [u8]),
    /// The JIT code of a process, for [`read_jit_code`].
    JitCode {
        /// The process.
        pid: i32,
        /// The entry's bytes.
        bytes: &'a [u8],
    },
}

/// The entries, up to the first that is malformed.
pub fn entries(section: &[u8]) -> impl Iterator<Item = Embedded<'_>> {
    let mut from = Bytes::new(section.strip_prefix(MARK).unwrap_or_default());
    let raw = std::iter::from_fn(move || {
        let (kind, pid, len) = (from.u32()?, from.u32()? as i32, from.u64()?);
        Some((kind, pid, from.take(len)?))
    });
    raw.filter_map(|(kind, pid, bytes)| match kind {
        VDSO => Some(Embedded::Vdso(bytes)),
        JIT_CODE => Some(Embedded::JitCode { pid, bytes }),
        _ => None,
    })
}

/// Visits the code of an [`Embedded::JitCode`].
pub fn read_jit_code(bytes: &[u8], visit: Visitor<'_>) -> Result<()> {
    let mut from = Bytes::new(bytes);
    let mut next = || {
        let (time, start, size, moved_from) = (from.u64()?, from.u64()?, from.u64()?, from.u64()?);
        let name = until_nul(from.rest());
        from.take(name.len() as u64 + 1).map(|_| Code { time, start, size, name, moved_from })
    };
    std::iter::from_fn(&mut next).try_for_each(visit)
}

/// A section that is being made.
pub struct Builder {
    pub bytes: Vec<u8>,
}

impl Builder {
    pub fn new(vdso: Option<&[u8]>) -> Self {
        let mut bytes = MARK.to_vec();
        if let Some(vdso) = vdso {
            bytes.u32(VDSO).u32(0).u64(vdso.len() as u64).bytes(vdso);
        }
        Self { bytes }
    }

    /// Adds an entry with the code that `read` visits.
    pub fn add_jit_code(&mut self, pid: i32, read: impl FnOnce(Visitor<'_>) -> Result<()>) -> Result<()> {
        const FIXED_BYTES: usize = 4 * size_of::<u64>() + 1;
        let out = &mut self.bytes;
        memory::reserve(out, FIXED_BYTES, WHAT)?;
        let start = out.u32(JIT_CODE).u32(pid as u32).u64(0).len();
        read(&mut |code| {
            if out.len() < MAX_BYTES {
                memory::reserve(out, FIXED_BYTES + code.name.len(), WHAT)?;
                out.u64(code.time)
                    .u64(code.start)
                    .u64(code.size)
                    .u64(code.moved_from)
                    .bytes(code.name)
                    .push(0);
            }
            Ok(())
        })?;
        let len = (out.len() - start) as u64;
        out[start - size_of_val(&len)..start].copy_from_slice(&len.to_le_bytes());
        Ok(())
    }
}
