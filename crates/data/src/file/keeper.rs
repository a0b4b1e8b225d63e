//! Keeps what a recording needs for its names after its processes and their files have gone.

use super::embedded;
use perfev_core::error::Result;
use perfev_core::memory;
use perfev_elf::jit::{self, MapFile};
use perfev_elf::{Cache, FileId, Found, Image, Mapping, own_vdso};
use perfev_events::host::Host;
use perfev_sys::process;
use std::collections::BTreeMap;
use std::ffi::OsStr;
use std::os::unix::ffi::OsStrExt;
use std::path::PathBuf;
use std::time::{Duration, SystemTime};

/// A larger file is copied at the end, so that the rings do not fill meanwhile.
const COPY_AT_ONCE_BYTES: u64 = 1 << 20;
const MAX_HELD_DESCRIPTORS: u64 = 256;

/// A file that is still to be copied to the cache.
struct Uncopied {
    id: FileId,
    mapped_as: PathBuf,
    found: Found,
    /// It keeps a deleted file readable. `None` if no descriptor could be spared.
    image: Option<Image>,
}

/// A process that has mapped memory for code.
struct JitProcess {
    map: MapFile,
    dump: Option<Image>,
    /// A map that was last written before this is an earlier process's, which had the same pid.
    started: Option<SystemTime>,
    /// Whether it had gone when the last file was finished.
    has_gone: bool,
}

/// Fills the build-id cache, and collects the names of JIT code. Neither can fail a recording.
pub struct Keeper {
    cache: Option<Cache>,
    uncopied: Vec<Uncopied>,
    processes: BTreeMap<i32, JitProcess>,
    /// How many more descriptors may be held.
    spare_descriptors: u64,
}

impl Keeper {
    pub fn new(host: &Host) -> Self {
        Self {
            cache: host.build_id_dir.clone().map(Cache),
            uncopied: Vec::new(),
            processes: BTreeMap::new(),
            spare_descriptors: MAX_HELD_DESCRIPTORS.min(process::fd_limit() / 4),
        }
    }

    /// Returns the image if a descriptor can be spared for it.
    fn hold(&mut self, image: Image) -> Option<Image> {
        self.spare_descriptors = self.spare_descriptors.checked_sub(1)?;
        Some(image)
    }

    /// Takes a file that is mapped for the first time.
    pub fn keep(&mut self, id: FileId, mapped_as: &[u8], found: Found, image: Image) -> Result<()> {
        let Some(cache) = self.cache.as_ref().filter(|cache| id != FileId::UNKNOWN && !cache.has(&id)) else {
            return Ok(());
        };
        let mapped_as = PathBuf::from(OsStr::from_bytes(mapped_as));
        if found.is_packaged {
            // Copies of all of these would take gigabytes, and their packages can be fetched again.
            let _ = cache.link(&id, &mapped_as, &found.path);
        } else if image.size() <= COPY_AT_ONCE_BYTES {
            let _ = cache.copy(&id, &mapped_as, &image);
        } else {
            let file = Uncopied { id, mapped_as, found, image: self.hold(image) };
            memory::push(&mut self.uncopied, file, "the list of mapped files")?;
        }
        Ok(())
    }

    /// Takes a mapping of memory for code, or of a jitdump file.
    pub fn note_jit(&mut self, mapping: &Mapping<'_>) {
        if !self.processes.contains_key(&mapping.pid) {
            let Ok(map) = MapFile::of_live(mapping.pid, self.spare_descriptors != 0) else { return };
            self.spare_descriptors -= u64::from(map.holds_descriptor());
            // A map is written after its code is mapped, but a file's time is as coarse as the kernel's tick.
            let started = mapping.time.and_then(|time| time.checked_sub(Duration::from_secs(1)));
            self.processes.insert(mapping.pid, JitProcess { map, dump: None, started, has_gone: false });
        }
        if jit::is_dump(mapping.file_path()) {
            // It is written to all the time, so its own time proves nothing.
            let found = Mapping { time: None, ..*mapping }.find();
            let dump =
                found.and_then(|found| Image::open(&found.path).ok()?).and_then(|dump| self.hold(dump));
            self.processes.entry(mapping.pid).and_modify(|process| process.dump = dump);
        }
    }

    /// Copies what is left to the cache, and returns our own feature section.
    pub fn finish_file(&mut self) -> Result<Vec<u8>> {
        self.copy_the_rest()?;
        let mut section = embedded::Builder::new(own_vdso().ok().flatten().as_deref());
        for (&pid, process) in &self.processes {
            let map = process.map.open().ok().flatten();
            // An entry without code keeps a reader from taking another process's map.
            if map.is_none() && process.dump.is_none() && !process.map.is_contained {
                continue;
            }
            let written = map.as_ref().and_then(|map| map.metadata()?.modified().ok());
            section.add_jit_code(pid, |visit| {
                match (process.dump.as_ref().and_then(Image::grown), map) {
                    (Some(dump), _) => jit::read_dump(&dump, 0, visit)?,
                    (None, Some(map)) if written >= process.started => jit::read_map(&map, 0, visit)?,
                    _ => 0,
                };
                Ok(())
            })?;
        }
        // The last samples of a process may be in the next file.
        self.processes.retain(|&pid, process| {
            let was_gone = std::mem::replace(&mut process.has_gone, !process::exists(pid));
            let held = u64::from(process.map.holds_descriptor()) + u64::from(process.dump.is_some());
            self.spare_descriptors += if was_gone { held } else { 0 };
            !was_gone
        });
        Ok(section.bytes)
    }

    fn copy_the_rest(&mut self) -> Result<()> {
        let Some(cache) = &self.cache else { return Ok(()) };
        for Uncopied { id, mapped_as, found, image } in self.uncopied.drain(..) {
            self.spare_descriptors += u64::from(image.is_some());
            if let Some(image) = image.or_else(|| found.open().ok()?)
                && FileId::of(&image)? == id
            {
                let _ = cache.copy(&id, &mapped_as, &image);
            }
        }
        Ok(())
    }
}
