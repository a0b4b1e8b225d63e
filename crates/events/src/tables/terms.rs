//! From the fields of a table's entry to the terms of an event.

use super::entries::Fault;
use super::json::{Entry, Text};
use crate::spec::parser::parse_number;
use perfev_core::error::quote;

/// Intel describes these by their fixed counters. The kernel knows them by their architectural numbers.
const FIXED: [(&str, &str); 6] = [
    ("inst_retired.any", "event=0xc0"),
    ("inst_retired.any_p", "event=0xc0"),
    ("cpu_clk_unhalted.thread", "event=0x3c"),
    ("cpu_clk_unhalted.core", "event=0x3c"),
    ("cpu_clk_unhalted.thread_any", "event=0x3c,any=1"),
    ("cpu_clk_unhalted.ref", "event=0,umask=3"),
];

/// A field's number, or the first of its list; 0 if it is absent.
fn number(field: &str, value: &Text<'_>) -> Result<u64, Fault> {
    let first = value.get().split(',').next().unwrap_or_default().trim();
    if first.is_empty() {
        return Ok(0);
    }
    parse_number(first)
        .ok_or_else(|| Fault::Malformed(format!("{field} is {}, not a number", quote(value.get()))))
}

/// The terms of the entry with this name. `is_intels` tells Intel's own schema from perf's.
pub fn of(entry: &Entry<'_>, name: &str, is_intels: bool) -> Result<String, Fault> {
    if let Some((_, terms)) = FIXED.iter().find(|(known, _)| *known == name) {
        return Ok((*terms).to_owned());
    }
    if is_intels && !entry.unit.get().is_empty() {
        if entry.counter_type.get() == "FREERUN" {
            return Err(Fault::Unsupported(
                "is a free-running counter, which sysfs has a name for".to_owned(),
            ));
        }
        if entry.counter.get().eq_ignore_ascii_case("fixed") {
            return Ok("event=0xff".to_owned());
        }
    }
    let mut terms = if !entry.config_code.get().is_empty() {
        format!("config={:#x}", number("ConfigCode", &entry.config_code)?)
    } else if !entry.eventid_code.get().is_empty() {
        format!("eventid={:#x}", number("EventidCode", &entry.eventid_code)?)
    } else {
        format!(
            "event={:#x}",
            number("EventCode", &entry.event_code)? | number("ExtSel", &entry.ext_sel)? << 8
        )
    };
    let mut add = |term: &str, value: u64| {
        if value != 0 {
            terms += &format!(",{term}={value:#x}");
        }
    };
    add("umask", umask(entry)?);
    for (term, field, value) in [
        ("cmask", "CounterMask", &entry.counter_mask),
        ("inv", "Invert", &entry.invert),
        ("any", "AnyThread", &entry.any_thread),
        ("edge", "EdgeDetect", &entry.edge_detect),
        ("eq", "Equal", &entry.equal),
        ("ch_mask", "PortMask", &entry.port_mask),
        ("fc_mask", "FCMask", &entry.f_c_mask),
        ("type", "NodeType", &entry.node_type),
        ("rdwrmask", "RdWrMask", &entry.rd_wr_mask),
        ("enallcores", "EnAllCores", &entry.en_all_cores),
        ("enallslices", "EnAllSlices", &entry.en_all_slices),
        ("sliceid", "SliceId", &entry.slice_id),
        ("threadmask", "ThreadMask", &entry.thread_mask),
    ] {
        add(term, number(field, value)?);
    }
    if let Some(term) = msr_term(number("MSRIndex", &entry.m_s_r_index)?)? {
        add(term, number("MSRValue", &entry.m_s_r_value)?);
    }
    match entry.filter.get() {
        // The second of a box's two filter registers.
        "Filter1" if is_intels => add("config1", number("FILTER_VALUE", &entry.filter_value)? << 32),
        filter if !is_intels && !filter.is_empty() => terms += &format!(",{filter}"),
        _ => {}
    }
    Ok(terms)
}

/// `UMaskExt` holds the bits above the first eight, except where it only repeats the port and the class.
fn umask(entry: &Entry<'_>) -> Result<u64, Fault> {
    let is_repeated = number("PortMask", &entry.port_mask)? | number("FCMask", &entry.f_c_mask)? != 0;
    let high = if is_repeated { 0 } else { number("UMaskExt", &entry.u_mask_ext)? };
    Ok(number("UMask", &entry.u_mask)? | high << 8)
}

/// The term that sets an extra register.
fn msr_term(index: u64) -> Result<Option<&'static str>, Fault> {
    match index {
        0 => Ok(None),
        0x1a6 | 0x1a7 => Ok(Some("offcore_rsp")),
        0x3f6 => Ok(Some("ldlat")),
        0x3f7 => Ok(Some("frontend")),
        _ => Err(Fault::Unsupported(format!("needs the register {index:#x}, for which no term is known"))),
    }
}
