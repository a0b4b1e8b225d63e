//! What memory samples say: the kernel's `data_src` word, and the packets of Arm's profiling extension.

mod data_src;
pub mod spe;

pub use data_src::DataSource;
