//! A recursive-descent parser for event strings.
//!
//! ```text
//! list  = group { "," group }
//! group = item | [ word ] "{" item { "," item } "}" [ ":" modifiers ]
//! item  = head [ "/" [ term { "," term } ] "/" [ [ ":" ] modifiers ] | ":" modifiers ]
//! term  = word [ "=" ( word | quoted ) ]
//! ```

use super::modifiers::Modifiers;
use super::pfm;
use super::syntax::{
    Breakpoint, Group, Head, Item, NamedProbe, Probe, Term, Word, is_word_char, syntax_error,
};
use perfev_core::abi::PERFEV_MAX_SPEC_BYTES;
use perfev_core::error::{Error, Result, quote};
use perfev_core::memory;

/// The hint for a number that does not parse.
pub const NUMBER_HINT: &str = "numbers are decimal, or hexadecimal after 0x, and fit 64 bits";

/// Parses a whole event string.
pub fn parse(text: &str) -> Result<Vec<Group<'_>>> {
    parse_list(Parser { text, at: 0, takes_pfm: false })
}

/// As [`parse`], but an item may also be in libpfm4's spelling.
pub fn parse_with_pfm(text: &str) -> Result<Vec<Group<'_>>> {
    parse_list(Parser { text, at: 0, takes_pfm: true })
}

fn parse_list(mut parser: Parser<'_>) -> Result<Vec<Group<'_>>> {
    if parser.text.len() > PERFEV_MAX_SPEC_BYTES as usize {
        return Err(Error::limit(format!("the event string is longer than {PERFEV_MAX_SPEC_BYTES} bytes")));
    }
    let groups = parser.separated(Parser::group)?;
    parser.expect_end("a comma, or the end")?;
    Ok(groups)
}

/// Parses terms without slashes, such as the content of a sysfs alias file.
pub fn parse_terms(text: &str) -> Result<Vec<Term<'_>>> {
    let mut parser = Parser { text, at: 0, takes_pfm: false };
    let terms = parser.separated(Parser::term)?;
    parser.expect_end("a comma")?;
    Ok(terms)
}

/// Parses a decimal number, or a hexadecimal one after `0x`. A leading zero does not mean octal.
pub fn parse_number(text: &str) -> Option<u64> {
    match text.strip_prefix("0x").or_else(|| text.strip_prefix("0X")) {
        Some(digits) => parse_hex(digits),
        None => parse_digits(text, 10),
    }
}

/// Parses hexadecimal digits that have no `0x`.
pub fn parse_hex(digits: &str) -> Option<u64> {
    parse_digits(digits, 16)
}

/// As `from_str_radix`, but it takes no sign.
fn parse_digits(digits: &str, radix: u32) -> Option<u64> {
    if digits.starts_with('+') { None } else { u64::from_str_radix(digits, radix).ok() }
}

/// A position in the text. Looking ahead is parsing on a copy.
///
/// A `wanted` argument is what the error says was expected.
#[derive(Clone, Copy)]
struct Parser<'a> {
    text: &'a str,
    at: usize,
    takes_pfm: bool,
}

impl<'a> Parser<'a> {
    fn rest(&self) -> &'a str {
        &self.text[self.at..]
    }

    /// Steps over an ASCII character, if it comes next.
    fn eat(&mut self, c: char) -> bool {
        let found = self.text.as_bytes().get(self.at).is_some_and(|&byte| char::from(byte) == c);
        self.at += usize::from(found);
        found
    }

    /// Steps over the colon before modifiers, and the blanks around it.
    fn eat_colon(&mut self) -> bool {
        let mut ahead = *self;
        ahead.skip_blanks();
        let found = ahead.eat(':');
        if found {
            ahead.skip_blanks();
            *self = ahead;
        }
        found
    }

    fn skip_blanks(&mut self) {
        // Most strings have no blanks, and then need no decoding of UTF-8.
        if self.text.as_bytes().get(self.at).is_some_and(|byte| !byte.is_ascii_graphic()) {
            self.take_while(char::is_whitespace);
        }
    }

    fn take_while(&mut self, wanted: fn(char) -> bool) -> Word<'a> {
        let start = self.at;
        self.at += self.rest().find(|c| !wanted(c)).unwrap_or(self.rest().len());
        Word { text: &self.text[start..self.at], span: start..self.at }
    }

    /// The next word, which may be empty.
    fn any_word(&mut self) -> Word<'a> {
        let start = self.at;
        self.at +=
            self.text.as_bytes()[start..].iter().take_while(|&&byte| is_word_char(byte.into())).count();
        Word { text: &self.text[start..self.at], span: start..self.at }
    }

    /// An error that points at the next word or character.
    fn unexpected(&self, wanted: &str) -> Error {
        let mut ahead = *self;
        let word = ahead.any_word().text;
        let width = word.len().max(self.rest().chars().next().map_or(0, char::len_utf8));
        let found = if width == 0 { "the end".to_owned() } else { quote(&self.rest()[..width]) };
        syntax_error(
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
        parse_number(self.any_word().text).ok_or_else(|| before.unexpected(wanted).with_hint(NUMBER_HINT))
    }

    /// One or more of something, with commas between them.
    fn separated<T>(&mut self, one: fn(&mut Self) -> Result<T>) -> Result<Vec<T>> {
        let mut all = Vec::new();
        loop {
            self.skip_blanks();
            memory::push(&mut all, one(self)?, "the parsed event string")?;
            self.skip_blanks();
            if !self.eat(',') {
                return Ok(all);
            }
        }
    }

    fn group(&mut self) -> Result<Group<'a>> {
        let mut ahead = *self;
        // perf lets a group have a name, which means nothing here.
        ahead.any_word();
        if !ahead.eat('{') {
            return Ok(Group { members: vec![self.item()?], braced: false, modifiers: Modifiers::default() });
        }
        *self = ahead;
        let members = self.separated(Self::item)?;
        if !self.eat('}') {
            return Err(self.unexpected("a comma or '}'"));
        }
        let modifiers = if self.eat_colon() { self.modifiers(true)? } else { Modifiers::default() };
        Ok(Group { members, braced: true, modifiers })
    }

    fn modifiers(&mut self, of_group: bool) -> Result<Modifiers> {
        Modifiers::parse(&self.word("modifiers, such as 'u' or 'k',")?, of_group)
    }

    fn item(&mut self) -> Result<Item<'a>> {
        let start = self.at;
        if self.takes_pfm
            && let Some(item) = pfm::item_at(self.text, start)?
        {
            self.at = item.span.end;
            return Ok(item);
        }
        let head = self.head()?;
        let terms = if self.eat('/') { Some(self.terms()?) } else { None };
        let has_modifiers = self.eat_colon() || (terms.is_some() && self.rest().starts_with(is_word_char));
        let modifiers = if has_modifiers { self.modifiers(false)? } else { Modifiers::default() };
        Ok(Item { head, terms, modifiers, span: start..self.at })
    }

    /// What follows the opening slash, up to and including the closing one.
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

    /// What follows the opening quote. It steps over the closing one.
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
        let pmu_type = parse_number(first.text).and_then(|number| u32::try_from(number).ok());
        let is_breakpoint =
            first.text.eq_ignore_ascii_case("mem") && ahead.rest().starts_with(|c: char| c.is_ascii_digit());
        let head = match first.text {
            "mem" => Head::Breakpoint(ahead.breakpoint()?),
            _ if is_breakpoint => {
                return Err(syntax_error(&first.span, "a breakpoint starts with 'mem:'")
                    .with_hint("write it in lower case"));
            }
            "kprobe" | "kretprobe" => Head::Probe(ahead.kprobe(first.text == "kretprobe")?),
            "uprobe" | "uretprobe" => ahead.uprobe(first.text == "uretprobe")?,
            // A subsystem of tracepoints may have this name too.
            "usdt" if ahead.rest().split(',').next().is_some_and(|item| item.matches(':').count() >= 2) => {
                Head::NamedProbe(ahead.usdt()?)
            }
            _ => match pmu_type {
                Some(kind) => Head::Numeric { kind, config: ahead.number("the event's number")? },
                None => {
                    let name = ahead.word("modifiers or a tracepoint's name")?;
                    // `a:u` is an event with a modifier, but `a:u:k` and `a:u//` are tracepoints.
                    if Modifiers::could_be(name.text) && !ahead.rest().starts_with([':', '/']) {
                        return Ok(Head::Name(first));
                    }
                    Head::Tracepoint { system: first, name }
                }
            },
        };
        *self = ahead;
        Ok(head)
    }

    /// `ADDRESS[/LENGTH][:rwx]`.
    fn breakpoint(&mut self) -> Result<Breakpoint<'a>> {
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
            let distinct_letters = "rwx".chars().filter(|&letter| word.text.contains(letter)).count();
            if word.text.len() != distinct_letters {
                return Err(syntax_error(
                    &word.span,
                    format!("{} is not a kind of access", quote(word.text)),
                )
                .with_hint("give r, w or x, each at most once"));
            }
            *self = ahead;
            access = Some(word.text);
        }
        Ok(Breakpoint { address, length, access })
    }

    /// `SYMBOL[+OFFSET]` or `ADDRESS`.
    fn kprobe(&mut self, is_retprobe: bool) -> Result<Probe<'a>> {
        let symbol = self.word("a kernel symbol")?.text;
        if let Some(address) = parse_number(symbol) {
            return Ok(Probe { is_uprobe: false, is_retprobe, target: "", offset: address });
        }
        let offset = if self.eat('+') { self.number("an offset")? } else { 0 };
        Ok(Probe { is_uprobe: false, is_retprobe, target: symbol, offset })
    }

    /// `PATH:OFFSET` or `PATH:FUNCTION[+OFFSET]`. A path may hold colons and commas only before a number.
    fn uprobe(&mut self, is_retprobe: bool) -> Result<Head<'a>> {
        let mut by_name = *self;
        let named = by_name.function(is_retprobe);
        let mut by_offset = *self;
        match (by_offset.path_and_offset(is_retprobe), named) {
            // In "uprobe:/a:f,uprobe:/b:0x10", the number is another event's.
            // But a file may have such a name.
            (Some(probe), named) if named.is_none() || !probe.target.contains(',') || std::path::Path::new(probe.target).exists() => {
                *self = by_offset;
                Ok(Head::Probe(probe))
            }
            (_, Some(probe)) => {
                *self = by_name;
                Ok(Head::NamedProbe(probe))
            }
            _ => Err(syntax_error(&(self.at..self.text.len()), "a user probe needs a path and a place")
                .with_hint("write uprobe:PATH:FUNCTION, or uprobe:PATH:OFFSET with an instruction's offset in the file")),
        }
    }

    /// The path ends at the first colon that a number follows.
    fn path_and_offset(&mut self, is_retprobe: bool) -> Option<Probe<'a>> {
        let start = self.at;
        self.rest().match_indices(':').filter(|&(colon, _)| colon != 0).find_map(|(colon, _)| {
            self.at = start + colon + 1;
            let offset = parse_number(self.any_word().text)?;
            Some(Probe { is_uprobe: true, is_retprobe, target: &self.text[start..start + colon], offset })
        })
    }

    /// The name may be a C++ or Rust one with `::`, or a Go one with brackets.
    fn function(&mut self, is_retprobe: bool) -> Option<NamedProbe<'a>> {
        let path = self.take_while(|c| c != ':' && c != ',');
        if path.text.is_empty() || !self.eat(':') {
            return None;
        }
        let start = self.at;
        loop {
            self.take_while(|c| is_word_char(c) || "$@()".contains(c));
            if !self.rest().starts_with("::") {
                break;
            }
            self.at += "::".len();
        }
        let name = Word { text: &self.text[start..self.at], span: start..self.at };
        let offset = if self.eat('+') { parse_number(self.any_word().text)? } else { 0 };
        let is_name = name.text.starts_with(|c: char| !c.is_ascii_digit());
        is_name.then_some(NamedProbe { is_retprobe, path, provider: None, name, offset })
    }

    /// `PATH:PROVIDER:NAME`.
    fn usdt(&mut self) -> Result<NamedProbe<'a>> {
        let path = self.take_while(|c| c != ':');
        self.eat(':');
        let provider = Some(self.word("the probe's provider")?.text);
        if !self.eat(':') {
            return Err(self.unexpected("a colon and the probe's name"));
        }
        Ok(NamedProbe { is_retprobe: false, path, provider, name: self.word("the probe's name")?, offset: 0 })
    }
}
