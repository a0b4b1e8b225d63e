//! The feature sections of a recording that is being read.

use super::build_ids::{BuildId, checksum_name};
use super::bytes::{Bytes, try_copy};
use super::embedded::{self, Embedded};
use super::format::feature;
use once_cell::race::OnceBox;
use perfev_core::error::Result;
use perfev_core::lock::Mutex;
use perfev_elf::FileId;
use std::collections::BTreeMap;
use std::time::SystemTime;

/// A recording's feature sections. Those of a pipe arrive while other threads use the earlier ones, so a section
/// is never replaced.
pub struct Features {
    /// By feature id.
    sections: Vec<OnceBox<Vec<u8>>>,
    /// By path.
    build_ids: Mutex<BTreeMap<Vec<u8>, Vec<u8>>>,
    kallsyms: OnceBox<Vec<u8>>,
    /// When the recording was last written, unless it comes through a pipe.
    pub modified: Option<SystemTime>,
}

impl Default for Features {
    fn default() -> Self {
        Self::of_file(None)
    }
}

impl Features {
    pub(super) fn of_file(modified: Option<SystemTime>) -> Self {
        let sections = (0..feature::COUNT).map(|_| OnceBox::new()).collect();
        Self { sections, build_ids: Mutex::default(), kallsyms: OnceBox::new(), modified }
    }

    /// A section's bytes, by its feature id.
    pub fn get(&self, id: u32) -> Option<&[u8]> {
        self.sections.get(id as usize)?.get().map(Vec::as_slice)
    }

    /// A section that holds one string.
    pub fn text(&self, id: u32) -> Option<String> {
        Bytes::new(self.get(id)?).string()
    }

    /// The id that is listed for a path.
    pub fn file_id(&self, path: &[u8]) -> Option<FileId> {
        let listed = self.build_ids.lock();
        FileId::new(listed.get(path).or_else(|| listed.get(&checksum_name(path)))?)
    }

    /// The entries of our own section.
    pub fn embedded(&self) -> impl Iterator<Item = Embedded<'_>> {
        embedded::entries(self.get(feature::EMBEDDED).unwrap_or_default())
    }

    /// The text of `/proc/kallsyms`, if the recording has brought it so far.
    pub fn kallsyms(&self) -> Option<&[u8]> {
        self.kallsyms.get().map(Vec::as_slice)
    }

    pub(super) fn set_kallsyms(&self, text: &[u8]) -> Result<()> {
        self.kallsyms.get_or_try_init(|| try_copy(text, "the kernel's symbols").map(Box::new)).map(drop)
    }

    /// Returns whether the section was kept. It is not if its id is out of range, or has a section already.
    pub(super) fn add(&self, id: u32, section: Vec<u8>) -> Result<bool> {
        if id == feature::BUILD_ID {
            self.add_build_ids(&section)?;
        }
        let Some(slot) = self.sections.get(id as usize) else { return Ok(false) };
        Ok(slot.set(Box::new(section)).is_ok())
    }

    /// Takes a run of build-id records, up to the first that is malformed.
    pub(super) fn add_build_ids(&self, records: &[u8]) -> Result<()> {
        let mut from = Bytes::new(records);
        while let Some(BuildId { path, id }) = BuildId::parse(&mut from) {
            let path = try_copy(path, "the recording's build ids")?;
            self.build_ids.lock().insert(path, id.to_vec());
        }
        Ok(())
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::file::format::KERNEL_NAME;
    use perfev_core::abi::{PERFEV_MISC_KERNEL, PERFEV_MISC_USER};

    #[test]
    fn the_kernel_is_told_from_its_modules_under_any_path() {
        let records = [
            BuildId { path: b"/boot/vmlinux-6.1.0", id: &[1] }.to_record(PERFEV_MISC_KERNEL),
            BuildId { path: b"/lib/modules/a.ko.xz", id: &[2] }.to_record(PERFEV_MISC_KERNEL),
            BuildId { path: b"/lib/modules/b.ko", id: &[3] }.to_record(PERFEV_MISC_KERNEL),
            BuildId { path: b"/bin/vmlinux", id: &[4] }.to_record(PERFEV_MISC_USER),
        ];
        let features = Features::default();
        features.add_build_ids(&records.concat()).unwrap();
        assert_eq!(features.file_id(KERNEL_NAME.as_bytes()), FileId::new(&[1]));
        assert_eq!(features.file_id(b"/lib/modules/a.ko.xz"), FileId::new(&[2]));
    }
}
