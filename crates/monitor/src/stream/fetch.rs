//! Reading one record from a ring, even if it wraps around the ring's end.

use perfev_core::error::Result;
use perfev_data::record;
use perfev_sys::Ring;

/// The record at `position`, copied to `scratch` if it wraps. Fails if its header is malformed.
#[inline(never)]
pub fn fetch<'a>(ring: &'a Ring, position: u32, scratch: &'a mut Vec<u64>) -> Result<&'a [u64]> {
    let run = ring.run(position);
    if let Some(words) = record::whole(run) {
        return Ok(words);
    }
    let header = run.first().copied().unwrap_or(0);
    scratch.clear();
    ring.copy(position, record::size(header) / 8, scratch);
    record::whole(scratch).ok_or_else(|| record::malformed(header).within("a ring is corrupt"))
}
