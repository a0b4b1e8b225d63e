//! What a report lacks, and why.

use perfev_core::error::one_line;
use std::ffi::{CStr, CString};

const MAX_WARNINGS: usize = 100;

/// Lines of text, each given once.
#[derive(Default)]
pub struct Warnings {
    lines: Vec<CString>,
}

impl Warnings {
    pub fn add(&mut self, text: &str) {
        let text = if self.lines.len() < MAX_WARNINGS { text } else { "there are more such files" };
        let mut bytes = Vec::new();
        one_line(text, &mut bytes);
        let line = CString::from_vec_with_nul(bytes).unwrap_or_default();
        if !self.lines.contains(&line) {
            self.lines.push(line);
        }
    }

    /// Its address never changes.
    pub fn get(&self, index: usize) -> Option<&CStr> {
        self.lines.get(index).map(CString::as_c_str)
    }
}
