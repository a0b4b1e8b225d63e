//! Sums of samples: by sort keys, and by stack.

pub mod call_tree;
pub mod filter;
pub mod keys;
pub mod ranking;
pub mod rows;
pub mod subtree;
