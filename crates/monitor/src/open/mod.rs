//! From a plan to open descriptors: what is checked first, what is tried after a refusal, and how one is explained.
//!
//! Start at `opener`. A new errno's diagnosis goes in `diagnose`, or in `permission` if a right is missing.

pub mod adopt;
mod arm_numbers;
mod coverage;
pub mod diagnose;
mod fallback;
pub mod group;
pub mod opener;
mod permission;
pub mod prepare;
pub mod probes;
mod refused_attr;
pub mod side_band;
pub mod trials;
mod vet;
