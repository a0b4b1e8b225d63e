//! A recording's feature sections. A pipe's arrive while it is read, so they are shared and only ever added.

use super::bytes::{Bytes, Put, until_nul};
use super::{KERNEL_NAME, PERFEV_MISC_KERNEL, PERFEV_MISC_MODE_MASK, PERFEV_MISC_USER, feature, tool};
use crate::record::{header, misc, size};
use once_cell::race::OnceBox;
use perfev_core::lock::Mutex;
use std::collections::BTreeMap;

const MISC_BUILD_ID_SIZE: u32 = 1 << 15;
const BUILD_ID_ROOM: usize = 20;

pub struct Features {
    sections: Vec<OnceBox<Vec<u8>>>,
    /// By path.
    build_ids: Mutex<BTreeMap<Vec<u8>, Vec<u8>>>,
}

impl Default for Features {
    fn default() -> Self {
        Self { sections: (0..feature::COUNT).map(|_| OnceBox::new()).collect(), build_ids: Mutex::default() }
    }
}

impl Features {
    pub fn get(&self, id: u32) -> Option<&[u8]> {
        self.sections.get(id as usize)?.get().map(Vec::as_slice)
    }

    pub fn text(&self, id: u32) -> Option<String> {
        Bytes(self.get(id)?).string()
    }

    pub(super) fn set(&self, id: u32, section: Vec<u8>) {
        if id == feature::BUILD_ID {
            self.add_build_ids(&section);
        }
        self.sections.get(id as usize).map(|slot| slot.set(Box::new(section)));
    }

    /// Without the size flag, a shorter id is padded with zeros to 20 bytes.
    pub fn build_id(&self, path: &[u8]) -> Option<Vec<u8>> {
        self.build_ids.lock().get(path).cloned()
    }

    /// Takes a run of build-id records.
    pub(super) fn add_build_ids(&self, records: &[u8]) -> Option<()> {
        let mut from = Bytes(records);
        loop {
            let head = from.u64()?;
            let mut record = Bytes(from.take(size(head).checked_sub(8)? as u64)?);
            let (_pid, id) = (record.u32()?, record.take(BUILD_ID_ROOM as u64 + 4)?);
            let len = if misc(head) & MISC_BUILD_ID_SIZE == 0 {
                BUILD_ID_ROOM
            } else {
                usize::from(id[BUILD_ID_ROOM]).min(BUILD_ID_ROOM)
            };
            let path = until_nul(record.0);
            // perf lists the kernel under the path of its vmlinux, if it has found one.
            let is_image = is_kernel_mode(misc(head))
                && path.starts_with(b"/")
                && !path.rsplit(|&byte| byte == b'.').take(2).any(|suffix| suffix == b"ko");
            let path = if is_image { KERNEL_NAME.as_bytes() } else { path };
            self.build_ids.lock().insert(path.to_vec(), id[..len].to_vec());
        }
    }
}

fn is_kernel_mode(misc: u32) -> bool {
    misc & PERFEV_MISC_MODE_MASK == PERFEV_MISC_KERNEL
}

/// `misc` is that of the mapping.
pub fn put_build_id(out: &mut Vec<u8>, misc: u32, path: &[u8], id: &[u8]) {
    let id = &id[..id.len().min(BUILD_ID_ROOM)];
    let mode = if is_kernel_mode(misc) { PERFEV_MISC_KERNEL } else { PERFEV_MISC_USER };
    let mut body = Vec::new();
    body.u32(u32::MAX)
        .bytes(id)
        .bytes(&[0; BUILD_ID_ROOM][id.len()..])
        .u32(id.len() as u32)
        .padded(path)
        .u32(0);
    out.u64(header(tool::BUILD_ID, mode | MISC_BUILD_ID_SIZE, 8 + body.len())).bytes(&body);
}

#[test]
fn the_kernel_is_told_from_its_modules_under_any_path() {
    let (features, mut records) = (Features::default(), Vec::new());
    put_build_id(&mut records, PERFEV_MISC_KERNEL, b"/boot/vmlinux-6.1.0", &[1]);
    put_build_id(&mut records, PERFEV_MISC_KERNEL, b"/lib/modules/a.ko.xz", &[2]);
    put_build_id(&mut records, PERFEV_MISC_KERNEL, b"/lib/modules/b.ko", &[3]);
    put_build_id(&mut records, PERFEV_MISC_USER, b"/bin/vmlinux", &[4]);
    features.add_build_ids(&records);
    assert_eq!(features.build_id(KERNEL_NAME.as_bytes()), Some(vec![1]));
    assert_eq!(features.build_id(b"/lib/modules/a.ko.xz"), Some(vec![2]));
}
