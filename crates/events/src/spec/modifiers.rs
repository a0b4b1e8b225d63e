//! The letters after an event or a group.

use super::Word;
use super::parser::syntax;
use perfev_core::error::{Result, quote};
use std::fmt;

/// In the order in which they are printed. `p` may repeat, so it is counted apart.
const LETTERS: &str = "ukhIGHPSDWe";
const MAX_PRECISION: u8 = 3;

#[derive(Clone, Copy, Debug, Default, PartialEq)]
pub struct Modifiers {
    letters: u16,
    pub precision: u8,
}

#[inline(always)]
fn bit(letter: char) -> u16 {
    const BITS: [u16; 128] = {
        let (mut bits, mut index) = ([0; 128], 0);
        while index < LETTERS.len() {
            bits[LETTERS.as_bytes()[index] as usize] = 1 << index;
            index += 1;
        }
        bits
    };
    const { &BITS }.get(letter as usize).copied().unwrap_or(0)
}

impl Modifiers {
    /// Whether a word after a colon can be modifiers at all.
    pub fn could_be(text: &str) -> bool {
        text.chars().all(|letter| letter == 'p' || bit(letter) != 0)
    }

    pub fn parse(word: &Word<'_>, of_group: bool) -> Result<Self> {
        let mut modifiers = Self::default();
        for (index, letter) in word.text.char_indices() {
            let span = word.span.start + index..word.span.start + index + letter.len_utf8();
            let name = || quote(&letter.to_string());
            if letter == 'p' {
                modifiers = modifiers.with(Self { letters: 0, precision: 1 }).map_err(|e| e.at(&span))?;
            } else if bit(letter) == 0 {
                return Err(syntax(&span, format!("{} is not a modifier", name())).with_hint(
                    "the modifiers are u, k, h, I, G, H, p, P, S, D, W and e, in this letter case",
                ));
            } else if modifiers.has(letter) {
                return Err(syntax(&span, format!("the modifier {} is given twice", name())));
            } else if letter == 'W' && !of_group {
                return Err(syntax(&span, "the modifier 'W' is for groups only").with_hint("write {a,b}:W"));
            }
            modifiers.letters |= bit(letter);
        }
        Ok(modifiers)
    }

    #[inline(always)]
    pub fn has(self, letter: char) -> bool {
        self.letters & bit(letter) != 0
    }

    pub fn is_empty(self) -> bool {
        self == Self::default()
    }

    pub fn without(self, letters: &str) -> Self {
        Self { letters: letters.chars().fold(self.letters, |kept, letter| kept & !bit(letter)), ..self }
    }

    /// Adds a group's letters to a member's.
    pub fn with(self, other: Self) -> Result<Self> {
        let precision = self.precision + other.precision;
        if precision > MAX_PRECISION {
            return Err(syntax(&(0..0), "more than three 'p' modifiers apply to one event")
                .with_hint("use 'P' for the highest precision that works"));
        }
        Ok(Self { letters: self.letters | other.letters, precision })
    }
}

impl fmt::Display for Modifiers {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let letters = LETTERS.chars().filter(|&letter| self.has(letter));
        letters
            .chain(std::iter::repeat_n('p', self.precision.into()))
            .try_for_each(|letter| fmt::Write::write_char(f, letter))
    }
}
