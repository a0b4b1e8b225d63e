//! A recording's feature sections. A pipe's arrive while it is read, so they are shared and only ever added.

use super::bytes::{Bytes, Put, until_nul};
use super::*;
use crate::lock::Mutex;
use crate::record::{header, misc, size};
use once_cell::race::OnceBox;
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
            self.build_ids.lock().insert(until_nul(record.0).to_vec(), id[..len].to_vec());
        }
    }
}

pub fn put_build_id(out: &mut Vec<u8>, path: &[u8], id: &[u8]) {
    let id = &id[..id.len().min(BUILD_ID_ROOM)];
    let mode = if path == KERNEL_NAME.as_bytes() { PERFEV_MISC_KERNEL } else { PERFEV_MISC_USER };
    let mut body = Vec::new();
    body.u32(u32::MAX)
        .bytes(id)
        .bytes(&[0; BUILD_ID_ROOM][id.len()..])
        .u32(id.len() as u32)
        .padded(path)
        .u32(0);
    out.u64(header(tool::BUILD_ID, mode | MISC_BUILD_ID_SIZE, 8 + body.len())).bytes(&body);
}
