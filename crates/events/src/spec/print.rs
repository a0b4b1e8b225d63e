//! Printing an event's name from pieces of syntax trees.

use super::modifiers::Modifiers;
use super::syntax::{Head, Term};
use perfev_core::error::{Error, Result};
use std::fmt::{self, Display, Formatter, Write};

/// Displays as an event string. It borrows its pieces, which may come from different items.
pub struct Spelling<'a> {
    pub head: &'a Head<'a>,
    pub terms: Option<&'a [Term<'a>]>,
    pub modifiers: Modifiers,
}

impl Display for Spelling<'_> {
    fn fmt(&self, f: &mut Formatter<'_>) -> fmt::Result {
        self.head.fmt(f)?;
        if let Some(terms) = self.terms {
            return write!(f, "/{}/{}", TermList(terms), self.modifiers);
        }
        match self.head {
            _ if !self.modifiers.is_empty() => write!(f, ":{}", self.modifiers),
            // Without the slashes, this name would read as modifiers.
            Head::Tracepoint { name, .. } if Modifiers::could_be(name.text) => f.write_str("//"),
            _ => Ok(()),
        }
    }
}

/// Displays terms with commas between them.
pub struct TermList<'a>(pub &'a [Term<'a>]);

impl Display for TermList<'_> {
    fn fmt(&self, f: &mut Formatter<'_>) -> fmt::Result {
        let Self(terms) = self;
        for (index, term) in terms.iter().enumerate() {
            if index > 0 {
                f.write_str(",")?;
            }
            term.fmt(f)?;
        }
        Ok(())
    }
}

/// A string whose writes fail when it cannot grow.
struct FallibleString {
    text: String,
}

impl Write for FallibleString {
    fn write_str(&mut self, more: &str) -> fmt::Result {
        self.text.try_reserve(more.len()).map_err(|_| fmt::Error)?;
        self.text.push_str(more);
        Ok(())
    }
}

/// As `to_string`, but it fails when memory runs out. A name can be as long as the event string.
pub fn try_to_string(name: impl Display) -> Result<String> {
    let mut output = FallibleString { text: String::new() };
    write!(output, "{name}").map_err(|_| Error::no_memory("an event's name"))?;
    Ok(output.text)
}
