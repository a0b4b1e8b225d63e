//! Each way to get the library, outside the checkout, and programs built against nothing but what it gives.

mod common;

use common::{Desk, has_perf_events, has_tools, make, read, root, skip};

const LINKING: &str = "add_executable(count count.c)
    add_executable(profile-command profile-command.c)
    target_link_libraries(count perfev::perfev)
    target_link_libraries(profile-command perfev::perfev_static)
    install(TARGETS count profile-command)";

fn desk_with_examples(name: &str) -> Desk {
    let desk = Desk::outside(name);
    desk.run("cp \"$ROOT/examples-c/count.c\" \"$ROOT/examples-c/profile-command.c\" .");
    desk
}

/// Installs under DESTDIR, and then moves the tree to ./prefix, as a package manager or a user might.
fn install(desk: &Desk, source: &str, variables: &str) {
    desk.run(&format!(
        "make -s -C {source} install DESTDIR=\"$PWD/stage\" PREFIX=/opt/perfev {variables}; mv stage/opt/perfev prefix"
    ));
}

fn counts_and_samples(desk: &Desk, folder: &str) {
    if has_perf_events() {
        assert!(desk.run(&format!("{folder}/count")).contains("page faults"));
        assert!(desk.run(&format!("{folder}/profile-command ./workload 100000000")).contains("samples"));
    }
}

fn builds_through_pkg_config(desk: &Desk, lib: &str) {
    for (query, link) in [("", format!("-Wl,-rpath,$PWD/prefix/{lib}")), ("--static", "-static".to_owned())] {
        desk.run(&format!(
            "for name in count profile-command; do
                 cc -o $name $name.c $(PKG_CONFIG_PATH=prefix/{lib}/pkgconfig pkg-config {query} --cflags --libs perfev) {link}
             done"
        ));
        counts_and_samples(desk, ".");
    }
    desk.run(&format!(
        "for name in count profile-command; do
             cc -o $name $name.c $(PKG_CONFIG_PATH=prefix/{lib}/pkgconfig pkg-config --cflags --libs perfev-static)
         done"
    ));
    counts_and_samples(desk, ".");
    assert!(
        !desk.run("readelf -d count").contains("libperfev")
            && !desk.run("nm count").contains("perfev_report_new")
    );
}

fn builds_through_cmake(desk: &Desk, finding: &str) {
    let project = format!("cmake_minimum_required(VERSION 3.16)\nproject(user C)\n{finding}\n{LINKING}");
    std::fs::write(desk.0.join("CMakeLists.txt"), project).unwrap();
    desk.run("rm -rf out; cmake -B out -DCMAKE_PREFIX_PATH=\"$PWD/prefix\"; cmake --build out");
    counts_and_samples(desk, "out");
}

fn builds_every_way(desk: &Desk) {
    builds_through_pkg_config(desk, "lib");
    builds_through_cmake(desk, "find_package(perfev 1.0 REQUIRED)");
}

fn is_checkout() -> bool {
    let is_checkout = root().join(".git").exists();
    if !is_checkout {
        skip("git", "this is no git checkout");
    }
    is_checkout && has_tools(&["git", "cmake"])
}

#[test]
fn another_libdir_works_through_pkg_config_and_meson() {
    let desk = desk_with_examples("libdir");
    install(&desk, "\"$ROOT\"", "LIBDIR=lib64");
    builds_through_pkg_config(&desk, "lib64");
    if has_tools(&["meson", "ninja"]) {
        let project = "project('user', 'c')
            executable('count', 'count.c', dependencies: dependency('perfev'))
            executable('profile-command', 'profile-command.c', dependencies: dependency('perfev', static: true))";
        std::fs::write(desk.0.join("meson.build"), project).unwrap();
        desk.run("PKG_CONFIG_PATH=$PWD/prefix/lib64/pkgconfig meson setup out; ninja -C out");
        counts_and_samples(&desk, "out");
    }
}

#[test]
fn both_archives_install_and_the_source_builds_without_a_network() {
    if !is_checkout() {
        return;
    }
    let desk = desk_with_examples("archives");
    let name = concat!("libperfev-", env!("CARGO_PKG_VERSION"));
    let dist = make("dist").join("dist");
    desk.run(&format!("tar xf '{}'/{name}-*.tar.gz; mv {name}-* prefix", dist.display()));
    builds_every_way(&desk);
    let notices = desk.run("test -s prefix/docs/concepts.md; cat prefix/NOTICES");
    assert!(notices.contains("== gimli v") && notices.matches("Permission is hereby granted").count() > 10);
    desk.run(&format!("rm -r prefix; tar xf '{}'/{name}.tar.gz", dist.display()));
    install(&desk, name, "CARGO_FLAGS=--offline CARGO_HOME=\"$PWD/empty\" CARGO_PROFILE_RELEASE_OPT_LEVEL=0");
    builds_every_way(&desk);
}

#[test]
fn a_git_url_works_through_fetch_content_and_its_clone_installs() {
    if !is_checkout() {
        return;
    }
    let desk = desk_with_examples("git-url");
    // A repository of the files as they are now, committed or not.
    desk.run(
        "mkdir origin; (cd \"$ROOT\"; git ls-files -z | xargs -0 cp -P --parents -t \"$OLDPWD/origin\")
         cd origin; git init -qb main; git add .; git -c user.name=test -c user.email=test@invalid commit -qm test",
    );
    let fetching = "include(FetchContent)
        FetchContent_Declare(perfev GIT_REPOSITORY file://${CMAKE_SOURCE_DIR}/origin GIT_TAG main)
        set(PERFEV_CARGO_FLAGS --config=profile.release.opt-level=0 CACHE STRING quicker)
        set(CMAKE_INSTALL_LIBDIR lib)
        set(CMAKE_INSTALL_RPATH $ORIGIN/../lib)
        FetchContent_MakeAvailable(perfev)";
    builds_through_cmake(&desk, fetching);
    desk.run("cmake --install out --prefix program; mv out away");
    counts_and_samples(&desk, "program/bin");
    desk.run("mv away out");
    let as_built = "CARGO_TARGET_DIR=../perfev-build/target CARGO_FLAGS=--config=profile.release.opt-level=0";
    install(&desk, "out/_deps/perfev-src", as_built);
    builds_every_way(&desk);

    let program =
        read("docs/rust.md").split("```rust\n").nth(1).unwrap().split("```").next().unwrap().to_owned();
    std::fs::write(desk.0.join("main.rs"), program).unwrap();
    desk.run(
        "cargo new -q --vcs none user; mv main.rs user/src; cp origin/Cargo.lock user
         echo \"perfev-monitor = { git = 'file://$PWD/origin' }\" >>user/Cargo.toml
         cd user; cargo build -q --target-dir target",
    );
    assert!(!has_perf_events() || desk.run("user/target/debug/user").contains(" faults"));
}

#[test]
fn a_static_program_that_counts_and_samples_has_no_code_for_files_or_reports() {
    let desk = desk_with_examples("static");
    desk.run("cc -o program profile-command.c -I\"$ROOT/include\" \"$ROOT/build/lib/libperfev.a\" -lpthread -lm -ldl -Wl,--gc-sections");
    let small = desk.run("nm -CS -td program");
    let full = desk.run("nm -CS -td \"$ROOT/build/bin/perfev\"");
    let mut unwanted = 0;
    let mut details = String::new();
    for path in ["perfev_data::file::", "perfev_profile::", "ruzstd::", "cpp_demangle::"] {
        // The command uses files and reports, so a path that it lacks is out of date.
        assert!(symbol_bytes(&full, path) > 10_000, "the command has next to no code in {path}");
        let bytes = symbol_bytes(&small, path);
        unwanted += bytes;
        details += &format!("\n{bytes} bytes in {path}");
    }
    // The compiler folds equal functions into one, which may keep such a name.
    assert!(unwanted < 1000, "the program has{details}");
}

/// The total size of the symbols whose names contain a text, in the output of `nm -CS -td`.
fn symbol_bytes(listing: &str, text: &str) -> u64 {
    let matching = listing.lines().filter(|line| line.contains(text));
    // The second column is the size, if the symbol has one.
    matching.filter_map(|line| line.split(' ').nth(1)?.parse::<u64>().ok()).sum()
}

#[test]
fn the_archive_links_beside_another_rust_library() {
    let desk = desk_with_examples("two-rusts");
    let other =
        "#[no_mangle] pub extern \"C\" fn other() -> bool { std::panic::catch_unwind(|| panic!()).is_err() }";
    std::fs::write(desk.0.join("other.rs"), other).unwrap();
    std::fs::write(desk.0.join("first.c"), "_Bool other(void); __attribute__((constructor)) static void first(void) { if (!other()) __builtin_trap(); }").unwrap();
    desk.run("rustc --crate-type staticlib other.rs");
    for archives in
        ["libother.a \"$ROOT/build/lib/libperfev.a\"", "\"$ROOT/build/lib/libperfev.a\" libother.a"]
    {
        desk.run(&format!("for name in count profile-command; do cc -o $name $name.c first.c -I\"$ROOT/include\" {archives} -lpthread -lm -ldl; done"));
        counts_and_samples(&desk, ".");
    }
}

#[test]
fn uninstall_takes_away_what_install_put_there() {
    let desk = Desk::outside("uninstall");
    let after = |goal: &str| {
        desk.run(&format!("make -s -C \"$ROOT\" {goal} PREFIX=\"$PWD/prefix\"; find prefix ! -type d"))
    };
    let files = after("install");
    for file in
        ["lib/libperfev.so.1", "lib/libperfev.so", "lib/libperfev.a", "include/perfev.h", "bin/perfev"]
    {
        assert!(files.contains(&format!("prefix/{file}\n")), "{files}");
    }
    assert_eq!(after("uninstall"), "");
}

#[test]
fn cargo_packages_every_crate() {
    if is_checkout() {
        let desk = Desk::outside("package");
        let packages = desk.run(
            "cargo package -q --manifest-path \"$ROOT/Cargo.toml\" --workspace --locked --allow-dirty --no-verify --target-dir .
             ls package/*.crate",
        );
        assert_eq!(packages.lines().count(), 1 + std::fs::read_dir(root().join("crates")).unwrap().count());
    }
}
