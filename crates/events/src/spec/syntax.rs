//! The syntax tree of an event string. A node displays as text that parses back to the same node.

use super::modifiers::Modifiers;
use super::print::Spelling;
use perfev_core::abi::PERFEV_REASON_SYNTAX;
use perfev_core::error::Error;
use std::borrow::Cow;
use std::fmt::{self, Display, Formatter};

/// A range of bytes in an event string.
pub type Span = std::ops::Range<usize>;

/// The span of something that is not in the user's string.
pub const NO_SPAN: Span = 0..0;

/// A group in braces, or one event on its own.
#[derive(Debug)]
pub struct Group<'a> {
    pub members: Vec<Item<'a>>,
    pub braced: bool,
    pub modifiers: Modifiers,
}

/// One event as it was written.
#[derive(Debug)]
pub struct Item<'a> {
    pub head: Head<'a>,
    /// `None` without slashes, which differs from `name//`.
    pub terms: Option<Vec<Term<'a>>>,
    pub modifiers: Modifiers,
    pub span: Span,
}

/// What comes before an event's terms and modifiers.
#[derive(Debug)]
pub enum Head<'a> {
    /// A generic name, an alias or a PMU: only a machine can tell which.
    Name(Word<'a>),
    /// `SYSTEM:NAME`.
    Tracepoint { system: Word<'a>, name: Word<'a> },
    /// `TYPE:CONFIG`.
    Numeric { kind: u32, config: u64 },
    /// `mem:`.
    Breakpoint(Breakpoint<'a>),
    /// `kprobe:`, `kretprobe:`, `uprobe:` or `uretprobe:`.
    Probe(Probe<'a>),
    /// A uprobe by a function's name, or `usdt:`.
    NamedProbe(NamedProbe<'a>),
}

/// `mem:ADDRESS[/LENGTH][:ACCESS]`.
#[derive(Debug)]
pub struct Breakpoint<'a> {
    pub address: u64,
    pub length: Option<u64>,
    /// Some of the letters `rwx`.
    pub access: Option<&'a str>,
}

/// A kprobe or a uprobe.
#[derive(Debug)]
pub struct Probe<'a> {
    pub is_uprobe: bool,
    pub is_retprobe: bool,
    /// A kprobe's symbol or a uprobe's path. It is empty for a kprobe by address.
    pub target: &'a str,
    /// From the target; without one, the address.
    pub offset: u64,
}

/// A uprobe whose place only its file can tell.
#[derive(Debug)]
pub struct NamedProbe<'a> {
    pub is_retprobe: bool,
    pub path: Word<'a>,
    /// Only a USDT probe has one.
    pub provider: Option<&'a str>,
    /// The function, or the USDT probe.
    pub name: Word<'a>,
    /// From the function's start.
    pub offset: u64,
}

/// A piece of the event string, and where it is.
#[derive(Clone, Debug)]
pub struct Word<'a> {
    pub text: &'a str,
    pub span: Span,
}

/// `key` or `key=value`, between slashes or in a sysfs alias.
#[derive(Clone, Debug)]
pub struct Term<'a> {
    pub key: Word<'a>,
    pub value: Option<Word<'a>>,
}

/// Whether the character may be in a word that has no quotes.
#[inline]
pub fn is_word_char(c: char) -> bool {
    c.is_ascii_alphanumeric() || matches!(c, '_' | '-' | '.' | '*' | '?' | '[' | ']' | '!')
}

/// A `PERFEV_REASON_SYNTAX` error that points at `span`.
pub fn syntax_error(span: &Span, message: impl Into<Cow<'static, str>>) -> Error {
    Error::new(PERFEV_REASON_SYNTAX, libc::EINVAL, message).at(span)
}

impl Term<'_> {
    /// Covers the key and the value.
    pub fn span(&self) -> Span {
        let last = self.value.as_ref().unwrap_or(&self.key);
        self.key.span.start..last.span.end
    }
}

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

impl Display for Breakpoint<'_> {
    fn fmt(&self, f: &mut Formatter<'_>) -> fmt::Result {
        write!(f, "mem:{:#x}", self.address)?;
        if let Some(length) = self.length {
            write!(f, "/{length}")?;
        }
        if let Some(access) = self.access {
            write!(f, ":{access}")?;
        }
        Ok(())
    }
}

impl Display for Probe<'_> {
    fn fmt(&self, f: &mut Formatter<'_>) -> fmt::Result {
        let Self { is_uprobe, is_retprobe, target, offset } = *self;
        let ret = if is_retprobe { "ret" } else { "" };
        if is_uprobe {
            write!(f, "u{ret}probe:{target}:{offset:#x}")
        } else if target.is_empty() {
            write!(f, "k{ret}probe:{offset:#x}")
        } else if offset == 0 {
            write!(f, "k{ret}probe:{target}")
        } else {
            write!(f, "k{ret}probe:{target}+{offset:#x}")
        }
    }
}

impl Display for NamedProbe<'_> {
    fn fmt(&self, f: &mut Formatter<'_>) -> fmt::Result {
        let (path, name) = (self.path.text, self.name.text);
        match self.provider {
            Some(provider) => write!(f, "usdt:{path}:{provider}:{name}")?,
            None => write!(f, "u{}probe:{path}:{name}", if self.is_retprobe { "ret" } else { "" })?,
        }
        if self.offset == 0 { Ok(()) } else { write!(f, "+{:#x}", self.offset) }
    }
}

impl Display for Head<'_> {
    fn fmt(&self, f: &mut Formatter<'_>) -> fmt::Result {
        match self {
            Head::Name(name) => f.write_str(name.text),
            Head::Tracepoint { system, name } => write!(f, "{}:{}", system.text, name.text),
            Head::Numeric { kind, config } => write!(f, "{kind}:{config:#x}"),
            Head::Breakpoint(breakpoint) => breakpoint.fmt(f),
            Head::Probe(probe) => probe.fmt(f),
            Head::NamedProbe(probe) => probe.fmt(f),
        }
    }
}

impl Display for Item<'_> {
    fn fmt(&self, f: &mut Formatter<'_>) -> fmt::Result {
        Spelling { head: &self.head, terms: self.terms.as_deref(), modifiers: self.modifiers }.fmt(f)
    }
}
