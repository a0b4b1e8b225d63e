//! Event strings: text to a syntax tree with byte offsets, and back. Nothing here looks at a machine.

mod glob;
mod modifiers;
mod parser;
mod print;
mod suggest;
#[cfg(test)]
mod tests;

pub use glob::{is_glob, matches_glob};
pub use modifiers::Modifiers;
pub use parser::{parse, parse_number, parse_terms};
pub use suggest::did_you_mean;

pub type Span = std::ops::Range<usize>;

/// A group in braces, or one event on its own.
#[derive(Clone, Debug, PartialEq)]
pub struct Group<'a> {
    pub members: Vec<Item<'a>>,
    pub braced: bool,
    pub modifiers: Modifiers,
}

/// One event as it was written.
#[derive(Clone, Debug, PartialEq)]
pub struct Item<'a> {
    pub head: Head<'a>,
    /// `None` without slashes, which differs from `name//`.
    pub terms: Option<Vec<Term<'a>>>,
    pub modifiers: Modifiers,
    pub span: Span,
}

#[derive(Clone, Debug, PartialEq)]
pub enum Head<'a> {
    /// A generic name, an alias or a PMU: only a machine can tell which.
    Name(Word<'a>),
    Tracepoint {
        system: Word<'a>,
        name: Word<'a>,
    },
    /// `TYPE:CONFIG`.
    Numeric {
        kind: u32,
        config: u64,
    },
    Breakpoint {
        address: u64,
        length: Option<u64>,
        access: Option<&'a str>,
    },
    /// `place` is a symbol or a path; a kernel probe by address has none.
    Probe {
        user: bool,
        on_return: bool,
        place: &'a str,
        offset: u64,
    },
}

#[derive(Clone, Debug, PartialEq)]
pub struct Word<'a> {
    pub text: &'a str,
    pub span: Span,
}

/// `key` or `key=value`, between slashes or in a sysfs alias.
#[derive(Clone, Debug, PartialEq)]
pub struct Term<'a> {
    pub key: Word<'a>,
    pub value: Option<Word<'a>>,
}

impl Term<'_> {
    pub fn span(&self) -> Span {
        self.key.span.start..self.value.as_ref().unwrap_or(&self.key).span.end
    }
}
