//! Shell-style patterns: `*`, `?`, `[a-c]` and `[!a-c]`.

/// Whether the pattern is `*WORD*`, which also looks in the descriptions of a table's entries.
pub fn searches_descriptions(pattern: &str) -> bool {
    pattern.strip_prefix('*').and_then(|rest| rest.strip_suffix('*')).is_some_and(|word| !is_glob(word))
}

/// Whether the text has a wildcard.
pub fn is_glob(text: &str) -> bool {
    text.bytes().any(|byte| matches!(byte, b'*' | b'?' | b'['))
}

/// Where matching resumes after a `*`.
struct AfterStar {
    pattern_at: usize,
    text_at: usize,
}

/// Whether the pattern matches the whole text.
///
/// It backtracks to the last star only, so the time is at most the product of the two lengths.
pub fn matches_glob(pattern: &str, text: &str) -> bool {
    let pattern = pattern.as_bytes();
    let text = text.as_bytes();
    let mut pattern_at = 0;
    let mut text_at = 0;
    let mut last_star = None;
    while text_at < text.len() {
        if pattern.get(pattern_at) == Some(&b'*') {
            pattern_at += 1;
            last_star = Some(AfterStar { pattern_at, text_at });
        } else if let Some(width) = match_one(&pattern[pattern_at..], text[text_at]) {
            pattern_at += width;
            text_at += 1;
        } else if let Some(star) = &mut last_star {
            // Let the star match one more byte.
            star.text_at += 1;
            pattern_at = star.pattern_at;
            text_at = star.text_at;
        } else {
            return false;
        }
    }
    pattern[pattern_at..].iter().all(|&byte| byte == b'*')
}

/// The length of the pattern's first element, if that element matches the byte.
fn match_one(pattern: &[u8], byte: u8) -> Option<usize> {
    match pattern {
        [b'?', ..] => Some(1),
        [b'[', ..] => {
            let end = pattern.iter().position(|&b| b == b']')?;
            let is_match = match &pattern[1..end] {
                [b'!', class @ ..] => !in_class(class, byte),
                class => in_class(class, byte),
            };
            is_match.then_some(end + 1)
        }
        [first, ..] if *first == byte => Some(1),
        _ => None,
    }
}

/// Whether the byte is among the bytes and ranges of a class such as `a-cx`.
fn in_class(mut class: &[u8], byte: u8) -> bool {
    loop {
        class = match class {
            [] => return false,
            [low, b'-', high, ..] if (*low..=*high).contains(&byte) => return true,
            [_, b'-', _, rest @ ..] => rest,
            [only, ..] if *only == byte => return true,
            [_, rest @ ..] => rest,
        };
    }
}
