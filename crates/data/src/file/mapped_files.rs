//! The ids of the files that a recording maps.
//!
//! perf.data lists one id for each path. If a path stands for another file later on, because it was rebuilt or is
//! in a container, that file's id goes into its MMAP2 records instead.

use super::build_ids::{BuildId, checksum_name};
use super::bytes::{Put, try_copy};
use super::format::KERNEL_NAME;
use super::keeper::Keeper;
use super::source::Source;
use crate::record::{Mmap, Record};
use perfev_core::error::Result;
use perfev_core::memory;
use perfev_core::uapi::MISC_MMAP_DATA;
use perfev_elf::{FileId, FileVersion, Image, Mapping, jit};
use perfev_events::host::Host;
use std::collections::BTreeMap;
use std::os::unix::ffi::OsStrExt;
use std::os::unix::fs::MetadataExt;

const WHAT: &str = "the list of mapped files";

/// A file as the kernel's records name it.
#[derive(PartialEq, Eq, PartialOrd, Ord)]
struct Inode {
    device: (u32, u32),
    number: u64,
    generation: u64,
}

/// The files whose ids a writer has looked for.
pub struct MappedFiles {
    /// The build-id records, which are also the BUILD_ID feature.
    pub listed: Vec<u8>,
    pub keeper: Keeper,
    host: Host,
    /// That of the records' times; `None` is the kernel's own.
    clock: Option<i32>,
    /// The id that is listed for each path, if one is.
    by_path: BTreeMap<Vec<u8>, Option<FileId>>,
    by_version: BTreeMap<FileVersion, FileId>,
    /// For a process that has gone before its records are read, and has taken its view of the files with it.
    by_inode: BTreeMap<Inode, FileId>,
}

impl MappedFiles {
    pub fn new(source: &Source) -> Self {
        let host = source.events.lock().host.clone();
        Self {
            listed: Vec::new(),
            keeper: Keeper::new(&host),
            host,
            clock: source.clock(),
            by_path: BTreeMap::new(),
            by_version: BTreeMap::new(),
            by_inode: BTreeMap::new(),
        }
    }

    /// Takes a mapping, and reads its file's id now, as the file may be replaced before the recording ends.
    /// Returns the id if the record has to carry it.
    pub fn note(&mut self, source: &Source, record: Record<'_>, map: &Mmap<'_>) -> Result<Option<FileId>> {
        let mapping = map.describe(record.time(), self.clock);
        // The kernel's mapping has the name of a symbol appended.
        let is_kernel = mapping.path.starts_with(KERNEL_NAME.as_bytes());
        let path = if is_kernel { KERNEL_NAME.as_bytes() } else { mapping.path };
        let first = self.by_path.get(path).copied();
        let is_code = record.misc() & MISC_MMAP_DATA == 0;
        if path.len() > libc::PATH_MAX as usize || !is_code && first.is_none() {
            return Ok(None);
        }
        let id = match &source.features {
            Some(features) => features.file_id(path),
            None if map.pid == -1 => self.host.kernel_file_id(path),
            None => self.identify(map, &mapping, is_code)?,
        };
        if let Some(first) = first {
            return Ok(id.filter(|&id| Some(id) != first && map.build_id.is_empty()));
        }
        let owned_path = try_copy(path, WHAT)?;
        if let Some(id) = id {
            let name = if id.is_checksum() { checksum_name(path) } else { path.to_vec() };
            let entry = BuildId { path: &name, id: id.as_bytes() }.to_record(record.misc());
            memory::reserve(&mut self.listed, entry.len(), WHAT)?;
            self.listed.bytes(&entry);
        }
        self.by_path.insert(owned_path, id);
        Ok(None)
    }

    /// The id of what a live process has mapped; `None` for plain memory.
    fn identify(&mut self, map: &Mmap<'_>, mapping: &Mapping<'_>, is_code: bool) -> Result<Option<FileId>> {
        memory::check_shortage(WHAT)?;
        if self.host.root.is_some() {
            let image =
                Image::open(&self.host.file_path(map.path.as_os_str()))?.filter(|_| mapping.is_file());
            return image.as_ref().map(FileId::of).transpose();
        }
        if is_code && (mapping.may_hold_jit_code() || jit::is_dump(map.path)) {
            self.keeper.note_jit(mapping);
        }
        if !mapping.is_file() || jit::is_dump(map.path) {
            return Ok(None);
        }
        let inode = Inode { device: mapping.device, number: mapping.inode, generation: map.inode_generation };
        let id = match self.read_id(mapping)? {
            Some(id) => {
                self.by_inode.insert(inode, id);
                id
            }
            None if map.path.metadata().is_ok_and(|file| file.ino() == mapping.inode) => FileId::UNKNOWN,
            None => {
                self.by_inode.get(&inode).filter(|_| inode.number != 0).copied().unwrap_or(FileId::UNKNOWN)
            }
        };
        Ok(FileId::new(map.build_id).or(Some(id)))
    }

    /// `None` if the file is out of reach. A lack of descriptors must not end the recording, whose reader then warns.
    fn read_id(&mut self, mapping: &Mapping<'_>) -> Result<Option<FileId>> {
        let Some(found) = mapping.find() else { return Ok(None) };
        if let Some(&id) = self.by_version.get(&found.version) {
            return Ok(Some(id));
        }
        let Ok(Some(image)) = found.open() else { return Ok(None) };
        let id = FileId::of(&image)?;
        self.by_version.insert(found.version, id);
        self.keeper.keep(id, mapping.file_path().as_os_str().as_bytes(), found, image)?;
        Ok(Some(id))
    }
}
