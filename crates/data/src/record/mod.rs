//! Decoding the kernel's records, and encoding the few that the library synthesizes.
//!
//! A record is a slice of 64-bit words that starts with its header.

mod body;
mod cursor;
pub(crate) mod decoder;
pub(crate) mod id_index;
mod id_table;
mod layout;
mod read_format;
mod sample;
pub mod synthesize;
mod view;
pub(crate) mod words;

pub use cursor::Cursor;
pub use decoder::Decoder;
pub use id_index::{Evsel, IdIndex};
pub use layout::Layout;
pub use read_format::ReadFormat;
pub use view::{Body, Comm, Ksymbol, Lost, Mmap, Record, Sample, Switch, Task};
pub use words::{
    AUXTRACE_WORDS, FINISHED_ROUND, FIRST_TOOL_TYPE, MAX_RECORD_BYTES, bytes_of_first, first, halves, header,
    kind, leading_samples, malformed, misc, pair, size, whole,
};
