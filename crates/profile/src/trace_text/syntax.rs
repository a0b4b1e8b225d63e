//! Parsing the C expressions of a `print fmt`.

use perfev_events::host::TraceField;

const MAX_DEPTH: usize = 100;
/// From the loosest to the tightest. Within a level, the longer spellings come first.
const OPERATORS: [&[&str]; 10] = [
    &["||"],
    &["&&"],
    &["|"],
    &["^"],
    &["&"],
    &["==", "!="],
    &["<=", ">=", "<", ">"],
    &["<<", ">>"],
    &["+", "-"],
    &["*", "/", "%"],
];

/// An argument, or a part of one.
pub enum Expression {
    Number(i64),
    Text(Vec<u8>),
    /// By its index.
    Field(usize),
    Element(usize, Box<Expression>),
    Unary(u8, Box<Expression>),
    /// To an integer of this many bits.
    Cast {
        bits: u32,
        is_signed: bool,
        of: Box<Expression>,
    },
    /// Operators of one level, from left to right.
    Chain(Box<Expression>, Vec<(&'static str, Expression)>),
    Choice(Box<[Expression; 3]>),
    /// A macro or a function. A pair in braces is a call without a name.
    Call(String, Vec<Expression>),
    /// A name that the kernel has not replaced by its value.
    Unknown,
}

/// A format, and its arguments.
pub struct PrintFormat {
    pub format: Vec<u8>,
    pub arguments: Vec<Expression>,
}

/// The text that is left.
struct Parser<'a> {
    rest: &'a str,
    fields: &'a [TraceField],
    depth: usize,
}

/// `None` if the text is not C as we know it.
pub fn parse(text: &str, fields: &[TraceField]) -> Option<PrintFormat> {
    let mut parser = Parser { rest: text, fields, depth: 0 };
    let format = parser.string()?;
    let mut arguments = Vec::new();
    while parser.take(",") {
        arguments.push(parser.expression()?);
    }
    parser.rest.trim().is_empty().then_some(PrintFormat { format, arguments })
}

fn is_word_part(c: char) -> bool {
    c.is_ascii_alphanumeric() || c == '_'
}

impl<'a> Parser<'a> {
    fn take(&mut self, token: &str) -> bool {
        self.rest.trim_start().strip_prefix(token).map(|rest| self.rest = rest).is_some()
    }

    fn expect(&mut self, token: &str) -> Option<()> {
        self.take(token).then_some(())
    }

    fn word(&mut self) -> &'a str {
        let text = self.rest.trim_start();
        let (word, rest) = text.split_at(text.find(|c| !is_word_part(c)).unwrap_or(text.len()));
        self.rest = rest;
        word
    }

    /// One literal, or several in a row.
    fn string(&mut self) -> Option<Vec<u8>> {
        let mut text = String::new();
        self.expect("\"")?;
        loop {
            let mut chars = self.rest.chars();
            let c = chars.next()?;
            let escaped = if c == '\\' { chars.next() } else { None };
            self.rest = chars.as_str();
            match (c, escaped) {
                ('"', _) if self.take("\"") => {}
                ('"', _) => return Some(text.into_bytes()),
                (_, Some('n' | 't')) => text.push(' '),
                (c, escaped) => text.push(escaped.unwrap_or(c)),
            }
        }
    }

    fn deeper<T>(&mut self, parse: impl FnOnce(&mut Self) -> Option<T>) -> Option<T> {
        self.depth += 1;
        let parsed = if self.depth <= MAX_DEPTH { parse(self) } else { None };
        self.depth -= 1;
        parsed
    }

    fn expression(&mut self) -> Option<Expression> {
        self.deeper(|this| {
            let condition = this.binary(0)?;
            if !this.take("?") {
                return Some(condition);
            }
            let chosen = this.expression()?;
            this.expect(":")?;
            Some(Expression::Choice(Box::new([condition, chosen, this.expression()?])))
        })
    }

    /// The next operator with its level, which is not taken.
    fn peek_operator(&self) -> Option<(usize, &'static str)> {
        let all = OPERATORS
            .iter()
            .enumerate()
            .flat_map(|(level, names)| names.iter().map(move |name| (level, *name)));
        all.filter(|(_, name)| self.rest.trim_start().starts_with(name)).max_by_key(|(_, name)| name.len())
    }

    /// Operators of this level and tighter ones.
    fn binary(&mut self, loosest: usize) -> Option<Expression> {
        let mut left = self.unary()?;
        while let Some((level, _)) = self.peek_operator().filter(|(level, _)| *level >= loosest) {
            let mut others = Vec::new();
            while let Some((_, name)) = self.peek_operator().filter(|(next, _)| *next == level) {
                self.take(name);
                others.push((name, self.deeper(|this| this.binary(level + 1))?));
            }
            left = Expression::Chain(Box::new(left), others);
        }
        Some(left)
    }

    fn unary(&mut self) -> Option<Expression> {
        if let Some(sign) = ["-", "+", "~", "!"].into_iter().find(|sign| self.take(sign)) {
            return Some(Expression::Unary(sign.as_bytes()[0], Box::new(self.deeper(Self::unary)?)));
        }
        if self.rest.trim_start().starts_with('"') {
            return self.string().map(Expression::Text);
        }
        if self.take("{") {
            return self.call("", "}");
        }
        if self.take("(") {
            return self.cast().unwrap_or_else(|| self.expression().filter(|_| self.take(")")));
        }
        match self.word() {
            "" => None,
            "REC" => {
                self.expect("->")?;
                let field = self.field()?;
                if !self.take("[") {
                    return Some(Expression::Field(field));
                }
                Some(Expression::Element(field, Box::new(self.expression().filter(|_| self.take("]"))?)))
            }
            "__get_str" | "__get_rel_str" | "__get_dynamic_array" | "__get_rel_dynamic_array" => {
                self.expect("(")?;
                self.field().filter(|_| self.take(")")).map(Expression::Field)
            }
            word if word.starts_with(|c: char| c.is_ascii_digit()) => {
                let digits = word.trim_end_matches(['u', 'U', 'l', 'L']);
                let number = match digits.strip_prefix("0x").or(digits.strip_prefix("0X")) {
                    Some(hex) => u64::from_str_radix(hex, 16),
                    None => u64::from_str_radix(digits, if digits.starts_with('0') { 8 } else { 10 }),
                };
                number.ok().map(|number| Expression::Number(number as i64))
            }
            word if self.take("(") => self.call(word, ")"),
            word => Some(
                self.fields
                    .iter()
                    .position(|field| field.name == word)
                    .map_or(Expression::Unknown, Expression::Field),
            ),
        }
    }

    fn field(&mut self) -> Option<usize> {
        let name = self.word();
        self.fields.iter().position(|field| field.name == name)
    }

    fn call(&mut self, name: &str, end: &str) -> Option<Expression> {
        let mut arguments = Vec::new();
        while !self.take(end) {
            arguments.push(self.expression()?);
            self.take(",");
        }
        Some(Expression::Call(name.to_owned(), arguments))
    }

    /// After an opening bracket. The outer `None` says that this is no cast.
    fn cast(&mut self) -> Option<Option<Expression>> {
        let end = self.rest.find(|c: char| !is_word_part(c) && c != ' ' && c != '*')?;
        let (name, after) = (self.rest[..end].trim(), self.rest[end..].strip_prefix(')')?);
        let is_type = name.starts_with(|c: char| c.is_ascii_lowercase() || c == '_');
        if !is_type || !after.trim_start().starts_with(|c: char| is_word_part(c) || "(-~!\"".contains(c)) {
            return None;
        }
        self.rest = after;
        let has = |words: &[&str]| name.split(' ').any(|word| words.contains(&word.trim_start_matches('_')));
        let bits = match () {
            () if name.contains('*') || has(&["long"]) => 64,
            () if has(&["char", "u8", "s8"]) => 8,
            () if has(&["short", "u16", "s16"]) => 16,
            () if has(&["int", "unsigned", "u32", "s32"]) => 32,
            () => 64,
        };
        let is_signed = !has(&["unsigned", "u8", "u16", "u32"]);
        Some(self.deeper(Self::unary).map(|of| Expression::Cast { bits, is_signed, of: Box::new(of) }))
    }
}
