//! What memory samples say: the kernel's `data_src` word, and the packets of Arm's profiling extension.

mod data_src;
pub mod spe;
mod spe_source;

pub use data_src::DataSource;
pub use spe_source::is_known_core;
