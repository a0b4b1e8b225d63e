//! perf's build-id cache. A file is `FOLDER/PATH/ID/elf`, and `FOLDER/.build-id/ID` is a link to its folder.

use crate::file_id::{FileId, build_id_path};
use crate::image::Image;
use perfev_core::error::Result;
use std::fs::{self, DirBuilder, OpenOptions};
use std::io;
use std::os::unix::fs::{DirBuilderExt, OpenOptionsExt, symlink};
use std::path::{Component, Path, PathBuf};

/// What the cache can hold for one id.
#[derive(Clone, Copy)]
pub enum CacheEntry {
    /// The file that was mapped.
    Elf,
    /// Its separate debug file.
    Debug,
    /// A kernel's vDSO.
    Vdso,
    /// A kernel's symbols.
    Kallsyms,
}

impl CacheEntry {
    fn file_name(self) -> &'static str {
        match self {
            Self::Elf => "elf",
            Self::Debug => "debug",
            Self::Vdso => "vdso",
            Self::Kallsyms => "kallsyms",
        }
    }
}

/// A folder such as `~/.debug`. What it holds may have been overwritten, so a reader checks the id again.
#[derive(Clone)]
pub struct Cache(pub PathBuf);

impl Cache {
    fn link_of(&self, id: &FileId) -> PathBuf {
        self.0.join(".build-id").join(build_id_path(id.as_bytes()))
    }

    /// `None` if it has no such entry.
    pub fn open(&self, id: &FileId, entry: CacheEntry) -> Result<Option<Image>> {
        Image::open(&self.link_of(id).join(entry.file_name()))
    }

    /// Whether it has a file for this id.
    pub fn has(&self, id: &FileId) -> bool {
        self.link_of(id).join(CacheEntry::Elf.file_name()).exists()
    }

    /// Adds a hard link to a file. It takes no time or space, but shares any later write to the file.
    pub fn link(&self, id: &FileId, mapped_as: &Path, file: &Path) -> io::Result<()> {
        self.add(id, mapped_as, |new| fs::hard_link(fs::canonicalize(file)?, new))
    }

    /// Adds a copy, which only this user can read.
    pub fn copy(&self, id: &FileId, mapped_as: &Path, image: &Image) -> io::Result<()> {
        self.add(id, mapped_as, |new| {
            let copy = OpenOptions::new().write(true).create_new(true).mode(0o600).open(new)?;
            io::copy(&mut image.cursor(), &mut io::BufWriter::with_capacity(64 << 10, &copy))?;
            // A failed write of the last part would otherwise go unseen.
            let is_whole = copy.metadata()?.len() == image.size();
            if is_whole { Ok(()) } else { Err(io::ErrorKind::WriteZero.into()) }
        })
    }

    fn add(
        &self,
        id: &FileId,
        mapped_as: &Path,
        create: impl FnOnce(&Path) -> io::Result<()>,
    ) -> io::Result<()> {
        let plain_parts = mapped_as.components().filter(|part| matches!(part, Component::Normal(_)));
        let relative = plain_parts.collect::<PathBuf>().join(id.to_string());
        let folder = self.0.join(&relative);
        let link = self.link_of(id);
        for needed in [Some(folder.as_path()), link.parent()].into_iter().flatten() {
            DirBuilder::new().recursive(true).mode(0o700).create(needed)?;
        }
        // Other processes see the file only once it is whole.
        let unfinished = folder.join(format!("new-{}", std::process::id()));
        let outcome = create(&unfinished)
            .and_then(|()| fs::rename(&unfinished, folder.join(CacheEntry::Elf.file_name())));
        if outcome.is_err() {
            let _ = fs::remove_file(&unfinished);
            let _ = fs::remove_dir(&folder);
            return outcome;
        }
        let _ = fs::remove_file(&link);
        symlink(Path::new("../..").join(relative), link)
    }
}
