//! The manual's C compiles, its whole programs work, and its links lead somewhere.

mod common;

use common::{Desk, has_perf_events, read, root};

fn pages() -> Vec<String> {
    let names = std::fs::read_dir(root().join("docs")).unwrap().map(|entry| entry.unwrap().file_name());
    let pages = names.map(|name| format!("docs/{}", name.display())).filter(|name| name.ends_with(".md"));
    pages.chain(["README.md".to_owned()]).collect()
}

#[test]
fn every_snippet_compiles_and_every_program_works() {
    let (desk, runs, mut programs) = (Desk::new("docs"), has_perf_events(), 0);
    let compile = "cc -std=c11 -Wall -Wextra -Werror -I\"$ROOT/include\" snippet.c";
    for page in pages() {
        for rest in read(&page).split("\n```c\n").skip(1) {
            let snippet = rest.split_once("\n```").unwrap().0;
            std::fs::write(desk.0.join("snippet.c"), snippet).unwrap();
            if !snippet.contains("int main(") {
                desk.run(&format!(
                    "{compile} -fsyntax-only -Wno-unused-function -include perfev.h -include stdio.h"
                ));
                continue;
            }
            desk.run(&format!("{compile} -L\"$ROOT/build/lib\" -lperfev -Wl,-rpath,\"$ROOT/build/lib\""));
            let run = "./a.out ./workload 100000000 <\"$ROOT/tests/release-1.0/file.data\"";
            assert!(!runs || !desk.run(run).is_empty(), "{page}");
            programs += 1;
        }
        for rest in read(&page).split("\n```cpp\n").skip(1) {
            std::fs::write(desk.0.join("snippet.cpp"), rest.split_once("\n```").unwrap().0).unwrap();
            let compile = "c++ -std=c++17 -Wall -Wextra -Werror -I\"$ROOT/include\" snippet.cpp";
            desk.run(&format!("{compile} -L\"$ROOT/build/lib\" -lperfev -Wl,-rpath,\"$ROOT/build/lib\""));
            assert!(!runs || !desk.run("./a.out").is_empty(), "{page}");
        }
    }
    assert!(programs >= 3);
}

#[test]
fn every_link_leads_to_a_file_and_the_readme_lists_every_page() {
    for page in pages() {
        // A C++ lambda looks like a link.
        let prose: String = read(&page).split("```").step_by(2).collect();
        for link in prose.split("](").skip(1).map(|rest| rest.split([')', '#']).next().unwrap()) {
            assert!(root().join(&page).with_file_name(link).exists(), "{page}: {link}");
        }
        assert!(page == "README.md" || read("README.md").contains(&format!("]({page})")), "{page}");
    }
}
