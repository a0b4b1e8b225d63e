//! The nearest known name to a misspelt one.

use perfev_core::error::quote;

/// Longer words are not typing errors, and would make the search slow.
const MAX_WORD_BYTES: usize = 128;
/// A name is near if it takes one edit for this many bytes, and `MAX_EDITS` at most.
const BYTES_PER_EDIT: usize = 3;
const MAX_EDITS: usize = 4;

/// A hint that names the nearest candidate, or `otherwise` if none is near.
pub fn did_you_mean<S: AsRef<str>>(word: &str, candidates: &[S], otherwise: &str) -> String {
    match nearest(word, candidates) {
        Some(name) => format!("did you mean {}?", quote(name)),
        None => otherwise.to_owned(),
    }
}

/// The first of the candidates that take the fewest edits, if it is near.
fn nearest<'a, S: AsRef<str>>(word: &str, candidates: &'a [S]) -> Option<&'a str> {
    if word.len() > MAX_WORD_BYTES {
        return None;
    }
    let tolerance = (word.len() / BYTES_PER_EDIT).clamp(1, MAX_EDITS);
    let word = normalize(word);
    let mut best = None;
    let mut fewest_edits = tolerance + 1;
    for candidate in candidates.iter().map(AsRef::as_ref) {
        if candidate.is_empty() || candidate.len().abs_diff(word.len()) > tolerance {
            continue;
        }
        let edits = edit_distance(&word, &normalize(candidate));
        if edits < fewest_edits {
            fewest_edits = edits;
            best = Some(candidate);
        }
    }
    best
}

/// Lower case with dashes, so that letter case and the choice of dash or underscore cost no edit.
fn normalize(word: &str) -> Vec<u8> {
    word.bytes().map(|byte| if byte == b'_' { b'-' } else { byte.to_ascii_lowercase() }).collect()
}

/// Counts insertions, deletions, replacements and swaps of neighbours.
fn edit_distance(a: &[u8], b: &[u8]) -> usize {
    let mut two_above: Vec<usize> = Vec::new();
    let mut above: Vec<usize> = (0..=b.len()).collect();
    for i in 0..a.len() {
        let mut row = vec![i + 1];
        for j in 0..b.len() {
            let by_replacing = above[j] + usize::from(a[i] != b[j]);
            let by_deleting = above[j + 1] + 1;
            let by_inserting = row[j] + 1;
            let mut edits = by_replacing.min(by_deleting).min(by_inserting);
            let is_swap = i > 0 && j > 0 && a[i] == b[j - 1] && a[i - 1] == b[j];
            if is_swap {
                edits = edits.min(two_above[j - 1] + 1);
            }
            row.push(edits);
        }
        two_above = above;
        above = row;
    }
    above[b.len()]
}
