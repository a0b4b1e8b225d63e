//! A module uses only the rows above its own in `src/lib.rs`, and `unsafe` stays in two of them.

mod common;

use std::path::Path;

fn sources(folder: &Path) -> Vec<String> {
    let paths = std::fs::read_dir(folder).unwrap().map(|entry| entry.unwrap().path());
    paths
        .filter(|path| path.extension().is_some_and(|ext| ext == "rs") && !path.ends_with("tests.rs"))
        .map(|path| std::fs::read_to_string(path).unwrap())
        .collect()
}

#[test]
fn a_module_uses_only_the_rows_above_its_own() {
    let lib = common::read("src/lib.rs");
    let names = |row: &str| {
        row.lines()
            .filter_map(|line| Some(line.strip_prefix("mod ")?.strip_suffix(';')?.to_owned()))
            .collect::<Vec<_>>()
    };
    let rows: Vec<Vec<String>> = lib.split("\n\n").map(names).filter(|row| !row.is_empty()).collect();
    assert!(rows.len() > 5);
    for (index, row) in rows.iter().enumerate() {
        for module in row {
            for source in sources(&common::root().join("src").join(module)) {
                assert!(!source.contains("allow(unsafe_code)"), "{module} lifts the ban on unsafe");
                for other in rows[index..].iter().flatten().filter(|other| *other != module) {
                    assert!(!source.contains(&format!("crate::{other}:")), "{module} uses {other}");
                }
            }
        }
    }
    assert_eq!(lib.matches("allow(unsafe_code)").count(), 2);
}
