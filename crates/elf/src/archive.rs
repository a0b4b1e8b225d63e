//! The libraries inside an APK or a HAP, which are zip files whose entries are mapped where they lie.

use crate::image::Image;
use perfev_core::error::Result;
use perfev_core::memory;
use rawzip::{CompressionMethod, RECOMMENDED_BUFFER_SIZE, ZipArchive};

/// Between an archive's path and an entry's, as in `base.apk!/lib/arm64-v8a/libgame.so`.
pub const SEPARATOR: &[u8] = b"!/";

/// An entry that is stored without compression.
pub struct Entry {
    /// Its path in the archive.
    pub name: Vec<u8>,
    /// Where its bytes start in the archive.
    pub offset: u64,
    /// How many there are.
    pub len: u64,
}

/// The archive's path and the entry's, if the path names an entry.
pub fn split(path: &[u8]) -> Option<(&[u8], &[u8])> {
    let at = path.windows(SEPARATOR.len()).position(|pair| pair == SEPARATOR)?;
    Some((&path[..at], &path[at + SEPARATOR.len()..]))
}

/// The entries that could be mapped as code. Empty if the image is no zip file.
pub fn libraries(image: &Image) -> Result<Vec<Entry>> {
    const PAGE_BYTES: u64 = 4096;
    let mut found = Vec::new();
    let mut buffer = vec![0; RECOMMENDED_BUFFER_SIZE];
    let Ok(archive) = ZipArchive::from_seekable(image.cursor(), &mut buffer) else { return Ok(found) };
    let mut headers = archive.entries(&mut buffer);
    while let Ok(Some(header)) = headers.next_entry() {
        if header.compression_method() == CompressionMethod::STORE
            && let Ok(entry) = archive.get_entry(header.wayfinder())
            && let (offset, end) = entry.compressed_data_range()
            && offset.is_multiple_of(PAGE_BYTES)
        {
            let name = header.file_path().as_ref().to_vec();
            let entry = Entry { name, offset, len: end.saturating_sub(offset) };
            memory::push(&mut found, entry, "an archive's entries")?;
        }
    }
    Ok(found)
}
