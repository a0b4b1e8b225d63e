//! Writing the pipe format's description of a recording: its attrs and features, as records.

use super::bytes::{Put, built};
use super::format::{MAGIC, PIPE_HEADER_BYTES, RECORD_HEADER_BYTES, feature, tool};
use super::sections::{FeatureSections, PartIndex, StoredAttr};
use crate::record::words::{MAX_RECORD_BYTES, header};
use std::collections::{BTreeMap, BTreeSet};
use zerocopy::IntoBytes;

/// What a FEATURE record holds beside its header and the feature's id.
pub const MAX_FEATURE_BYTES: usize = MAX_RECORD_BYTES - RECORD_HEADER_BYTES - size_of::<u64>();

/// The ids of one attr that have been sent.
struct SentIds {
    /// It starts every ATTR record of this attr. `None` if the first such record had no ids.
    first: Option<u64>,
    all: BTreeSet<u64>,
}

/// The attrs and ids that a pipe has been sent.
#[derive(Default)]
pub struct SentAttrs {
    by_part: BTreeMap<PartIndex, SentIds>,
}

impl SentAttrs {
    /// All that a pipe starts with.
    pub fn start(&mut self, stored: &[StoredAttr], features: &FeatureSections) -> Vec<u8> {
        let mut out = built(|out| out.bytes(MAGIC).u64(PIPE_HEADER_BYTES as u64));
        self.put_unsent(&mut out, stored);
        for (&id, section) in features {
            if id == feature::TRACING_DATA {
                put_tracing_data(&mut out, section);
            } else {
                put_feature(&mut out, id, section);
            }
        }
        out
    }

    /// Appends records for the attrs and ids that have not been sent yet. Ids that do not fit one record, and those
    /// of a CPU that came back, go in further ATTR records that start with the attr's first id.
    pub fn put_unsent(&mut self, out: &mut Vec<u8>, stored: &[StoredAttr]) {
        for StoredAttr { index, name, attr, ids } in stored {
            let is_new = !self.by_part.contains_key(index);
            let sent = self.by_part.entry(*index).or_insert_with(|| {
                let first = ids.first().copied();
                SentIds { first, all: BTreeSet::from_iter(first) }
            });
            let unsent: Vec<u64> = ids.iter().copied().filter(|&id| sent.all.insert(id)).collect();
            let mut put_attr = |ids: &[u64]| {
                put_record(
                    out,
                    tool::ATTR,
                    &[attr, sent.first.as_slice().as_bytes(), ids.as_bytes()].concat(),
                );
            };
            if is_new && unsent.is_empty() {
                put_attr(&[]);
            }
            let ids_per_record = (MAX_RECORD_BYTES - RECORD_HEADER_BYTES - attr.len()) / size_of::<u64>();
            for ids in unsent.chunks(ids_per_record - 1) {
                put_attr(ids);
            }
            if is_new && let Some(id) = sent.first {
                let update = built(|body| body.u64(tool::UPDATE_NAME).u64(id).padded(name.as_bytes()));
                put_record(out, tool::EVENT_UPDATE, &update);
            }
        }
    }
}

/// Appends nothing if the body is too long for a record.
fn put_record(out: &mut Vec<u8>, kind: u32, body: &[u8]) {
    let len = RECORD_HEADER_BYTES + body.len();
    if len <= MAX_RECORD_BYTES {
        out.u64(header(kind, 0, len)).bytes(body);
    }
}

/// Appends a FEATURE record. It is not padded, as perf tells from its length whether later fields are there.
pub fn put_feature(out: &mut Vec<u8>, id: u32, section: &[u8]) {
    put_record(out, tool::FEATURE, &built(|body| body.u64(id.into()).bytes(section)));
}

/// The section follows a record that gives its length, so it may be longer than a record.
fn put_tracing_data(out: &mut Vec<u8>, section: &[u8]) {
    let len = section.len().next_multiple_of(8);
    put_record(out, tool::TRACING_DATA, &(len as u64).to_le_bytes());
    out.bytes(section).bytes(&[0; 8][..len - section.len()]);
}
