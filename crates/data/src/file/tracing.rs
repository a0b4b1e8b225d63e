//! The "tracing data" section, which carries the formats of a recording's tracepoints.

use super::bytes::{Bytes, Put, text};
use perfev_events::{Class, Events};
use perfev_sys::process;
use std::collections::BTreeMap;

const MAGIC: &[u8] = b"\x17\x08\x44tracing";
const VERSION: &[u8] = b"0.6\0";
/// The files of tracefs that describe the ring buffer.
const HEADER_FILES: [&str; 2] = ["header_page", "header_event"];
/// Each tracepoint has a copy of its system's name, so a longer one is cut.
const MAX_SYSTEM_BYTES: usize = 256;

/// Each tracepoint, by its id. `None` if the section is malformed.
pub fn parse(section: &[u8]) -> Option<BTreeMap<u64, Class>> {
    let mut from = Bytes::new(section.strip_prefix(MAGIC)?);
    let _version = from.c_string()?;
    let _byte_order_and_size_of_long = from.take(2)?;
    let _page_size = from.u32()?;
    for _ in HEADER_FILES {
        let _name = from.c_string()?;
        take_file(&mut from)?;
    }
    let mut found = BTreeMap::new();
    // The first system has no name in the section.
    parse_system(&mut from, "ftrace", &mut found)?;
    for _ in 0..from.u32()? {
        let system = from.c_string()?;
        parse_system(&mut from, system.get(..MAX_SYSTEM_BYTES).unwrap_or(&system), &mut found)?;
    }
    Some(found)
}

/// A length, and a file's text.
fn take_file(from: &mut Bytes<'_>) -> Option<String> {
    let len = from.u64()?;
    from.take(len).map(text)
}

fn put_file(out: &mut Vec<u8>, content: &str) {
    out.u64(content.len() as u64).bytes(content.as_bytes());
}

/// A count, and that many `format` files.
fn parse_system(from: &mut Bytes<'_>, system: &str, found: &mut BTreeMap<u64, Class>) -> Option<()> {
    for _ in 0..from.u32()? {
        let format = take_file(from)?;
        let value = |key: &str| format.lines().find_map(|line| line.strip_prefix(key)).map(str::trim);
        let id = value("ID:")?.parse().ok()?;
        let name = value("name:")?.to_owned();
        found.insert(id, Class::Tracepoint { system: system.to_owned(), name, format: Some(format) });
    }
    Some(())
}

/// The section for these events. `None` if there are no tracepoints among them.
pub fn build(events: &Events) -> Option<Vec<u8>> {
    const LITTLE_ENDIAN: u8 = 0;
    // The formats by system, and then by name.
    let mut systems: BTreeMap<&str, BTreeMap<&str, String>> = BTreeMap::new();
    for event in &events.list {
        if let Class::Tracepoint { system, name, .. } = &event.class
            && let Some(format) = event.trace_format(&events.host)
        {
            systems.entry(system).or_default().insert(name, format);
        }
    }
    if systems.is_empty() {
        return None;
    }
    let mut out = Vec::new();
    out.bytes(MAGIC).bytes(VERSION);
    out.bytes(&[LITTLE_ENDIAN, size_of::<libc::c_long>() as u8]).u32(process::page_bytes() as u32);
    for name in HEADER_FILES {
        out.bytes(name.as_bytes()).bytes(b"\0");
        put_file(&mut out, &events.host.trace_text(name).unwrap_or_default());
    }
    let n_ftrace_formats = 0;
    out.u32(n_ftrace_formats).u32(systems.len() as u32);
    for (system, formats) in &systems {
        out.bytes(system.as_bytes()).bytes(b"\0").u32(formats.len() as u32);
        for format in formats.values() {
            put_file(&mut out, format);
        }
    }
    // The lengths of kallsyms, printk_formats and saved_cmdlines, which are left out.
    out.u32(0).u32(0).u64(0);
    Some(out)
}
