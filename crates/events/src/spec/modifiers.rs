//! The letters after an event or a group, as in `cycles:upp`.

use super::syntax::{NO_SPAN, Word, syntax_error};
use perfev_core::error::{Result, quote};
use std::fmt::{self, Write};

/// In the order in which they are printed. `p` may repeat, so it is counted apart.
const LETTERS: &str = "ukhIGHPSDWe";
/// The largest `precise_ip`.
const MAX_PRECISION: u8 = 3;

/// A set of perf's modifiers.
#[derive(Clone, Copy, Debug, Default, PartialEq)]
pub struct Modifiers {
    /// A bit for each of [`LETTERS`].
    letters: u16,
    /// How many `p` there are.
    pub precision: u8,
}

/// The letter's bit, or 0 if it is not in [`LETTERS`].
#[inline]
fn bit(letter: char) -> u16 {
    LETTERS.bytes().position(|known| char::from(known) == letter).map_or(0, |index| 1 << index)
}

impl Modifiers {
    /// Whether a word after a colon can be modifiers at all.
    pub fn could_be(text: &str) -> bool {
        text.chars().all(|letter| letter == 'p' || bit(letter) != 0)
    }

    /// Parses an event's modifiers, or with `of_group` a group's.
    pub fn parse(word: &Word<'_>, of_group: bool) -> Result<Self> {
        let mut modifiers = Self::default();
        for (index, letter) in word.text.char_indices() {
            let start = word.span.start + index;
            let span = start..start + letter.len_utf8();
            let name = || quote(&letter.to_string());
            if letter == 'p' {
                modifiers = modifiers.with(Self { letters: 0, precision: 1 }).map_err(|e| e.at(&span))?;
            } else if bit(letter) == 0 {
                return Err(syntax_error(&span, format!("{} is not a modifier", name())).with_hint(
                    "the modifiers are u, k, h, I, G, H, p, P, S, D, W and e, in this letter case",
                ));
            } else if modifiers.has(letter) {
                return Err(syntax_error(&span, format!("the modifier {} is given twice", name())));
            } else if letter == 'W' && !of_group {
                return Err(
                    syntax_error(&span, "the modifier 'W' is for groups only").with_hint("write {a,b}:W")
                );
            }
            modifiers.letters |= bit(letter);
        }
        Ok(modifiers)
    }

    /// Whether the letter was given. For `p`, see `precision`.
    #[inline]
    pub fn has(self, letter: char) -> bool {
        self.letters & bit(letter) != 0
    }

    /// Whether there are none.
    pub fn is_empty(self) -> bool {
        self == Self::default()
    }

    /// Takes one letter away.
    #[inline]
    pub fn without(self, letter: char) -> Self {
        Self { letters: self.letters & !bit(letter), ..self }
    }

    /// Adds other modifiers, such as a group's to a member's. The precisions add up.
    pub fn with(self, other: Self) -> Result<Self> {
        let precision = self.precision + other.precision;
        if precision > MAX_PRECISION {
            return Err(syntax_error(&NO_SPAN, "more than three 'p' modifiers apply to one event")
                .with_hint("use 'P' for the highest precision that works"));
        }
        Ok(Self { letters: self.letters | other.letters, precision })
    }
}

impl fmt::Display for Modifiers {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        for letter in LETTERS.chars().filter(|&letter| self.has(letter)) {
            f.write_char(letter)?;
        }
        for _ in 0..self.precision {
            f.write_char('p')?;
        }
        Ok(())
    }
}
