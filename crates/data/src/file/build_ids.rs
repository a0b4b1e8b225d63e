//! `perf_record_header_build_id`: a record of its own in a pipe, and an entry of the BUILD_ID feature in a file.

use super::bytes::{Bytes, Put, until_nul};
use super::format::{KERNEL_NAME, RECORD_HEADER_BYTES, tool};
use crate::record::words::{header, misc, size};
use perfev_core::abi::{PERFEV_MISC_KERNEL, PERFEV_MISC_MODE_MASK, PERFEV_MISC_USER};

/// Says that the record gives the id's length.
const MISC_BUILD_ID_SIZE: u32 = 1 << 15;
const MAX_BUILD_ID_BYTES: usize = 20;
/// The pid that stands for the host, rather than a guest.
const HOST_KERNEL_ID: i32 = -1;

/// A file and its build id.
pub struct BuildId<'a> {
    pub path: &'a [u8],
    pub id: &'a [u8],
}

impl<'a> BuildId<'a> {
    /// Takes one record.
    pub fn parse(from: &mut Bytes<'a>) -> Option<Self> {
        let head = from.u64()?;
        let mut record = Bytes::new(from.take(size(head).checked_sub(RECORD_HEADER_BYTES)? as u64)?);
        let _pid = record.u32()?;
        let id = record.take(MAX_BUILD_ID_BYTES as u64)?;
        // The other three bytes are reserved.
        let given_len = usize::from(record.u32()? as u8);
        let len = if misc(head) & MISC_BUILD_ID_SIZE == 0 { id.len() } else { given_len.min(id.len()) };
        let path = until_nul(record.rest());
        // perf lists the kernel under the path of its vmlinux, if it has found one.
        let is_vmlinux = is_kernel_mode(misc(head)) && path.starts_with(b"/") && !is_module(path);
        Some(Self { path: if is_vmlinux { KERNEL_NAME.as_bytes() } else { path }, id: &id[..len] })
    }

    /// The record. `misc` is that of the file's mapping.
    pub fn to_record(&self, misc: u32) -> Vec<u8> {
        let id = &self.id[..self.id.len().min(MAX_BUILD_ID_BYTES)];
        let mut body = Vec::new();
        body.u32(HOST_KERNEL_ID as u32);
        body.bytes(id).bytes(&[0; MAX_BUILD_ID_BYTES][id.len()..]).u32(id.len() as u32);
        // The last four bytes make the size a multiple of 8.
        body.padded(self.path).u32(0);
        let mode = if is_kernel_mode(misc) { PERFEV_MISC_KERNEL } else { PERFEV_MISC_USER };
        let mut record = Vec::new();
        record
            .u64(header(tool::BUILD_ID, mode | MISC_BUILD_ID_SIZE, RECORD_HEADER_BYTES + body.len()))
            .bytes(&body);
        record
    }
}

/// The name under which the checksum of a file without a build id is listed. Under its path, other tools would take
/// the checksum for a build id, and refuse the file.
pub fn checksum_name(path: &[u8]) -> Vec<u8> {
    [b"[checksum]", path].concat()
}

fn is_kernel_mode(misc: u32) -> bool {
    misc & PERFEV_MISC_MODE_MASK == PERFEV_MISC_KERNEL
}

/// A compressed module has a further suffix, as in `.ko.xz`.
fn is_module(path: &[u8]) -> bool {
    path.rsplit(|&byte| byte == b'.').take(2).any(|suffix| suffix == b"ko")
}
