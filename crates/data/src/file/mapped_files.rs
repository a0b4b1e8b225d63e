//! The build ids of the files that a recording maps.

use super::build_ids::BuildId;
use super::bytes::{Put, try_copy, until_nul};
use super::format::KERNEL_NAME;
use super::source::Source;
use crate::elf::{Elf, kernel_build_id};
use crate::record::words::{kind, misc};
use perfev_core::abi::PERFEV_RECORD_MMAP;
use perfev_core::error::Result;
use perfev_core::memory;
use std::collections::BTreeSet;
use std::ffi::OsStr;
use std::os::unix::ffi::OsStrExt;

/// Where the path starts in an MMAP record, and in an MMAP2 record.
const MMAP_PATH_OFFSET: usize = 40;
const MMAP2_PATH_OFFSET: usize = 72;
const WHAT: &str = "the list of mapped files";

/// The files whose build ids a writer has looked for.
#[derive(Default)]
pub struct MappedFiles {
    paths: BTreeSet<Vec<u8>>,
}

impl MappedFiles {
    /// Takes an MMAP or MMAP2 record and its header. If the file is new, appends a build-id record to `out`. The
    /// id is read now, as the file may be replaced before the recording ends.
    pub fn note(&mut self, source: &Source, head: u64, record: &[u8], out: &mut Vec<u8>) -> Result<()> {
        let path_offset = if kind(head) == PERFEV_RECORD_MMAP { MMAP_PATH_OFFSET } else { MMAP2_PATH_OFFSET };
        let mut path = until_nul(record.get(path_offset..).unwrap_or_default());
        // The kernel's mapping has the name of a symbol appended.
        if path.starts_with(KERNEL_NAME.as_bytes()) {
            path = KERNEL_NAME.as_bytes();
        }
        if path.len() > libc::PATH_MAX as usize || self.paths.contains(path) {
            return Ok(());
        }
        let owned_path = try_copy(path, WHAT)?;
        if let Some(id) = build_id_of(source, path) {
            let record = BuildId { path, id: &id }.to_record(misc(head));
            memory::reserve(out, record.len(), WHAT)?;
            out.bytes(&record);
        }
        self.paths.insert(owned_path);
        Ok(())
    }
}

fn build_id_of(source: &Source, path: &[u8]) -> Option<Vec<u8>> {
    if let Some(features) = &source.features {
        return features.build_id(path);
    }
    let host = source.events.lock().host.clone();
    if path == KERNEL_NAME.as_bytes() {
        kernel_build_id(&host)
    } else if path.starts_with(b"/") {
        Elf::read(&host.file_path(OsStr::from_bytes(path)))?.build_id
    } else {
        None
    }
}
