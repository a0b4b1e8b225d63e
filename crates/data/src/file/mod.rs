//! perf.data, in both of its forms.
//!
//! A file is a header, the attrs and their ids, the records, and then a table of feature sections. A pipe
//! has a header of 16 bytes, and sends attrs and features as records of their own.

// Shared by reading and writing.
mod build_ids;
mod bytes;
mod embedded;
mod errors;
mod features;
mod format;
mod header;
mod held;
mod source;
mod tracing;

// Reading.
mod contents;
mod delivery;
mod event_list;
mod input;
mod reader;
mod records;
mod simpleperf;
mod sorter;
mod time_index;
mod zstd;

// Writing.
mod compress;
mod file_sections;
mod keeper;
mod machine_features;
mod mapped_files;
mod one_file;
mod output;
mod pipe;
mod sections;
mod side_band;
mod writer;

pub use bytes::{Bytes, until_nul};
pub use embedded::{Embedded, read_jit_code};
pub use features::Features;
pub use format::KERNEL_NAME;
pub use reader::Reader;
pub use sorter::Sorter;
pub use source::Source;
pub use writer::{Writer, split_records};
