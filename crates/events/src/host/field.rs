//! A file in a PMU's `format` folder.

use super::cpus::CpuSet;

/// The attr's config words, by [`Field::word`].
const CONFIG_WORDS: [&str; 5] = ["config", "config1", "config2", "config3", "config4"];

/// The bits of one config word that a term fills.
#[derive(Clone, Debug, PartialEq)]
pub struct Field {
    /// 0 for `config`, 1 for `config1`, and so on.
    pub word: u8,
    /// Its bits in that word, which need not be adjacent. It is never 0.
    pub mask: u64,
    /// The text of the file.
    pub text: String,
}

impl Field {
    /// Parses text such as `config1:0-7,32-35`.
    pub(super) fn parse(text: &str) -> Option<Self> {
        let (word, ranges) = text.split_once(':')?;
        let word = CONFIG_WORDS.iter().position(|&name| name == word)?;
        // A list of bits has the syntax of a list of CPUs.
        let bits = CpuSet::parse(ranges)?;
        if bits.is_empty() {
            return None;
        }
        let mut mask = 0;
        for &bit in bits.as_slice() {
            mask |= 1u64.checked_shl(bit as u32)?;
        }
        Some(Self { word: word as u8, mask, text: text.to_owned() })
    }

    /// How many bits it has.
    pub(crate) fn width(&self) -> u32 {
        self.mask.count_ones()
    }

    /// Spreads a value over the field's bits, from the lowest up; `None` if it is too wide.
    pub(crate) fn spread(&self, mut value: u64) -> Option<u64> {
        let mut spread = 0;
        let mut free_bits = self.mask;
        while value != 0 && free_bits != 0 {
            let lowest = free_bits.trailing_zeros();
            spread |= (value & 1) << lowest;
            free_bits &= !(1 << lowest);
            value >>= 1;
        }
        (value == 0).then_some(spread)
    }
}
