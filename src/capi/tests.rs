use super::boundary::on;
use super::events::*;
use crate::abi::*;
use std::ptr;

#[test]
fn a_panic_stops_at_the_boundary_and_leaves_a_handle_that_can_only_be_closed() {
    let mut events = ptr::null_mut();
    // SAFETY: NULL is a valid host, and `events` is writable.
    assert_eq!(unsafe { perfev_events_new(ptr::null(), &raw mut events) }, 0);
    assert_eq!(on(events, |_: &EventsObject| panic!("on purpose")), -libc::ENOTRECOVERABLE);
    assert_eq!(perfev_events_count(events), -libc::ENOTRECOVERABLE);
    assert_eq!(super::boundary::LAST_ERROR.with(|last| last.borrow().error.reason), PERFEV_REASON_PANIC);
    assert_eq!((perfev_events_close(events), perfev_events_close(events)), (0, -libc::EBADF));
}

#[test]
fn what_the_fuzzer_once_found_stays_mended() {
    let findings = std::fs::read_dir(concat!(env!("CARGO_MANIFEST_DIR"), "/tests/findings")).unwrap();
    for path in findings.map(|entry| entry.unwrap().path()) {
        println!("{}", path.display());
        super::fuzz::named(path.file_stem().unwrap().to_str().unwrap())(&std::fs::read(&path).unwrap());
    }
}
