//! Opens the very file that was mapped, or says why it cannot. Another file's names would be worse than none.

use crate::names::base_name;
use crate::warnings::Warnings;
use perfev_core::abi::PERFEV_FEATURE_HOSTNAME;
use perfev_core::error::{Result, quote};
use perfev_data::file::{Embedded, Features};
use perfev_elf::{Cache, CacheEntry, FileId, Folders, Found, Image, Mapping, archive, own_vdso};
use perfev_events::host::Host;
use perfev_sys::process;
use std::ffi::OsStr;
use std::os::unix::ffi::OsStrExt;
use std::os::unix::fs::MetadataExt;
use std::path::{Path, PathBuf};
use std::sync::Arc;

/// How the right file is known.
pub enum Proof {
    /// For a live process: what was found when it made the mapping.
    Live(Option<Found>),
    /// By its id. `None` until the recording's list has been asked, or the file has been opened once.
    Id(Option<FileId>),
}

/// Why a file gives no names.
#[derive(Clone, Copy)]
pub enum Failure {
    Missing,
    Changed,
    /// It had gone, or could not be read, when it was mapped.
    NeverSeen,
    /// The recording has no id for it, and it does not look like the file of that time.
    Doubtful,
    Malformed,
}

/// The places where files are looked for.
pub struct Finder {
    pub host: Host,
    /// Only for a recording.
    pub features: Option<Arc<Features>>,
    pub cache: Option<Cache>,
    pub warnings: Warnings,
}

impl Finder {
    pub fn new(host: Host, features: Option<Arc<Features>>) -> Self {
        Self { cache: host.build_id_dir.clone().map(Cache), host, features, warnings: Warnings::default() }
    }

    /// Whether the processes can be asked for their files.
    pub fn is_live(&self) -> bool {
        self.features.is_none() && self.host.root.is_none()
    }

    /// Whether the recording was made under another host name.
    pub fn is_from_elsewhere(&self) -> bool {
        let recorded = self.features.as_ref().and_then(|features| features.text(PERFEV_FEATURE_HOSTNAME));
        recorded.is_some_and(|name| name != process::system_names().host_name)
    }

    pub fn listed_id(&self, path: &[u8]) -> Option<FileId> {
        self.features.as_ref()?.file_id(path)
    }

    /// Where the debug files of a process's files may be. They prove themselves, so any place will do.
    pub fn folders(&self, pid: i32) -> Folders<'_> {
        let own = self.host.root.is_none().then(|| PathBuf::from(format!("/proc/{pid}/root")));
        let roots = [self.host.root.clone(), Some(PathBuf::from("/")), own];
        Folders { roots: roots.into_iter().flatten().collect(), cache: self.cache.as_ref() }
    }

    pub fn warn(&mut self, path: &[u8], failure: Failure) {
        let why = match failure {
            Failure::Missing => "was not found, or may not be read",
            Failure::Changed => "is not the file that ran",
            Failure::NeverSeen => "was out of reach when it ran",
            Failure::Doubtful => "may not be the file that ran, and the recording has no id to tell",
            Failure::Malformed => "is not an ELF file that can be read",
        };
        self.warnings
            .add(&format!("{} {why}, so its code has no names", quote(&String::from_utf8_lossy(path))));
    }

    /// The file of a mapping, which may be an entry of an archive.
    pub fn open(&self, mapping: &Mapping<'_>, proof: &mut Proof) -> Result<Result<Image, Failure>> {
        match proof {
            Proof::Live(None) => Ok(Err(Failure::NeverSeen)),
            Proof::Live(Some(found)) => {
                let moved = || mapping.find().filter(|now| now.version == found.version);
                let image = match found.open()? {
                    None => moved().map_or(Ok(None), |now| now.open())?,
                    image => image,
                };
                Ok(image.ok_or(if found.path.exists() { Failure::Changed } else { Failure::Missing }))
            }
            Proof::Id(id) => match id.or_else(|| self.listed_id(mapping.path)) {
                Some(FileId::UNKNOWN) if self.host.root.is_none() => Ok(Err(Failure::NeverSeen)),
                Some(FileId::UNKNOWN) | None => {
                    let image = self.open_unproven(mapping)?;
                    // Its tables are read at different times, and must all be of one file.
                    *id = image.as_ref().ok().map(FileId::of).transpose()?;
                    Ok(image)
                }
                Some(id) => self.open_by_id(mapping, &id),
            },
        }
    }

    /// At its path under the root.
    fn open_path(&self, path: &Path) -> Result<Option<Image>> {
        let open = |path: &[u8]| Image::open(&self.host.file_path(OsStr::from_bytes(path)));
        let path = path.as_os_str().as_bytes();
        let (None, Some((outer, inner))) = (open(path)?, archive::split(path)) else { return open(path) };
        let Some(outer) = open(outer)? else { return Ok(None) };
        let entries = archive::libraries(&outer)?;
        Ok(entries
            .iter()
            .find(|entry| entry.name == inner)
            .and_then(|entry| outer.part(entry.offset, entry.len)))
    }

    fn open_by_id(&self, mapping: &Mapping<'_>, id: &FileId) -> Result<Result<Image, Failure>> {
        let has_root = self.host.root.is_some();
        let in_cache = || self.cache.as_ref().map_or(Ok(None), |cache| cache.open(id, CacheEntry::Elf));
        let candidates: [&dyn Fn() -> Result<Option<Image>>; 4] = [
            &|| self.open_path(mapping.file_path()),
            &|| {
                if has_root {
                    self.open_path(OsStr::from_bytes(base_name(mapping.path)).as_ref())
                } else {
                    Ok(None)
                }
            },
            &in_cache,
            // The process may still be running.
            &|| mapping.find().filter(|_| !has_root).map_or(Ok(None), |found| found.open()),
        ];
        let mut failure = Failure::Missing;
        for candidate in candidates {
            let Some(image) = candidate()? else { continue };
            let actual = FileId::of(&image)?;
            if id.matches(&actual) || has_root && id.matches_code(&actual) {
                return Ok(Ok(image));
            }
            failure = Failure::Changed;
        }
        Ok(Err(failure))
    }

    /// A root is the caller's word that its files are the right ones.
    fn open_unproven(&self, mapping: &Mapping<'_>) -> Result<Result<Image, Failure>> {
        let Some(image) = self.open_path(mapping.file_path())? else { return Ok(Err(Failure::Missing)) };
        let recorded = self.features.as_ref().and_then(|features| features.modified);
        let is_doubtful = self.host.root.is_none()
            && image.metadata().is_some_and(|file| {
                let is_newer =
                    recorded.is_some_and(|recorded| file.modified().is_ok_and(|time| time > recorded));
                let has_other_inode = mapping.inode != 0 && mapping.inode as u32 != file.ino() as u32;
                is_newer || has_other_inode || mapping.path.ends_with(b" (deleted)")
            });
        Ok(if is_doubtful { Err(Failure::Doubtful) } else { Ok(image) })
    }

    /// The vDSO of the kernel that recorded.
    pub fn open_vdso(&self) -> Result<Option<Image>> {
        let Some(features) = &self.features else { return Ok(own_vdso()?.map(Image::of)) };
        for entry in features.embedded() {
            if let Embedded::Vdso(bytes) = entry {
                return Ok(Some(Image::of(perfev_core::memory::collect(bytes.iter().copied(), "the vDSO")?)));
            }
        }
        let Some(id) = self.listed_id(b"[vdso]") else {
            let is_ours = crate::symbols::kernel::is_running(self);
            return Ok(own_vdso()?.filter(|_| is_ours).map(Image::of));
        };
        let cached = self.cache.as_ref().map_or(Ok(None), |cache| cache.open(&id, CacheEntry::Vdso))?;
        for image in [own_vdso()?.map(Image::of), cached].into_iter().flatten() {
            if id.matches(&FileId::of(&image)?) {
                return Ok(Some(image));
            }
        }
        Ok(None)
    }
}
