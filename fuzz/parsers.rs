//! Fuzzes the parser that PERFEV_PARSER names.

#![no_main]

use std::sync::LazyLock;

static PARSER: LazyLock<fn(&[u8])> =
    LazyLock::new(|| perfev::fuzz::named(&std::env::var("PERFEV_PARSER").unwrap_or_default()));

libfuzzer_sys::fuzz_target!(|bytes: &[u8]| PARSER(bytes));
