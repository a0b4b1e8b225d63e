//! `make install`, and programs built against nothing but what it installs.

mod common;

use common::{Desk, has_perf_events, has_tools};

/// Installs under DESTDIR, and then moves the tree to ./prefix, as a package manager or a user might.
fn installed(name: &str, variables: &str) -> Desk {
    let desk = Desk::new(name);
    desk.run(&format!(
        "make -s -C \"$ROOT\" install DESTDIR=\"$PWD/stage\" PREFIX=/opt/perfev {variables}
         mv stage/opt/perfev prefix
         cp \"$ROOT/examples-c/count.c\" \"$ROOT/examples-c/profile-command.c\" ."
    ));
    desk
}

fn counts_and_samples(desk: &Desk) {
    if has_perf_events() {
        assert!(desk.run("./count").contains("page faults"));
        assert!(desk.run("./profile-command ./workload 100000000").contains("samples"));
    }
}

#[test]
fn programs_build_through_pkg_config() {
    let desk = installed("pkg-config", "LIBDIR=lib64");
    for (query, link) in [("", "-Wl,-rpath,$PWD/prefix/lib64"), ("--static", "-static")] {
        desk.run(&format!(
            "for name in count profile-command; do
                 cc -o $name $name.c $(PKG_CONFIG_PATH=prefix/lib64/pkgconfig pkg-config {query} --cflags --libs perfev) {link}
             done"
        ));
        counts_and_samples(&desk);
    }
}

#[test]
fn programs_build_through_cmake() {
    if !has_tools(&["cmake"]) {
        return;
    }
    let desk = installed("cmake", "");
    let project = "cmake_minimum_required(VERSION 3.16)
        project(user C)
        find_package(perfev 1.0 REQUIRED)
        add_executable(count count.c)
        add_executable(profile-command profile-command.c)
        target_link_libraries(count perfev::perfev)
        target_link_libraries(profile-command perfev::perfev_static)";
    std::fs::write(desk.0.join("CMakeLists.txt"), project).unwrap();
    desk.run("cmake -DCMAKE_PREFIX_PATH=\"$PWD/prefix\" .; cmake --build .");
    counts_and_samples(&desk);
}

#[test]
fn uninstall_takes_away_what_install_put_there() {
    let desk = Desk::new("uninstall");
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
