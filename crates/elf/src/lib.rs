//! Finds the files that processes map, tells one build from another, and reads what names their code.
//!
//! Files are read and never mapped, so no change to one can raise SIGBUS. Throughout, a file that is missing,
//! forbidden or malformed gives `None` or nothing, and only a lack of descriptors or memory is an error.
//!
//! ```
//! use perfev_elf::{Elf, Symbols};
//!
//! let program = Elf::open(&std::env::current_exe().unwrap())?.unwrap();
//! let mut symbols = Symbols::default();
//! symbols.add_tables_of(&program)?;
//! assert!(symbols.list.iter().any(|symbol| symbols.name(symbol) == b"main"));
//! # Ok::<(), perfev_core::error::Error>(())
//! ```
//!
//! This crate is internal to libperfev, and may change in any release.

#![forbid(unsafe_code)]

pub mod archive;
mod cache;
mod compression;
mod debug_files;
#[cfg(feature = "compressed")]
mod decoders;
mod file_id;
mod headers;
mod image;
pub mod jit;
mod mapped;
mod plt;
mod symbols;
pub mod usdt;

pub use cache::{Cache, CacheEntry};
pub use debug_files::Folders;
pub use file_id::FileId;
pub use headers::{Elf, Machine, Section, Segment, build_id_in_notes};
pub use image::Image;
pub use mapped::{FileVersion, Found, Mapping, own_vdso};
pub use symbols::{Binding, Symbol, Symbols};
