//! Where the separate debug information of a file is.

use crate::cache::{Cache, CacheEntry};
use crate::file_id::{FileId, build_id_path};
use crate::headers::{Elf, string_at};
use object::Endian;
use perfev_core::error::Result;
use std::ffi::OsStr;
use std::os::unix::ffi::OsStrExt;
use std::path::{Path, PathBuf};

const DEBUG_FOLDER: &str = "usr/lib/debug";

/// The places that are searched for a file.
pub struct Folders<'a> {
    /// The folders that stand for `/`, in the order in which they are tried.
    pub roots: Vec<PathBuf>,
    /// perf's build-id cache.
    pub cache: Option<&'a Cache>,
}

fn relative(path: &Path) -> &Path {
    path.strip_prefix("/").unwrap_or(path)
}

impl Folders<'_> {
    /// An absolute path under each root.
    pub fn under_roots<'s>(&'s self, path: &'s Path) -> impl Iterator<Item = PathBuf> + 's {
        self.roots.iter().map(move |root| root.join(relative(path)))
    }

    /// The debug file of `file`, which was mapped as `path`: by its build id, or else by its `.gnu_debuglink`.
    pub fn debug_file(&self, file: &Elf, path: &Path) -> Result<Option<Elf>> {
        if let Some(id) = &file.build_id
            && let Some(found) = self.by_build_id(id)?
        {
            return Ok(Some(found));
        }
        let link = file.content_of(".gnu_debuglink")?;
        let name = Path::new(OsStr::from_bytes(string_at(&link, 0)));
        let (Some(name), Some(&crc), Some(folder)) = (name.file_name(), link.last_chunk(), path.parent())
        else {
            return Ok(None);
        };
        for place in [folder, &folder.join(".debug"), &Path::new(DEBUG_FOLDER).join(relative(folder))] {
            // The link may name a file of the program's own name, in another folder.
            let candidate = place.join(name);
            for candidate in self.under_roots(&candidate).filter(|_| candidate != path) {
                let Some(found) = Elf::open(&candidate)? else { continue };
                let belongs = match (&file.build_id, &found.build_id) {
                    (Some(id), Some(found_id)) => id == found_id,
                    _ => found.image.crc() == Some(file.endian.read_u32(crc)),
                };
                if belongs {
                    return Ok(Some(found));
                }
            }
        }
        Ok(None)
    }

    /// The file that holds what `dwz` moved out of a debug file.
    pub fn supplement(&self, debug_file: &Elf) -> Result<Option<Elf>> {
        let link = debug_file.content_of(".gnu_debugaltlink")?;
        let name = string_at(&link, 0);
        let Some(id) = link.get(name.len() + 1..).filter(|id| !id.is_empty()) else { return Ok(None) };
        // A relative name starts from the debug file's own place, and leads to the top of the debug folder.
        let path = Path::new(OsStr::from_bytes(name));
        let from_top: PathBuf = path.iter().skip_while(|&part| part == "..").collect();
        for candidate in self.under_roots(&Path::new(DEBUG_FOLDER).join(from_top)) {
            if let Some(found) = Elf::open(&candidate)?.filter(|found| found.build_id.as_deref() == Some(id))
            {
                return Ok(Some(found));
            }
        }
        self.by_build_id(id)
    }

    fn by_build_id(&self, id: &[u8]) -> Result<Option<Elf>> {
        let has_id = |found: &Elf| found.build_id.as_deref() == Some(id);
        let path = Path::new(DEBUG_FOLDER).join(format!(".build-id/{}.debug", build_id_path(id)));
        for candidate in self.under_roots(&path) {
            if let Some(found) = Elf::open(&candidate)?.filter(has_id) {
                return Ok(Some(found));
            }
        }
        let (Some(cache), Some(id)) = (self.cache, FileId::new(id)) else { return Ok(None) };
        Ok(cache.open(&id, CacheEntry::Debug)?.map_or(Ok(None), Elf::parse)?.filter(has_id))
    }
}
