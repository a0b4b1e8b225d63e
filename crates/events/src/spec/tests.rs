//! Tests of parsing, printing, globs and suggestions.

use super::glob::matches_glob;
use super::modifiers::Modifiers;
use super::parser::parse;
use super::suggest::did_you_mean;
use super::syntax::Item;
use proptest::prelude::*;
use proptest::test_runner::RngSeed;

/// Each group's members as text, and its modifiers.
fn printed(text: &str) -> Option<Vec<(Vec<String>, Modifiers)>> {
    let groups = parse(text).ok()?;
    Some(groups.iter().map(|g| (g.members.iter().map(Item::to_string).collect(), g.modifiers)).collect())
}

const PIECES: &[&str] = &[
    "cycles",
    "cpu",
    "mem",
    "kprobe",
    "uprobe",
    "uretprobe",
    "sched",
    "event",
    "name",
    "u",
    "k",
    "pp",
    "rw",
    "W",
    "0x10",
    "7",
    "/",
    "/",
    ":",
    ":",
    ",",
    "=",
    "{",
    "}",
    "'",
    "\"",
    " ",
    "+",
    "*",
    "é",
    "\n",
];

fn plausible_text() -> impl Strategy<Value = String> {
    prop::collection::vec(prop::sample::select(PIECES), 1..9).prop_map(|pieces| pieces.concat())
}

proptest! {
    #![proptest_config(ProptestConfig { cases: 20_000, rng_seed: RngSeed::Fixed(1), ..ProptestConfig::default() })]

    #[test]
    fn any_text_gives_a_tree_or_an_error_within_it(text in prop_oneof![any::<String>(), plausible_text()]) {
        if let Err(error) = parse(&text) {
            prop_assert!(text.get(error.span.clone()).is_some() && !error.message.is_empty());
        }
    }

    #[test]
    fn a_printed_event_parses_back_to_itself(text in plausible_text()) {
        for item in printed(&text).into_iter().flatten().flat_map(|(members, _)| members) {
            prop_assert_eq!(printed(&item), Some(vec![(vec![item.clone()], Modifiers::default())]));
        }
    }
}

#[test]
fn every_form_prints_in_its_plain_spelling() {
    for (text, plain) in [
        (" cpu/ event = 0x3c , edge /:ku\n", "cpu/event=0x3c,edge/uk"),
        ("cycles/name=\"a:b\"/", "cycles/name='a:b'/"),
        ("mem:4096/8:w/period=5/u", "mem:0x1000/8:w/period=5/u"),
        ("kretprobe:vfs_read+4:k", "kretprobe:vfs_read+0x4:k"),
        ("kprobe:0xffff0000", "kprobe:0xffff0000"),
        ("uprobe:/a b/c,d:e:16/name=x/", "uprobe:/a b/c,d:e:0x10/name=x/"),
        ("probe:up:u", "probe:up:u"),
        ("2:361", "2:0x169"),
    ] {
        assert_eq!(printed(text).unwrap()[0].0, [plain]);
    }
}

#[test]
fn errors_point_at_the_fault() {
    for (text, span) in
        [("cycles:uu", 8..9), ("{a,b", 4..4), ("cpu/a=1 b/", 8..9), ("a,,b", 2..3), ("mem:foo", 4..7)]
    {
        assert_eq!(parse(text).unwrap_err().span, span, "{text}");
    }
}

#[test]
fn globs_match_as_in_a_shell() {
    for (pattern, text) in [("a*c", "abbc"), ("*", ""), ("?[a-c]", "xb"), ("[!0]*1", "x11"), ("*a*a", "aaba")]
    {
        assert!(matches_glob(pattern, text), "{pattern}");
    }
    for (pattern, text) in [("a*c", "abcd"), ("?", ""), ("[!0]", "0"), ("[a", "a")] {
        assert!(!matches_glob(pattern, text), "{pattern}");
    }
}

#[test]
fn only_a_near_name_is_suggested() {
    assert_eq!(did_you_mean("cylces", &["cs", "cycles"], ""), "did you mean 'cycles'?");
    assert_eq!(did_you_mean("PAGE_FAULTS", &["page-faults"], ""), "did you mean 'page-faults'?");
    assert_eq!(did_you_mean("banana", &["cycles"], "none"), "none");
}
