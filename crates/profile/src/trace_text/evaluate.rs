//! The value of a `print fmt`'s argument for one payload. Each function gives `None` for what it cannot tell.

use super::syntax::Expression;
use perfev_core::abi::{
    PERFEV_FIELD_DYNAMIC, PERFEV_FIELD_RELATIVE, PERFEV_FIELD_SIGNED, PERFEV_FIELD_UNSIGNED,
};
use perfev_events::host::TraceField;
use std::borrow::Cow;

/// What is made of an array is cut to this many of its bytes.
const MAX_ARRAY_BYTES: usize = 1024;

/// An integer, or a string or another array.
pub enum Value<'a> {
    Number(i64),
    Bytes(Cow<'a, [u8]>),
}

/// A sample's raw data, with the fields that it has.
pub struct Payload<'a> {
    pub fields: &'a [TraceField],
    pub raw: &'a [u8],
}

/// The lowest bits of a number, as a signed or an unsigned one.
pub fn narrowed(number: i64, bits: u32, is_signed: bool) -> i64 {
    let unused = 64 - bits.clamp(1, 64);
    if is_signed { number << unused >> unused } else { ((number as u64) << unused >> unused) as i64 }
}

fn little_endian(bytes: &[u8]) -> i64 {
    bytes.iter().take(8).rev().fold(0, |number, &byte| number << 8 | i64::from(byte))
}

fn operate(left: i64, operator: &str, right: i64) -> Option<i64> {
    Some(match operator {
        "||" => (left != 0 || right != 0).into(),
        "&&" => (left != 0 && right != 0).into(),
        "|" => left | right,
        "^" => left ^ right,
        "&" => left & right,
        "==" => (left == right).into(),
        "!=" => (left != right).into(),
        "<=" => (left <= right).into(),
        ">=" => (left >= right).into(),
        "<" => (left < right).into(),
        ">" => (left > right).into(),
        "<<" => left.checked_shl(right.try_into().ok()?)?,
        ">>" => (left as u64).checked_shr(right.try_into().ok()?)? as i64,
        "+" => left.wrapping_add(right),
        "-" => left.wrapping_sub(right),
        "*" => left.wrapping_mul(right),
        "/" => left.checked_div(right)?,
        _ => left.checked_rem(right)?,
    })
}

impl<'a> Payload<'a> {
    fn bytes_of(&self, field: &TraceField) -> Option<&'a [u8]> {
        let (start, len) = (field.offset as usize, field.bytes as usize);
        // An array without a length is the rest of the payload.
        let own =
            self.raw.get(start..).and_then(|rest| if len == 0 { Some(rest) } else { rest.get(..len) })?;
        if field.flags & PERFEV_FIELD_DYNAMIC == 0 {
            return Some(own);
        }
        let place = little_endian(own) as u32;
        let base = if field.flags & PERFEV_FIELD_RELATIVE == 0 { 0 } else { start + len };
        self.raw.get(base + (place & 0xffff) as usize..)?.get(..(place >> 16) as usize)
    }

    pub fn field(&self, index: usize) -> Option<Value<'a>> {
        let field = &self.fields[index];
        let bytes = self.bytes_of(field)?;
        Some(match field.kind {
            PERFEV_FIELD_SIGNED | PERFEV_FIELD_UNSIGNED => Value::Number(narrowed(
                little_endian(bytes),
                8 * field.bytes,
                field.kind == PERFEV_FIELD_SIGNED,
            )),
            _ => Value::Bytes(bytes.into()),
        })
    }

    pub fn number(&self, expression: &'a Expression) -> Option<i64> {
        if let Value::Number(number) = self.value(expression)? { Some(number) } else { None }
    }

    fn bytes(&self, expression: &'a Expression) -> Option<Cow<'a, [u8]>> {
        if let Value::Bytes(bytes) = self.value(expression)? { Some(bytes) } else { None }
    }

    pub fn value(&self, expression: &'a Expression) -> Option<Value<'a>> {
        Some(Value::Number(match expression {
            Expression::Number(number) => *number,
            Expression::Text(text) => return Some(Value::Bytes(text.into())),
            Expression::Field(index) => return self.field(*index),
            Expression::Element(index, at) => {
                let field = &self.fields[*index];
                let count: u32 = field.declaration.rsplit_once('[')?.1.strip_suffix(']')?.parse().ok()?;
                let size = field.bytes.checked_div(count).filter(|&size| size != 0)?;
                little_endian(
                    self.bytes_of(field)?
                        .chunks_exact(size as usize)
                        .nth(self.number(at)?.try_into().ok()?)?,
                )
            }
            Expression::Unary(sign, of) => match (sign, self.number(of)?) {
                (b'-', number) => number.wrapping_neg(),
                (b'~', number) => !number,
                (b'!', number) => (number == 0).into(),
                (_, number) => number,
            },
            Expression::Cast { bits, is_signed, of } => match self.value(of)? {
                Value::Number(number) => narrowed(number, *bits, *is_signed),
                bytes => return Some(bytes),
            },
            Expression::Chain(first, others) => {
                others.iter().try_fold(self.number(first)?, |left, (name, right)| {
                    operate(left, name, self.number(right)?)
                })?
            }
            Expression::Choice(parts) => {
                return self.value(&parts[if self.number(&parts[0])? != 0 { 1 } else { 2 }]);
            }
            Expression::Call(name, arguments) => return self.call(name, arguments),
            Expression::Unknown => return None,
        }))
    }

    /// The `{ value, "name" }` pairs whose values are known.
    fn pairs(&self, pairs: &'a [Expression]) -> impl Iterator<Item = (i64, Cow<'a, [u8]>)> {
        pairs.iter().filter_map(|pair| match pair {
            Expression::Call(_, parts) => Some((self.number(parts.first()?)?, self.bytes(parts.get(1)?)?)),
            _ => None,
        })
    }

    fn call(&self, name: &str, arguments: &'a [Expression]) -> Option<Value<'a>> {
        let text = match (name.trim_end_matches("_u64"), arguments) {
            ("__print_symbolic", [value, pairs @ ..]) => {
                let value = self.number(value)?;
                let found = self.pairs(pairs).find(|(listed, _)| *listed == value);
                return Some(Value::Bytes(
                    found.map_or_else(|| format!("{value:#x}").into_bytes().into(), |(_, name)| name),
                ));
            }
            ("__print_flags", [value, separator, pairs @ ..]) => {
                let mut left = self.number(value)?;
                let mut names = Vec::new();
                for (mask, name) in self.pairs(pairs) {
                    if mask != 0 && left & mask == mask {
                        left &= !mask;
                        names.push(name);
                    }
                }
                names.extend((left != 0).then(|| format!("{left:#x}").into_bytes().into()));
                names.join(self.bytes(separator)?.get(..).filter(|separator| separator.len() <= 16)?)
            }
            ("__print_hex" | "__print_hex_str", [array, len]) => {
                let (bytes, len) = (self.bytes(array)?, usize::try_from(self.number(len)?).ok()?);
                let digits: Vec<String> =
                    bytes.iter().take(len.min(MAX_ARRAY_BYTES)).map(|byte| format!("{byte:02x}")).collect();
                digits.join(if name == "__print_hex" { " " } else { "" }).into_bytes()
            }
            ("__get_dynamic_array_len" | "__get_rel_dynamic_array_len", [array]) => {
                return Some(Value::Number(self.bytes(array)?.len() as i64));
            }
            ("__builtin_expect", [value, _]) => return self.value(value),
            _ => return None,
        };
        Some(Value::Bytes(text.into()))
    }
}
