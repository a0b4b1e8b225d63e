//! A tracepoint's payload as text, by the `print fmt` of its `format` file.
//!
//! That is a printf format and its arguments in C. `syntax` parses them, `evaluate` finds the arguments' values, and
//! `printf` puts them in. Whatever they cannot do, such as a call of a kernel function, makes the whole payload come
//! out as `name=value` pairs instead.

mod evaluate;
mod printf;
mod syntax;

use crate::input::Sample;
use crate::symbolizer::Symbolizer;
use evaluate::{Payload, Value};
use perfev_core::abi::{PERFEV_FIELD_SIGNED, PERFEV_FIELD_STRING};
use perfev_core::error::{Error, Result};
use perfev_core::memory;
use perfev_events::SharedEvents;
use perfev_events::host::{TraceField, parse_trace_fields};
use rustc_hash::FxHashMap;
use std::ffi::CStr;
use std::io::Write;
use syntax::PrintFormat;

/// The kernel's formats are a few kilobytes.
const MAX_FORMAT_BYTES: usize = 64 << 10;
/// A longer text is cut.
const MAX_TEXT_BYTES: usize = 64 << 10;

/// A tracepoint's `format` file.
struct Format {
    fields: Vec<TraceField>,
    print: Option<PrintFormat>,
}

/// The formats of the events that have been printed.
#[derive(Default)]
pub struct TraceTexts {
    formats: FxHashMap<u32, Format>,
    events_version: u64,
    text: Vec<u8>,
}

impl Format {
    fn parse(text: &str) -> Self {
        let text = if text.len() > MAX_FORMAT_BYTES { "" } else { text };
        let fields = parse_trace_fields(text);
        let print = text.split_once("\nprint fmt:").and_then(|(_, rest)| syntax::parse(rest, &fields));
        Self { fields, print }
    }

    fn put(&self, raw: &[u8], name_of: &mut printf::NameOf<'_>, out: &mut Vec<u8>) {
        let payload = Payload { fields: &self.fields, raw };
        if self.print.as_ref().is_some_and(|print| printf::put(print, &payload, name_of, out).is_some()) {
            return;
        }
        out.clear();
        for (index, field) in
            self.fields.iter().enumerate().filter(|(_, field)| !field.name.starts_with("common_"))
        {
            let Some(value) = payload.field(index).filter(|_| out.len() < MAX_TEXT_BYTES) else { continue };
            let _ = write!(out, "{}{}=", if out.is_empty() { "" } else { " " }, field.name);
            // Writing to a vector cannot fail.
            let _ = match value {
                Value::Bytes(bytes) if field.kind == PERFEV_FIELD_STRING => {
                    out.write_all(printf::until_nul(&bytes))
                }
                Value::Bytes(bytes) => bytes.iter().try_for_each(|byte| write!(out, "{byte:02x}")),
                Value::Number(number) if field.kind == PERFEV_FIELD_SIGNED || number >> 32 == 0 => {
                    write!(out, "{number}")
                }
                Value::Number(number) => write!(out, "{number:#x}"),
            };
        }
    }
}

impl TraceTexts {
    pub fn text_of(
        &mut self,
        sample: &Sample<'_>,
        events: &SharedEvents,
        symbolizer: &mut Symbolizer,
    ) -> Result<&CStr> {
        const WHAT: &str = "a tracepoint's format";
        if std::mem::replace(&mut self.events_version, events.version()) != self.events_version {
            self.formats.clear();
        }
        memory::check_shortage(WHAT)?;
        self.formats.try_reserve(1).map_err(|_| Error::no_memory(WHAT))?;
        let format = self.formats.entry(sample.record.event).or_insert_with(|| {
            let events = events.lock();
            let text = events
                .list
                .get(sample.record.event as usize)
                .and_then(|event| event.trace_format(&events.host));
            Format::parse(&text.unwrap_or_default())
        });
        let mut name_of = |address: u64| {
            let found = symbolizer
                .resolve(sample.record.pid, address)
                .ok()
                .filter(|found| !found.symbol.is_empty())?;
            Some((found.symbol.to_bytes().to_vec(), found.offset))
        };
        self.text.clear();
        if !sample.raw.is_empty() {
            format.put(sample.raw, &mut name_of, &mut self.text);
        }
        self.text.truncate(self.text.trim_ascii_end().len().min(MAX_TEXT_BYTES));
        self.text.push(0);
        Ok(CStr::from_bytes_until_nul(&self.text).unwrap_or_default())
    }
}

/// The text of a payload by a `format` file, without symbols. It is for tests and fuzzing.
pub fn format_payload(format: &str, raw: &[u8]) -> Vec<u8> {
    let mut text = Vec::new();
    Format::parse(format).put(raw, &mut |_| None, &mut text);
    text
}

#[test]
fn payloads_are_printed_by_their_formats() {
    const FIELDS: &str = "field:char comm[4]; offset:0; size:4; signed:0;\nfield:int n; offset:4; size:4; signed:1;\n\
        field:__data_loc char[] path; offset:8; size:4; signed:0;\nfield:u16 pair[2]; offset:12; size:4; signed:0;";
    let raw = [b"ab\0\0", &(-6i32).to_le_bytes()[..], &[16, 0, 3, 0], &[1, 0, 2, 1], b"/x\0"].concat();
    for (print, expected) in [
        (
            r#""%s %d %u %-4s|%04x%%", REC->comm, REC->n, REC->n, __get_str(path), REC->pair[1]"#,
            "ab -6 4294967290 /x  |0102%",
        ),
        (r#""%ld %lx", (unsigned char)REC->n, ((unsigned long)(REC->n)) >> 60 & 0xfUL"#, "250 f"),
        (r#""%s" "%s", REC->n < 0 && !0 ? "a" : "b", 1 + 2 * 3 == 7 ? "\"c" : """#, "a\"c"),
        (r#""%s", __print_flags(7, "|", { 1, "S" }, { UNKNOWN, "U" }, { 1 << 1, "D" })"#, "S|D|0x4"),
        (r#""%s %s", __print_symbolic(2, { 2, "two" }), __print_symbolic(3, { 2, "two" })"#, "two 0x3"),
        (r#""%.*s %s %pS %c", 1, REC->comm, __print_hex(REC->pair, 3), (void *)16, 65"#, "a 01 00 02 0x10 A"),
        (r#""%d", jiffies_to_msecs(REC->n)"#, "comm=ab n=-6 path=/x pair=01000201"),
        (r#""%d", 1 / 0"#, "comm=ab n=-6 path=/x pair=01000201"),
    ] {
        assert_eq!(
            String::from_utf8_lossy(&format_payload(&format!("{FIELDS}\nprint fmt: {print}\n"), &raw)),
            expected
        );
    }
}
