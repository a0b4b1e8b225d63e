//! perf.data, in both of its forms.
//!
//! A file is a header, the attrs and their ids, the records, and then a table of feature sections. A pipe
//! has a header of 16 bytes, and sends attrs and features as records of their own.

// Shared by reading and writing.
mod build_ids;
mod bytes;
mod errors;
mod features;
mod format;
mod header;
mod source;
mod tracing;

// Reading.
mod contents;
mod delivery;
mod event_list;
mod input;
mod reader;
mod records;
mod sorter;
mod time_index;
mod zstd;

// Writing.
mod file_sections;
mod machine_features;
mod mapped_files;
mod output;
mod pipe;
mod sections;
mod writer;

pub use features::Features;
pub use format::KERNEL_NAME;
pub use reader::Reader;
pub use source::Source;
pub use writer::Writer;
