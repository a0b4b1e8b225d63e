//! The errors that several parts of reading and writing give.

use super::format::MAX_SECTION_BYTES;
use perfev_core::abi::{PERFEV_REASON_IO, PERFEV_REASON_TRUNCATED};
use perfev_core::error::{Error, OsError};

/// `action` follows "cannot".
pub fn io_error(errno: i32, action: &str) -> Error {
    match errno {
        libc::EMFILE | libc::ENFILE | libc::ENOMEM => Error::system(errno, action),
        _ => Error::new(PERFEV_REASON_IO, errno, format!("cannot {action}: {}", OsError(errno))),
    }
}

pub fn truncated(place: &str) -> Error {
    Error::new(PERFEV_REASON_TRUNCATED, libc::EBADMSG, format!("the recording is cut off {place}"))
        .with_hint("its writer was killed or ran out of room, or the copy is incomplete")
}

pub fn too_large(what: &str, bytes: u64) -> Error {
    Error::limit(format!(
        "the recording claims {bytes} bytes for {what}, and the limit is {MAX_SECTION_BYTES}"
    ))
}

pub fn is_a_directory() -> Error {
    Error::format(
        "the recording is a perf.data directory, as `perf record --threads` writes, which libperfev does not read",
    )
    .with_hint("`perf inject -i DIRECTORY -o - >FILE` makes one file of it")
}
