//! What only Rust can ask of the C ABI: a panic inside it, and the entry points of the fuzzer.

use crate::boundary::on;
use crate::events::*;
use perfev_core::abi::*;
use proptest::prelude::*;
use proptest::test_runner::RngSeed;
use std::ptr;

#[test]
fn a_panic_stops_at_the_boundary_and_leaves_a_handle_that_can_only_be_closed() {
    let mut events = ptr::null_mut();
    // SAFETY: NULL is a valid host, and `events` is writable.
    assert_eq!(unsafe { perfev_events_new(ptr::null(), &raw mut events) }, 0);
    assert_eq!(on(events, |_: &EventsObject| panic!("on purpose")), -libc::ENOTRECOVERABLE);
    assert_eq!(perfev_events_count(events), -libc::ENOTRECOVERABLE);
    assert_eq!(
        super::boundary::LAST_ERROR.with(|last| last.borrow().error.reason),
        Some(PERFEV_REASON_PANIC)
    );
    assert_eq!((perfev_events_close(events), perfev_events_close(events)), (0, -libc::EBADF));
}

proptest! {
    #![proptest_config(ProptestConfig { cases: 40, rng_seed: RngSeed::Fixed(1), ..ProptestConfig::default() })]

    /// The fuzzer's entry points assert that no call meets a bug.
    #[test]
    fn no_parser_panics_on_a_damaged_recording(damage in prop::collection::vec((0..10_000usize, any::<u8>()), 0..20)) {
        let mut bytes = include_bytes!("../tests/release-1.0/file.data").to_vec();
        damage.into_iter().for_each(|(at, byte)| bytes[at] = byte);
        for parser in ["event-string", "host-files", "ring-records", "spe-packets", "recording", "table", "expression", "trace-format", "mapped-file"] {
            super::fuzz::named(parser)(&bytes);
        }
    }
}
