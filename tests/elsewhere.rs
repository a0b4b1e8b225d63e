//! Running the C tests on another root file system, and on a device.

mod common;

use common::{Desk, has_perf_events, is_root, make};

const RUN: &str = "\"$ROOT/tools/test-elsewhere\"";

#[test]
fn the_c_tests_run_in_a_sysroot_and_see_only_that() {
    if has_perf_events() && is_root() {
        make("c-tests");
        let desk = Desk::new("sysroot");
        let script = format!("{RUN} sysroot \"$ROOT/build\" metrics.c");
        assert!(desk.run(&format!("SYSROOT=/ {script}")).contains(" 0 failed"));
        assert_ne!(desk.fail(&format!("mkdir empty; SYSROOT=empty {script}")).0, 0);
    }
}

#[test]
fn the_c_tests_run_through_adb_and_hdc_whose_exit_status_says_nothing() {
    if !has_perf_events() {
        return;
    }
    make("c-tests");
    let desk = Desk::outside("device");
    // The device is this folder.
    let bridge = r#"#!/bin/bash
        set -- "${@//\/data\/local\/tmp/$PWD/device}"
        case ${0##*/}:$1 in
        *:shell) sh -c "$2" || true ;;
        adb:push) cp "$2" "$3" ;;
        hdc:file) cp "$3" "$4" ;;
        esac"#;
    for name in ["adb", "hdc"] {
        std::fs::write(desk.0.join(name), bridge).unwrap();
        let script = format!("chmod +x {name}; PATH=$PWD:$PATH {RUN} {name} \"$ROOT/build\"");
        assert!(desk.run(&format!("{script} metrics.c")).contains(" 0 failed"));
        assert_eq!(desk.fail(&format!("{script} no_such_test")).0, 1);
        assert_eq!(desk.run("ls device"), "");
    }
}
