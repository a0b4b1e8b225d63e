//! A recursive-descent parser for event strings.
//!
//! ```text
//! list  = group { "," group }
//! group = item | [ word ] "{" item { "," item } "}" [ ":" modifiers ]
//! item  = head [ "/" [ term { "," term } ] "/" [ [ ":" ] modifiers ] | ":" modifiers ]
//! term  = word [ "=" ( word | quoted ) ]
//! ```

use super::{Group, Head, Item, Modifiers, Span, Term, Word};
use perfev_core::abi::{PERFEV_MAX_SPEC_BYTES, PERFEV_REASON_SYNTAX};
use perfev_core::error::{Error, Result, quote};
use std::borrow::Cow;

pub fn parse(text: &str) -> Result<Vec<Group<'_>>> {
    if text.len() > PERFEV_MAX_SPEC_BYTES as usize {
        return Err(Error::limit(format!("the event string is longer than {PERFEV_MAX_SPEC_BYTES} bytes")));
    }
    let mut parser = Parser { text, at: 0 };
    let groups = parser.separated(Parser::group)?;
    parser.expect_end("a comma, or the end")?;
    Ok(groups)
}

/// The content of a sysfs alias file.
pub fn parse_terms(text: &str) -> Result<Vec<Term<'_>>> {
    let mut parser = Parser { text, at: 0 };
    let terms = parser.separated(Parser::term)?;
    parser.expect_end("a comma")?;
    Ok(terms)
}

/// Decimal, where a leading zero means nothing, or hexadecimal after `0x`.
pub fn parse_number(text: &str) -> Option<u64> {
    let hex = text.strip_prefix("0x").or_else(|| text.strip_prefix("0X"));
    let (digits, radix) = hex.map_or((text, 10), |digits| (digits, 16));
    u64::from_str_radix(digits, radix).ok().filter(|_| !digits.starts_with('+'))
}

pub(super) fn syntax(span: &Span, message: impl Into<Cow<'static, str>>) -> Error {
    Error::new(PERFEV_REASON_SYNTAX, libc::EINVAL, message).at(span)
}

#[inline(always)]
pub(super) fn is_word_char(c: char) -> bool {
    c.is_ascii_alphanumeric() || matches!(c, '_' | '-' | '.' | '*' | '?' | '[' | ']' | '!')
}

#[derive(Clone, Copy)]
struct Parser<'a> {
    text: &'a str,
    at: usize,
}

impl<'a> Parser<'a> {
    fn rest(&self) -> &'a str {
        &self.text[self.at..]
    }

    /// For an ASCII character.
    fn eat(&mut self, c: char) -> bool {
        let found = self.text.as_bytes().get(self.at).is_some_and(|&byte| char::from(byte) == c);
        self.at += usize::from(found);
        found
    }

    fn skip_blanks(&mut self) {
        if !self.text.as_bytes().get(self.at).is_none_or(u8::is_ascii_graphic) {
            self.take_while(char::is_whitespace);
        }
    }

    fn take_while(&mut self, wanted: fn(char) -> bool) -> Word<'a> {
        let start = self.at;
        self.at += self.rest().find(|c| !wanted(c)).unwrap_or(self.rest().len());
        Word { text: &self.text[start..self.at], span: start..self.at }
    }

    /// It may be empty.
    fn any_word(&mut self) -> Word<'a> {
        let start = self.at;
        self.at +=
            self.text.as_bytes()[start..].iter().take_while(|&&byte| is_word_char(byte.into())).count();
        Word { text: &self.text[start..self.at], span: start..self.at }
    }

    fn unexpected(&self, wanted: &str) -> Error {
        let mut ahead = *self;
        let word = ahead.any_word().text;
        let width = word.len().max(self.rest().chars().next().map_or(0, char::len_utf8));
        let found = if width == 0 { "the end".to_owned() } else { quote(&self.rest()[..width]) };
        syntax(
            &(self.at..self.at + width),
            format!("expected {wanted} at byte {}, but found {found}", self.at),
        )
    }

    fn expect_end(&self, wanted: &str) -> Result<()> {
        if self.rest().is_empty() { Ok(()) } else { Err(self.unexpected(wanted)) }
    }

    fn word(&mut self, wanted: &str) -> Result<Word<'a>> {
        let word = self.any_word();
        if word.text.is_empty() { Err(self.unexpected(wanted)) } else { Ok(word) }
    }

    fn number(&mut self, wanted: &str) -> Result<u64> {
        let before = *self;
        parse_number(self.any_word().text).ok_or_else(|| {
            before
                .unexpected(wanted)
                .with_hint("numbers are decimal, or hexadecimal after 0x, and fit 64 bits")
        })
    }

    fn separated<T>(&mut self, one: fn(&mut Self) -> Result<T>) -> Result<Vec<T>> {
        let mut all = Vec::new();
        loop {
            self.skip_blanks();
            all.push(one(self)?);
            self.skip_blanks();
            if !self.eat(',') {
                return Ok(all);
            }
        }
    }

    fn group(&mut self) -> Result<Group<'a>> {
        let mut ahead = *self;
        ahead.any_word(); // perf lets a group have a name, which means nothing here
        if !ahead.eat('{') {
            return Ok(Group { members: vec![self.item()?], braced: false, modifiers: Modifiers::default() });
        }
        *self = ahead;
        let members = self.separated(Self::item)?;
        if !self.eat('}') {
            return Err(self.unexpected("a comma or '}'"));
        }
        let modifiers = if self.eat(':') { self.modifiers(true)? } else { Modifiers::default() };
        Ok(Group { members, braced: true, modifiers })
    }

    fn modifiers(&mut self, of_group: bool) -> Result<Modifiers> {
        Modifiers::parse(&self.word("modifiers, such as 'u' or 'k',")?, of_group)
    }

    fn item(&mut self) -> Result<Item<'a>> {
        let start = self.at;
        let head = self.head()?;
        let terms = if self.eat('/') { Some(self.terms()?) } else { None };
        let has_modifiers = self.eat(':') || terms.is_some() && self.rest().starts_with(is_word_char);
        let modifiers = if has_modifiers { self.modifiers(false)? } else { Modifiers::default() };
        Ok(Item { head, terms, modifiers, span: start..self.at })
    }

    fn terms(&mut self) -> Result<Vec<Term<'a>>> {
        self.skip_blanks();
        let terms = if self.rest().starts_with('/') { Vec::new() } else { self.separated(Self::term)? };
        if self.eat('/') { Ok(terms) } else { Err(self.unexpected("a comma or the closing '/'")) }
    }

    fn term(&mut self) -> Result<Term<'a>> {
        let key = self.word("a term")?;
        self.skip_blanks();
        if !self.eat('=') {
            return Ok(Term { key, value: None });
        }
        self.skip_blanks();
        let value = if self.eat('\'') {
            self.quoted(|c| c != '\'')?
        } else if self.eat('"') {
            self.quoted(|c| c != '"')?
        } else {
            self.word("a value")?
        };
        Ok(Term { key, value: Some(value) })
    }

    fn quoted(&mut self, inside: fn(char) -> bool) -> Result<Word<'a>> {
        let word = self.take_while(inside);
        if self.rest().is_empty() || word.text.is_empty() {
            return Err(self.unexpected("some text and a closing quote"));
        }
        self.at += 1;
        Ok(word)
    }

    fn head(&mut self) -> Result<Head<'a>> {
        let first = self.word("an event")?;
        let mut ahead = *self;
        if !ahead.eat(':') {
            return Ok(Head::Name(first));
        }
        let head = match (first.text, parse_number(first.text).map(u32::try_from)) {
            ("mem", _) => ahead.breakpoint()?,
            ("kprobe" | "kretprobe", _) => ahead.kernel_probe(first.text == "kretprobe")?,
            ("uprobe" | "uretprobe", _) => ahead.user_probe(first.text == "uretprobe")?,
            (_, Some(Ok(kind))) => Head::Numeric { kind, config: ahead.number("the event's number")? },
            _ => {
                let name = ahead.word("modifiers or a tracepoint's name")?;
                if Modifiers::could_be(name.text) && !ahead.rest().starts_with([':', '/']) {
                    return Ok(Head::Name(first));
                }
                Head::Tracepoint { system: first, name }
            }
        };
        *self = ahead;
        Ok(head)
    }

    /// `ADDRESS[/LENGTH][:rwx]`.
    fn breakpoint(&mut self) -> Result<Head<'a>> {
        let address = self.number("an address")?;
        let mut length = None;
        if self.rest().strip_prefix('/').is_some_and(|rest| rest.starts_with(|c: char| c.is_ascii_digit())) {
            self.at += 1;
            length = Some(self.number("a length")?);
        }
        let mut ahead = *self;
        let mut access = None;
        if ahead.eat(':') && ahead.rest().starts_with(['r', 'w', 'x']) {
            let word = ahead.any_word();
            if word.text.len() != "rwx".chars().filter(|&letter| word.text.contains(letter)).count() {
                return Err(syntax(&word.span, format!("{} is not a kind of access", quote(word.text)))
                    .with_hint("give r, w or x, each at most once"));
            }
            (*self, access) = (ahead, Some(word.text));
        }
        Ok(Head::Breakpoint { address, length, access })
    }

    /// `SYMBOL[+OFFSET]` or `ADDRESS`.
    fn kernel_probe(&mut self, on_return: bool) -> Result<Head<'a>> {
        let symbol = self.word("a kernel symbol")?.text;
        let (place, offset) = match parse_number(symbol) {
            Some(address) => ("", address),
            None if self.eat('+') => (symbol, self.number("an offset")?),
            None => (symbol, 0),
        };
        Ok(Head::Probe { user: false, on_return, place, offset })
    }

    /// `PATH:OFFSET`. The path ends at the first colon that a number follows.
    fn user_probe(&mut self, on_return: bool) -> Result<Head<'a>> {
        let start = self.at;
        for (colon, _) in self.rest().match_indices(':').filter(|&(colon, _)| colon > 0) {
            let mut ahead = Self { at: start + colon + 1, ..*self };
            if let Some(offset) = parse_number(ahead.any_word().text) {
                *self = ahead;
                return Ok(Head::Probe {
                    user: true,
                    on_return,
                    place: &self.text[start..start + colon],
                    offset,
                });
            }
        }
        Err(syntax(&(start..self.text.len()), "a user probe needs a path and an offset")
            .with_hint("write uprobe:PATH:OFFSET, where OFFSET is the instruction's offset in the file"))
    }
}
