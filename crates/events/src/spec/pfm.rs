//! libpfm4's spelling of an event: `[PMU::]NAME[:UMASK...][:ATTRIBUTE[=VALUE]...]`.

use super::modifiers::Modifiers;
use super::parser::parse_number;
use super::syntax::{Head, Item, NO_SPAN, Term, Word, is_word_char, syntax_error};
use perfev_core::error::{Error, Result, quote};

const KERNEL_PREFIX: &str = "PERF_COUNT_";
/// The attributes that are terms to perf.
const TERMS: [(&str, &str); 7] = [
    ("period", "period"),
    ("freq", "freq"),
    ("c", "cmask"),
    ("i", "inv"),
    ("e", "edge"),
    ("t", "any"),
    ("ldlat", "ldlat"),
];
/// libpfm4's names for the events that every x86 CPU has, each with the generic event that is the same.
const X86_NAMES: [(&str, &str); 11] = [
    ("UNHALTED_CORE_CYCLES", "cycles"),
    ("UNHALTED_REFERENCE_CYCLES", "ref-cycles"),
    ("INSTRUCTION_RETIRED", "instructions"),
    ("INSTRUCTIONS_RETIRED", "instructions"),
    ("RETIRED_INSTRUCTIONS", "instructions"),
    ("LLC_REFERENCES", "cache-references"),
    ("LLC_MISSES", "cache-misses"),
    ("BRANCH_INSTRUCTIONS_RETIRED", "branches"),
    ("RETIRED_BRANCH_INSTRUCTIONS", "branches"),
    ("MISPREDICTED_BRANCH_RETIRED", "branch-misses"),
    ("RETIRED_BRANCH_INSTRUCTIONS_MISPREDICTED", "branch-misses"),
];
/// The attributes that are on or off, each with perf's modifier.
const SWITCHES: [(&str, char); 7] =
    [("u", 'u'), ("k", 'k'), ("h", 'h'), ("mg", 'G'), ("mh", 'H'), ("pinned", 'D'), ("excl", 'e')];

fn starts_with_any_case(text: &str, prefix: &str) -> bool {
    text.get(..prefix.len()).is_some_and(|start| start.eq_ignore_ascii_case(prefix))
}

fn word_at(text: &str, start: usize) -> Word<'_> {
    let end = text[start..].find(|c| !is_word_char(c)).map_or(text.len(), |len| start + len);
    Word { text: &text[start..end], span: start..end }
}

/// The word after `separator`, if that comes at `at`.
fn word_after(text: &str, at: usize, separator: char) -> Option<Word<'_>> {
    text[at..].starts_with(separator).then(|| word_at(text, at + 1))
}

/// The item that starts at `start`; `None` if it is in perf's spelling. It is named as it was typed.
pub fn item_at(text: &str, start: usize) -> Result<Option<Item<'_>>> {
    // libpfm4 names its PMUs after CPU models. Here the CPU's own table decides.
    let first = word_at(text, start);
    let has_pmu = text[first.span.end..].starts_with("::");
    let mut name = if has_pmu { word_at(text, first.span.end + "::".len()) } else { first };
    // The subsystems of tracepoints are in lower case.
    let is_upper_case = name.text.contains(char::is_uppercase) && !name.text.contains(char::is_lowercase);
    let mut has_umask = false;
    while let Some(umask) = word_after(text, name.span.end, ':')
        && is_umask(&umask, text)
    {
        has_umask = true;
        name.span.end = umask.span.end;
        name.text = &text[name.span.clone()];
    }
    let mut end = name.span.end;
    let mut attributes = Vec::new();
    while let Some(key) = word_after(text, end, ':') {
        let term = Term { value: word_after(text, key.span.end, '='), key };
        end = term.span().end;
        attributes.push(term);
    }
    let has_values = attributes.iter().any(|term| term.value.is_some());
    let is_vendors = is_upper_case && has_umask && !starts_with_any_case(name.text, "mem:");
    if !(has_pmu || has_values || is_vendors || starts_with_any_case(name.text, KERNEL_PREFIX)) {
        return Ok(None);
    }
    if name.text.is_empty() {
        return Err(syntax_error(&(start..end), "an event's name is missing"));
    }
    let (mut terms, switches): (Vec<_>, Vec<_>) =
        attributes.into_iter().partition(|term| term_for(term).is_some());
    for term in &mut terms {
        term.key.text = term_for(term).unwrap_or_default();
    }
    // A PMU may lack a field that is switched off.
    terms.retain(|term| {
        !matches!(term.key.text, "any" | "inv" | "edge")
            || term.value.as_ref().is_none_or(|value| value.text != "0")
    });
    let typed = Word { text: &text[start..end], span: start..end };
    terms.push(Term { key: Word { text: "name", span: NO_SPAN }, value: Some(typed) });
    let modifiers = modifiers_of(&switches)?;
    Ok(Some(Item { head: Head::Name(name), terms: Some(terms), modifiers, span: start..end }))
}

/// Whether a word after a colon still belongs to the name.
fn is_umask(word: &Word<'_>, text: &str) -> bool {
    let mut attributes = SWITCHES.iter().map(|(name, _)| name).chain(TERMS.iter().map(|(name, _)| name));
    let is_attribute = attributes.any(|name| name.eq_ignore_ascii_case(word.text)) || word.text == "precise";
    !is_attribute && !Modifiers::could_be(word.text) && !text[word.span.end..].starts_with('=')
}

/// perf's term for an attribute.
fn term_for(attribute: &Term<'_>) -> Option<&'static str> {
    TERMS.iter().find(|(name, _)| name.eq_ignore_ascii_case(attribute.key.text)).map(|&(_, term)| term)
}

fn bad_attribute(term: &Term<'_>) -> Error {
    syntax_error(
        &term.span(),
        format!("{} is not one of libpfm4's attributes here", quote(&term.to_string())),
    )
    .with_hint(
        "u, k, h, mg, mh, i, e, t, pinned and excl take 0 or 1, precise 0 to 3, and c, ldlat, period and freq a number",
    )
}

fn modifiers_of(attributes: &[Term<'_>]) -> Result<Modifiers> {
    let mut on = String::new();
    let mut off = String::new();
    for term in attributes {
        let value = term.value.as_ref().map_or(Some(1), |value| parse_number(value.text));
        let switch = SWITCHES.iter().find(|(name, _)| name.eq_ignore_ascii_case(term.key.text));
        match (switch, value) {
            (Some(&(_, letter)), Some(1)) => on.push(letter),
            (Some(&(_, letter)), Some(0)) => off.push(letter),
            (None, Some(precision @ 0..=3)) if term.key.text.eq_ignore_ascii_case("precise") => {
                on.push_str(&"p".repeat(precision as usize));
            }
            _ => return Err(bad_attribute(term)),
        }
    }
    let span = attributes
        .first()
        .zip(attributes.last())
        .map_or(NO_SPAN, |(first, last)| first.span().start..last.span().end);
    if on.contains(|letter| off.contains(letter)) || "ukh".chars().all(|mode| off.contains(mode)) {
        return Err(syntax_error(
            &span,
            "these attributes contradict each other, or leave no mode to count in",
        ));
    }
    // Switching some modes off, and none on, leaves the others.
    for modes in ["ukh", "GH"] {
        let is_among = |letter: char| modes.contains(letter);
        if off.contains(is_among) && !on.contains(is_among) {
            on.extend(modes.chars().filter(|&mode| !off.contains(mode)));
        }
    }
    Modifiers::parse(&Word { text: &on, span: span.clone() }, false)
        .map_err(|error| syntax_error(&span, error.message.clone()))
}

/// One of libpfm4's names in a spelling that `resolve::names` knows: `PERF_COUNT_HW_CPU_CYCLES` is `hw-cpu-cycles`.
pub fn generic_spelling(name: &str) -> String {
    if let Some((_, generic)) = X86_NAMES.iter().find(|(known, _)| known.eq_ignore_ascii_case(name)) {
        return (*generic).to_owned();
    }
    let name = if starts_with_any_case(name, KERNEL_PREFIX) { &name[KERNEL_PREFIX.len()..] } else { name };
    name.replace(['_', ':'], "-")
}
