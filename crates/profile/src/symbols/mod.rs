//! The sources of names beyond an ELF file's own tables, and the table that they are all looked up in.

mod demangle;
pub mod foreign;
pub mod jit;
pub mod kernel;
pub mod lines;
pub mod table;
