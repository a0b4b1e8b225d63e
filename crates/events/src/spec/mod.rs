//! Event strings: text to a syntax tree with byte offsets, and back. Nothing here looks at a machine.

pub(crate) mod glob;
pub(crate) mod modifiers;
pub(crate) mod parser;
pub(crate) mod pfm;
pub(crate) mod print;
pub(crate) mod suggest;
pub(crate) mod syntax;
#[cfg(test)]
mod tests;

pub use parser::parse_number;
pub use suggest::did_you_mean;
pub use syntax::Span;
