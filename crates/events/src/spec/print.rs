//! The syntax tree as text that parses back to the same tree.

use super::parser::is_word_char;
use super::{Head, Item, Modifiers, Term};
use std::fmt::{self, Display, Formatter};

impl Display for Term<'_> {
    fn fmt(&self, f: &mut Formatter<'_>) -> fmt::Result {
        f.write_str(self.key.text)?;
        match self.value.as_ref().map(|value| value.text) {
            Some(value) if value.chars().all(is_word_char) => write!(f, "={value}"),
            Some(value) if value.contains('\'') => write!(f, "=\"{value}\""),
            Some(value) => write!(f, "='{value}'"),
            None => Ok(()),
        }
    }
}

impl Display for Head<'_> {
    fn fmt(&self, f: &mut Formatter<'_>) -> fmt::Result {
        match *self {
            Head::Name(ref name) => f.write_str(name.text),
            Head::Tracepoint { ref system, ref name } => write!(f, "{}:{}", system.text, name.text),
            Head::Numeric { kind, config } => write!(f, "{kind}:{config:#x}"),
            Head::Breakpoint { address, length, access } => {
                write!(f, "mem:{address:#x}")?;
                length.map_or(Ok(()), |length| write!(f, "/{length}"))?;
                access.map_or(Ok(()), |access| write!(f, ":{access}"))
            }
            Head::Probe { user, on_return, place, offset } => {
                write!(
                    f,
                    "{}{}probe:{place}",
                    if user { "u" } else { "k" },
                    if on_return { "ret" } else { "" }
                )?;
                match (user, place, offset) {
                    (true, ..) => write!(f, ":{offset:#x}"),
                    (false, "", _) => write!(f, "{offset:#x}"),
                    (false, _, 0) => Ok(()),
                    (false, ..) => write!(f, "+{offset:#x}"),
                }
            }
        }
    }
}

impl Display for Item<'_> {
    fn fmt(&self, f: &mut Formatter<'_>) -> fmt::Result {
        write!(f, "{}", self.head)?;
        match (&self.terms, &self.head) {
            (Some(terms), _) => {
                f.write_str("/")?;
                for (index, term) in terms.iter().enumerate() {
                    write!(f, "{}{term}", if index == 0 { "" } else { "," })?;
                }
                write!(f, "/{}", self.modifiers)
            }
            (None, _) if !self.modifiers.is_empty() => write!(f, ":{}", self.modifiers),
            // Without the slashes, this name would read as modifiers.
            (None, Head::Tracepoint { name, .. }) if Modifiers::could_be(name.text) => f.write_str("//"),
            (None, _) => Ok(()),
        }
    }
}
