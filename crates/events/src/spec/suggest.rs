//! The nearest known name to a misspelt one.

use perfev_core::error::quote;

/// Longer words are not typing errors, and would make the search slow.
const MAX_WORD_BYTES: usize = 128;

/// A hint that names the nearest candidate, or `otherwise` if none is near.
pub fn did_you_mean<S: AsRef<str>>(word: &str, candidates: &[S], otherwise: &str) -> String {
    let tolerance = (word.len() / 3).clamp(1, 4);
    candidates
        .iter()
        .map(AsRef::as_ref)
        .filter(|candidate| word.len() <= MAX_WORD_BYTES && candidate.len().abs_diff(word.len()) <= tolerance)
        .map(|candidate| (distance(&folded(word), &folded(candidate)), candidate))
        .filter(|&(edits, _)| edits <= tolerance)
        .min_by_key(|&(edits, _)| edits)
        .map_or_else(|| otherwise.to_owned(), |(_, nearest)| format!("did you mean {}?", quote(nearest)))
}

/// Letter case and the choice of dash or underscore cost nothing.
fn folded(word: &str) -> Vec<u8> {
    word.bytes().map(|byte| if byte == b'_' { b'-' } else { byte.to_ascii_lowercase() }).collect()
}

/// Insertions, deletions, replacements and swaps of neighbours.
fn distance(a: &[u8], b: &[u8]) -> usize {
    let mut older: Vec<usize> = Vec::new();
    let mut above: Vec<usize> = (0..=b.len()).collect();
    for i in 0..a.len() {
        let mut row = vec![i + 1];
        for j in 0..b.len() {
            let mut edits = (above[j] + usize::from(a[i] != b[j])).min(above[j + 1] + 1).min(row[j] + 1);
            if i > 0 && j > 0 && a[i] == b[j - 1] && a[i - 1] == b[j] {
                edits = edits.min(older[j - 1] + 1);
            }
            row.push(edits);
        }
        older = std::mem::replace(&mut above, row);
    }
    above[b.len()]
}
