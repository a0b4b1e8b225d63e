//! A parser for perf's expression language.
//!
//! ```text
//! choice  = chain [ "if" chain "else" choice ]
//! chain   = operand { operator operand }       from loosest to tightest: | ^ & <> +- */%
//! operand = number | name | "#" literal | "-" operand | "(" choice ")" | function "(" arguments ")"
//! ```

use crate::resolve::names;
use crate::spec::syntax::syntax_error;
use perfev_core::abi::PERFEV_MAX_SPEC_BYTES;
use perfev_core::error::{Error, Result, quote};
use perfev_core::memory;

/// How deep brackets, signs and choices may nest.
pub const MAX_NESTING: usize = 32;
/// The operators, from loosest to tightest.
const LEVELS: [&[(char, Operator)]; 6] = [
    &[('|', Operator::Or)],
    &[('^', Operator::Xor)],
    &[('&', Operator::And)],
    &[('<', Operator::Less), ('>', Operator::Greater)],
    &[('+', Operator::Add), ('-', Operator::Subtract)],
    &[('*', Operator::Multiply), ('/', Operator::Divide), ('%', Operator::Remainder)],
];

/// What takes two values. The first three are logical.
#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Operator {
    Or,
    Xor,
    And,
    Less,
    Greater,
    Add,
    Subtract,
    Multiply,
    Divide,
    Remainder,
    Min,
    Max,
    /// `d_ratio`: a division that gives 0 for a divisor of 0.
    Ratio,
}

/// A syntax tree.
#[derive(Debug)]
pub enum Expression {
    Number(f64),
    /// An event or a metric, without its backslashes.
    Name(String),
    /// A fact about the machine, in lower case and without its `#`.
    Literal(String),
    /// Applied from the left. It is flat, so that a long sum needs no deep recursion.
    Chain(Box<Self>, Vec<(Operator, Self)>),
    /// `a if condition else b`, in that order.
    Choice(Box<[Self; 3]>),
    HasEvent(String),
    /// How many boxes an uncore event is summed over.
    SourceCount(String),
    /// `strcmp_cpuid_str`.
    IsCpu(String),
}

/// Parses a whole expression. An error's span is within `text`.
pub fn parse(text: &str) -> Result<Expression> {
    if text.len() > PERFEV_MAX_SPEC_BYTES as usize {
        return Err(Error::limit(format!("an expression is longer than {PERFEV_MAX_SPEC_BYTES} bytes")));
    }
    let mut parser = Parser { text, at: 0, nesting: 0 };
    let expression = parser.choice()?;
    if parser.rest().is_empty() { Ok(expression) } else { Err(parser.unexpected("an operator, or the end")) }
}

fn is_name_char(c: char) -> bool {
    c.is_ascii_alphanumeric() || "_.:@?".contains(c)
}

/// A position in the text.
struct Parser<'a> {
    text: &'a str,
    at: usize,
    nesting: usize,
}

impl<'a> Parser<'a> {
    /// What follows the blanks.
    fn rest(&mut self) -> &'a str {
        self.at = self.text.len() - self.text[self.at..].trim_start().len();
        &self.text[self.at..]
    }

    fn eat(&mut self, c: char) -> bool {
        let found = self.rest().starts_with(c);
        self.at += usize::from(found);
        found
    }

    fn eat_keyword(&mut self, keyword: &str) -> bool {
        let found = self.rest().strip_prefix(keyword).is_some_and(|rest| !rest.starts_with(is_name_char));
        self.at += if found { keyword.len() } else { 0 };
        found
    }

    fn expect(&mut self, c: char) -> Result<()> {
        if self.eat(c) { Ok(()) } else { Err(self.unexpected(&format!("'{c}'"))) }
    }

    fn unexpected(&mut self, wanted: &str) -> Error {
        let next = self.rest().chars().next().map(String::from).unwrap_or_default();
        let found = if next.is_empty() { "the end".to_owned() } else { quote(&next) };
        syntax_error(&(self.at..self.at + next.len()), format!("expected {wanted}, but found {found}"))
    }

    fn nested(&mut self, inner: fn(&mut Self) -> Result<Expression>) -> Result<Expression> {
        if self.nesting == MAX_NESTING {
            return Err(Error::limit(format!("an expression nests more than {MAX_NESTING} deep")));
        }
        self.nesting += 1;
        let expression = inner(self)?;
        self.nesting -= 1;
        Ok(expression)
    }

    fn choice(&mut self) -> Result<Expression> {
        let first = self.chain(0)?;
        if !self.eat_keyword("if") {
            return Ok(first);
        }
        let condition = self.chain(0)?;
        if !self.eat_keyword("else") {
            return Err(self.unexpected("'else'"));
        }
        Ok(Expression::Choice(Box::new([first, condition, self.nested(Self::choice)?])))
    }

    fn chain(&mut self, level: usize) -> Result<Expression> {
        let Some(operators) = LEVELS.get(level) else { return self.operand() };
        let first = self.chain(level + 1)?;
        let mut others = Vec::new();
        while let Some(&(_, operator)) = operators.iter().find(|(sign, _)| self.eat(*sign)) {
            memory::push(&mut others, (operator, self.chain(level + 1)?), "an expression")?;
        }
        Ok(if others.is_empty() { first } else { Expression::Chain(Box::new(first), others) })
    }

    fn operand(&mut self) -> Result<Expression> {
        if self.eat('-') {
            let negated = self.nested(Self::operand)?;
            return Ok(Expression::Chain(
                Box::new(Expression::Number(0.0)),
                vec![(Operator::Subtract, negated)],
            ));
        }
        if self.eat('(') {
            let inner = self.nested(Self::choice)?;
            return self.expect(')').map(|()| inner);
        }
        if self.eat('#') {
            return Ok(Expression::Literal(self.name()?.to_ascii_lowercase()));
        }
        if let Some(number) = self.number() {
            return Ok(Expression::Number(number));
        }
        let start = self.at;
        let name = self.name()?;
        if self.eat('(') {
            let call = self.call(&name, start)?;
            return self.expect(')').map(|()| call);
        }
        Ok(if name == "NaN" { Expression::Number(f64::NAN) } else { Expression::Name(name) })
    }

    /// What follows a function's opening bracket.
    fn call(&mut self, function: &str, start: usize) -> Result<Expression> {
        let operator = match function.to_ascii_lowercase().as_str() {
            "has_event" => return self.name().map(Expression::HasEvent),
            "source_count" => return self.name().map(Expression::SourceCount),
            "strcmp_cpuid_str" => return self.name().map(Expression::IsCpu),
            "min" => Operator::Min,
            "max" => Operator::Max,
            "d_ratio" => Operator::Ratio,
            _ => {
                let hint =
                    "the functions are min, max, d_ratio, has_event, source_count and strcmp_cpuid_str";
                let message = format!("there is no function named {}", quote(function));
                return Err(syntax_error(&(start..self.at), message).with_hint(hint));
            }
        };
        let first = self.nested(Self::choice)?;
        self.expect(',')?;
        Ok(Expression::Chain(Box::new(first), vec![(operator, self.nested(Self::choice)?)]))
    }

    /// Digits that no letter of a name follows.
    fn number(&mut self) -> Option<f64> {
        let rest = self.rest();
        let end_of_word =
            |from: usize| rest[from..].find(|c| !is_name_char(c)).map_or(rest.len(), |len| from + len);
        let mut len = end_of_word(0);
        if rest[..len].ends_with(['e', 'E']) && rest[len..].starts_with(['-', '+']) {
            len = end_of_word(len + 1);
        }
        let number = rest[..len]
            .parse()
            .ok()
            .filter(|_| rest.starts_with(|c: char| c.is_ascii_digit() || c == '.'))?;
        self.at += len;
        Some(number)
    }

    /// perf wants a backslash before each dash, comma or equals sign. Here none is needed between two `@`, nor in a
    /// generic event's name.
    fn name(&mut self) -> Result<String> {
        let rest = self.rest();
        let mut len = generic_name_len(rest);
        let mut name = rest[..len].to_owned();
        let mut is_between_ats = false;
        let mut chars = rest[len..].chars();
        while let Some(c) = chars.next() {
            if c == '\\' && chars.as_str().starts_with(['-', ',', '=']) {
                name.extend(chars.next());
                len += 2;
            } else if is_name_char(c) || (is_between_ats && "-,=".contains(c)) {
                is_between_ats ^= c == '@';
                name.push(c);
                len += 1;
            } else {
                break;
            }
        }
        if name.is_empty() {
            return Err(self.unexpected("a number, a name or '('"));
        }
        self.at += len;
        Ok(name)
    }
}

/// The length of the longest generic name with a dash that `text` starts with; 0 if there is none.
fn generic_name_len(text: &str) -> usize {
    /// More than any such name has.
    const MAX_BYTES: usize = 64;
    let is_in_name = |byte: &u8| byte.is_ascii_alphanumeric() || b"-_.".contains(byte);
    let word = &text[..text.bytes().take(MAX_BYTES).take_while(is_in_name).count()];
    let ends = word.match_indices('-').map(|(dash, _)| dash).chain([word.len()]).skip(1);
    ends.filter(|&end| names::generic(&word[..end]).is_some()).last().unwrap_or(0)
}
