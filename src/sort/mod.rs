//! One sort for all that is not in a hurry. The standard one costs 4 to 8 KiB of code wherever it is called.

use std::cmp::Ordering;
use std::collections::BTreeMap;

/// Equal items keep their order.
pub fn sort_by<T>(items: &mut [T], compare: impl Fn(&T, &T) -> Ordering) {
    let mut sources = ranking(items.len(), &|a, b| compare(&items[a], &items[b]));
    for start in 0..sources.len() {
        let mut at = start;
        while sources[at] != start {
            let source = std::mem::replace(&mut sources[at], at);
            items.swap(at, source);
            at = source;
        }
        sources[at] = at;
    }
}

pub fn sort<T: Ord>(items: &mut [T]) {
    sort_by(items, T::cmp);
}

pub fn sort_unique<T: Ord>(items: &mut Vec<T>) {
    sort(items);
    items.dedup();
}

/// `collect` would sort first.
pub fn map_of<K: Ord, V>(entries: impl IntoIterator<Item = (K, V)>) -> BTreeMap<K, V> {
    let mut map = BTreeMap::new();
    map.extend(entries);
    map
}

/// The index of the item that belongs in each place; empty if all are in theirs.
#[inline(never)]
fn ranking(len: usize, compare: &dyn Fn(usize, usize) -> Ordering) -> Vec<usize> {
    if (1..len).all(|at| compare(at - 1, at).is_le()) {
        return Vec::new();
    }
    let mut sources: Vec<usize> = (0..len).collect();
    sources.sort_by(|&a, &b| compare(a, b));
    sources
}

#[cfg(test)]
proptest::proptest! {
    #![proptest_config(proptest::test_runner::Config { rng_seed: proptest::test_runner::RngSeed::Fixed(1), ..Default::default() })]

    #[test]
    fn it_agrees_with_the_standard_sort(mut ours in proptest::collection::vec((0..9u8, 0..99u8), 0..60)) {
        let mut theirs = ours.clone();
        theirs.sort_by_key(|item| item.0);
        sort_by(&mut ours, |a, b| a.0.cmp(&b.0));
        assert_eq!(ours, theirs);
    }
}
