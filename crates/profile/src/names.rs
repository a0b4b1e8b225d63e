//! Strings that are stored once, and then known by number.

use perfev_core::error::{Error, Result};
use perfev_core::memory;
use rustc_hash::FxHashMap;
use std::borrow::Borrow;
use std::ffi::CStr;
use std::hash::{Hash, Hasher};
use std::sync::Arc;

const WHAT: &str = "the report's names";

/// A string in [`Names`]. The default is the empty string.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub struct Name(u32);

impl Name {
    pub fn is_empty(self) -> bool {
        self.0 == 0
    }
}

/// A C string that is looked up by its bytes.
#[derive(PartialEq, Eq)]
struct Key(Arc<CStr>);

impl Borrow<[u8]> for Key {
    fn borrow(&self) -> &[u8] {
        self.0.to_bytes()
    }
}

impl Hash for Key {
    fn hash<H: Hasher>(&self, state: &mut H) {
        self.0.to_bytes().hash(state);
    }
}

/// The names of threads, files and symbols. Totals compare and hash their numbers, not their text.
#[derive(Default)]
pub struct Names {
    /// The name with the number `n` is at `n - 1`.
    texts: Vec<Arc<CStr>>,
    numbers: FxHashMap<Key, Name>,
}

impl Names {
    /// The text ends at its first NUL, or at the limit of a name.
    pub fn intern(&mut self, text: &[u8]) -> Result<Name> {
        const MAX_NAME_BYTES: usize = 16 << 10;
        let text = perfev_data::file::until_nul(&text[..text.len().min(MAX_NAME_BYTES)]);
        if text.is_empty() {
            return Ok(Name::default());
        }
        if let Some(&name) = self.numbers.get(text) {
            return Ok(name);
        }
        self.numbers.try_reserve(1).map_err(|_| Error::no_memory(WHAT))?;
        let stored: Arc<CStr> = std::ffi::CString::new(text).unwrap_or_default().into();
        memory::push(&mut self.texts, Arc::clone(&stored), WHAT)?;
        let name = Name(self.texts.len() as u32);
        self.numbers.insert(Key(stored), name);
        Ok(name)
    }

    /// Its address never changes.
    pub fn get(&self, name: Name) -> &CStr {
        name.0.checked_sub(1).map_or(c"", |index| &self.texts[index as usize])
    }

    pub fn bytes(&self, name: Name) -> &[u8] {
        self.get(name).to_bytes()
    }
}

/// What follows the last slash.
pub fn base_name(path: &[u8]) -> &[u8] {
    path.rsplit(|&byte| byte == b'/').next().unwrap_or(path)
}
