//! Shell-style patterns: `*`, `?`, `[a-c]` and `[!a-c]`.

pub fn is_glob(text: &str) -> bool {
    text.bytes().any(|byte| matches!(byte, b'*' | b'?' | b'['))
}

/// Backtracks to the last star only, so the time is at most the product of the two lengths.
pub fn matches_glob(pattern: &str, text: &str) -> bool {
    let (pattern, text) = (pattern.as_bytes(), text.as_bytes());
    let (mut p, mut t) = (0, 0);
    let mut last_star: Option<(usize, usize)> = None;
    while t < text.len() {
        if pattern.get(p) == Some(&b'*') {
            p += 1;
            last_star = Some((p, t));
        } else if let Some(width) = match_one(&pattern[p..], text[t]) {
            p += width;
            t += 1;
        } else if let Some((after_star, swallowed)) = last_star {
            (p, t) = (after_star, swallowed + 1);
            last_star = Some((p, t));
        } else {
            return false;
        }
    }
    pattern[p..].iter().all(|&byte| byte == b'*')
}

/// How much of the pattern matches this byte, if its start does.
fn match_one(pattern: &[u8], byte: u8) -> Option<usize> {
    match pattern {
        [b'?', ..] => Some(1),
        [b'[', rest @ ..] => {
            let class = &rest[..rest.iter().position(|&b| b == b']')?];
            let members = class.strip_prefix(b"!");
            (in_class(members.unwrap_or(class), byte) != members.is_some()).then_some(class.len() + 2)
        }
        [first, ..] if *first == byte => Some(1),
        _ => None,
    }
}

fn in_class(mut class: &[u8], byte: u8) -> bool {
    loop {
        let (low, high, rest) = match class {
            [low, b'-', high, rest @ ..] => (*low, *high, rest),
            [only, rest @ ..] => (*only, *only, rest),
            [] => return false,
        };
        if (low..=high).contains(&byte) {
            return true;
        }
        class = rest;
    }
}
