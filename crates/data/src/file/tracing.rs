//! The "tracing data" section, which carries the formats of a recording's tracepoints.

use super::bytes::{Bytes, Put};
use perfev_events::{Class, Events};
use perfev_sys::process;
use std::collections::BTreeMap;

const MAGIC: &[u8] = b"\x17\x08\x44tracing";
const HEADER_FILES: [&str; 2] = ["header_page", "header_event"];

/// Each tracepoint, by its id.
pub fn parse(section: &[u8]) -> Option<BTreeMap<u64, Class>> {
    let mut from = Bytes(section.strip_prefix(MAGIC)?);
    let sized_text = |from: &mut Bytes<'_>| from.u64().and_then(|len| from.take(len)).map(super::bytes::text);
    from.c_string()?; // the version
    from.take(6)?; // the byte order, and the sizes of a long and of a page
    for _ in HEADER_FILES {
        from.c_string()?;
        sized_text(&mut from)?;
    }
    let mut found = BTreeMap::new();
    let mut add_system = |from: &mut Bytes<'_>, system: String| {
        for _ in 0..from.u32()? {
            let format = sized_text(from)?;
            let value = |key: &str| format.lines().find_map(|line| line.strip_prefix(key)).map(str::trim);
            let (id, name) = (value("ID:")?.parse().ok()?, value("name:")?.to_owned());
            found.insert(
                id,
                Class::Tracepoint {
                    system: system.get(..256).unwrap_or(&system).to_owned(),
                    name,
                    format: Some(format),
                },
            );
        }
        Some(())
    };
    add_system(&mut from, "ftrace".to_owned())?;
    for _ in 0..from.u32()? {
        let system = from.c_string()?;
        add_system(&mut from, system)?;
    }
    Some(found)
}

/// `None` if there are no tracepoints.
pub fn build(events: &Events) -> Option<Vec<u8>> {
    let mut systems: BTreeMap<&str, BTreeMap<&str, String>> = BTreeMap::new();
    for event in &events.list {
        if let (Class::Tracepoint { system, name, .. }, Some(format)) =
            (&event.class, event.trace_format(&events.host))
        {
            systems.entry(system).or_default().insert(name, format);
        }
    }
    let mut out = Vec::new();
    out.bytes(MAGIC)
        .bytes(b"0.6\0")
        .bytes(&[0, size_of::<libc::c_long>() as u8])
        .u32(process::page_bytes() as u32);
    for name in HEADER_FILES.iter().filter(|_| !systems.is_empty()) {
        let content = events.host.trace_text(name).unwrap_or_default();
        out.bytes(name.as_bytes()).bytes(&[0]).u64(content.len() as u64).bytes(content.as_bytes());
    }
    out.u32(0).u32(systems.len() as u32);
    for (system, formats) in &systems {
        out.bytes(system.as_bytes()).bytes(&[0]).u32(formats.len() as u32);
        formats.values().fold(&mut out, |out, format| out.u64(format.len() as u64).bytes(format.as_bytes()));
    }
    out.u32(0).u32(0).u64(0); // no kernel symbols, printk formats or saved names
    (!systems.is_empty()).then_some(out)
}
