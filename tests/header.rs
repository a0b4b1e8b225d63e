//! The checked-in header is the generated one, and agrees with the symbol map and the library's exports.

mod common;

use common::*;
use std::process::Command;

/// Each section's files, in `crates/core/src/abi` and in `src`.
const SECTIONS: [&str; 12] = [
    "errors", "host", "events", "opening", "counting", "metrics", "records", "sampling", "control",
    "command", "files", "reports",
];

/// cbindgen sorts by kind of item, so it is run section by section to keep each topic together.
fn generated() -> String {
    let mut header = read("crates/core/src/abi/conventions.txt");
    for section in SECTIONS {
        let types = read(&format!("crates/core/src/abi/{section}.rs"));
        let mut introduction = types.lines().map_while(|line| line.strip_prefix("//!"));
        header += &format!("\n// {:=<100}\n", format!("===={} ", introduction.next().unwrap()));
        header.extend(introduction.map(|line| format!("//{line}\n")));
        let mut config = cbindgen::Config::from_file(root().join("cbindgen.toml")).unwrap();
        let defined = types
            .lines()
            .filter_map(|line| line.strip_prefix("pub struct ").or(line.strip_prefix("pub type ")));
        config.export.include =
            defined.map(|rest| rest.split([' ', ';']).next().unwrap().to_owned()).collect();
        config.export.exclude = vec!["perf_event_attr".to_owned()];
        let sources =
            ["crates/core/src/abi", "src"].map(|folder| root().join(format!("{folder}/{section}.rs")));
        let builder = sources
            .iter()
            .filter(|path| path.exists())
            .fold(cbindgen::Builder::new().with_config(config), |builder, path| builder.with_src(path));
        let mut text = Vec::new();
        builder.generate().unwrap().write(&mut text);
        header += "\n";
        header += &tidied(&String::from_utf8(text).unwrap());
    }
    header + "\n#ifdef __cplusplus\n}\n#endif\n\n#endif\n"
}

/// Keeps runs of constants together, and gives the kernel's struct its tag.
fn tidied(text: &str) -> String {
    let mut out = String::new();
    let blocks: Vec<&str> = text.trim().split("\n\n").collect();
    for (index, block) in blocks.iter().enumerate() {
        let is_constant = |block: &str| block.lines().last().is_some_and(|line| line.starts_with("#define"));
        let starts_a_family = block.starts_with("// perfev_") || block.starts_with("// For ");
        let continues = index > 0 && is_constant(blocks[index - 1]) && is_constant(block) && !starts_a_family;
        out += if index == 0 || continues { "" } else { "\n" };
        out += block;
        out += "\n";
    }
    out.replace("const perf_event_attr", "const struct perf_event_attr")
}

#[test]
fn the_header_is_the_generated_one() {
    if std::env::var_os("PERFEV_WRITE_HEADER").is_some() {
        std::fs::write(root().join("include/perfev.h"), generated()).unwrap();
    }
    assert!(read("include/perfev.h") == generated(), "include/perfev.h is stale: run `make header`");
}

#[test]
fn the_header_has_no_rustdoc_markup() {
    assert!(!read("include/perfev.h").contains("[`") && !read("include/perfev.h").contains("# Safety"));
}

#[test]
fn header_map_and_exports_agree() {
    let declared = declared_functions();
    let map = read("pkgconfig/perfev.map");
    let mut mapped: Vec<&str> = map
        .lines()
        .filter_map(|line| line.trim().strip_suffix(';'))
        .filter(|name| name.starts_with("perfev_"))
        .collect();
    mapped.sort();
    assert_eq!(mapped, declared);

    let library = make("all").join("lib");
    let symbols = |arguments: &[&str], file: &str| {
        let listing = run(Command::new("nm").args(arguments).arg(library.join(file)));
        let mut names: Vec<String> = listing
            .lines()
            .filter(|line| !line.contains(" A "))
            .filter_map(|line| Some(line.split(' ').nth(2)?.to_owned()))
            .collect();
        names.sort_by_key(|name| name.split('@').next().unwrap().to_owned());
        names
    };
    let exported = symbols(&["-D", "--defined-only"], "libperfev.so.1");
    let versioned: Vec<&str> = exported
        .iter()
        .map(|name| name.split_once("@@PERFEV_").unwrap_or_else(|| panic!("{name} has no version")).0)
        .collect();
    assert_eq!(versioned, declared);
    assert_eq!(symbols(&["-g", "--defined-only"], "libperfev.a"), declared);
}

#[test]
fn the_version_stands_the_same_everywhere() {
    let [major, minor, patch] =
        [env!("CARGO_PKG_VERSION_MAJOR"), env!("CARGO_PKG_VERSION_MINOR"), env!("CARGO_PKG_VERSION_PATCH")];
    assert!(
        read("include/perfev.h").contains(&format!("#define PERFEV_VERSION {major}{minor:0>2}{patch:0>2}\n"))
    );
}

#[test]
fn the_header_compiles_strictly_alone_and_beside_the_kernels() {
    let source = scratch("header").join("include.c");
    let (ours, kernels) = ("#include <perfev.h>\n", "#include <linux/perf_event.h>\n");
    for includes in [ours.to_owned(), format!("{ours}{kernels}{ours}"), format!("{kernels}{ours}")] {
        std::fs::write(&source, includes).unwrap();
        for language in ["cc -std=c99", "cc -std=c11", "c++ -std=c++17 -x c++"] {
            shell(&format!(
                "{language} -pedantic -Wall -Wextra -Wpadded -Werror -fsyntax-only -Iinclude '{}'",
                source.display()
            ));
        }
    }
}
