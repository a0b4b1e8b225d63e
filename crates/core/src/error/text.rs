//! Foreign text and errno values, made fit for a one-line message.

use super::Errno;
use std::fmt;

/// The longest piece of foreign text that a message repeats.
const MAX_QUOTED_CHARS: usize = 200;

/// Displays as the C library's description of an errno value.
pub struct OsError(pub Errno);

impl fmt::Display for OsError {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let text = std::io::Error::from_raw_os_error(self.0).to_string();
        f.write_str(text.split(" (os error").next().unwrap_or_default())
    }
}

/// Puts text in quotes, shortened if it is long.
pub fn quote(text: &str) -> String {
    match text.char_indices().nth(MAX_QUOTED_CHARS) {
        Some((end, _)) => format!("'{}...'", &text[..end]),
        None => format!("'{text}'"),
    }
}

/// The characters of `text`, with each control character as an escape such as `\n`.
fn escaped(text: &str) -> impl Iterator<Item = char> {
    text.chars().flat_map(|c| {
        let escape = c.is_control().then(|| c.escape_default());
        escape.into_iter().flatten().chain((!c.is_control()).then_some(c))
    })
}

/// Writes `text` so that a terminal shows it as text.
pub(super) fn write_escaped(out: &mut impl fmt::Write, text: &str) -> fmt::Result {
    escaped(text).try_for_each(|c| out.write_char(c))
}

/// Replaces `out` with a C string of `text` that a terminal shows as text.
pub fn one_line(text: &str, out: &mut Vec<u8>) {
    const USUAL_BYTES: usize = 128;
    out.clear();
    out.reserve(USUAL_BYTES);
    for c in escaped(text) {
        out.extend_from_slice(c.encode_utf8(&mut [0; 4]).as_bytes());
    }
    out.push(0);
}
