//! Breakpoints, kprobes and uprobes.

use super::pmu_events;
use super::resolver::Resolver;
use crate::event::Event;
use crate::host::pmu::PmuKind;
use crate::part::Part;
use crate::spec::syntax::{Breakpoint, NO_SPAN, Probe, Term, Word};
use perfev_core::abi::PERFEV_REASON_NO_PMU;
use perfev_core::error::{Error, Result};
use perfev_core::memory;
use perfev_core::uapi::{Attr, BREAK_ON_EXECUTE, BREAK_ON_READ, BREAK_ON_WRITE, TYPE_BREAKPOINT};
use perfev_sys::process;
use std::ffi::CString;

/// The default `bp_len` for code. x86 demands the length of a long, and the others that of an instruction.
const CODE_BREAKPOINT_BYTES: u64 = if cfg!(target_arch = "x86_64") { 8 } else { 4 };
/// The default `bp_len` for data.
const DATA_BREAKPOINT_BYTES: u64 = 4;

/// The event for a hardware breakpoint.
pub fn breakpoint(breakpoint: &Breakpoint<'_>) -> Event {
    let access = breakpoint.access.unwrap_or("rw");
    let bit_if = |letter: char, bit| if access.contains(letter) { bit } else { 0 };
    let bp_type = bit_if('r', BREAK_ON_READ) | bit_if('w', BREAK_ON_WRITE) | bit_if('x', BREAK_ON_EXECUTE);
    let default_length =
        if bp_type == BREAK_ON_EXECUTE { CODE_BREAKPOINT_BYTES } else { DATA_BREAKPOINT_BYTES };
    let attr = Attr {
        bp_type,
        config1: breakpoint.address,
        config2: breakpoint.length.unwrap_or(default_length),
        ..Attr::new(TYPE_BREAKPOINT, 0)
    };
    let part = Part::new("breakpoint", PmuKind::Software, attr);
    Event { description: "Hardware breakpoint".into(), ..Event::of(vec![part]) }
}

/// The event for a kprobe or a uprobe, on the PMU of that name.
pub fn probe(resolver: &mut Resolver<'_>, probe: &Probe<'_>, terms: &[Term<'_>]) -> Result<Event> {
    let pmu_name = if probe.is_uprobe { "uprobe" } else { "kprobe" };
    let Some(pmu) = resolver.pmu(pmu_name)? else {
        let option = if probe.is_uprobe { "CONFIG_UPROBE_EVENTS" } else { "CONFIG_KPROBE_EVENTS" };
        return Err(Error::new(
            PERFEV_REASON_NO_PMU,
            libc::ENOENT,
            format!("this kernel has no {pmu_name} PMU"),
        )
        .with_hint(format!("it takes Linux 4.17 or later, built with {option}")));
    };
    let mut event = if probe.is_retprobe {
        let retprobe = Term { key: Word { text: "retprobe", span: NO_SPAN }, value: None };
        let terms = memory::collect([retprobe].into_iter().chain(terms.iter().cloned()), "an event's terms")?;
        pmu_events::resolve(resolver, &pmu, None, 0, &terms)?
    } else {
        pmu_events::resolve(resolver, &pmu, None, 0, terms)?
    };
    event.description = if probe.is_uprobe { "User probe" } else { "Kernel probe" }.into();

    // config1 is `kprobe_func` or `uprobe_path`, and config2 is `probe_offset` or `kprobe_addr`.
    let part = &mut event.parts[0];
    part.attr.config1 = 0;
    part.attr.config2 = probe.offset;
    if !probe.target.is_empty() {
        part.set_probe(
            CString::new(probe.target).map_err(|_| Error::argument("a probe's place holds a NUL"))?,
        );
    }
    Ok(event)
}

/// Copies the symbol or path that a caller's attr points to, since the caller may free it before the open.
pub fn copy_place(part: &mut Part) -> Result<()> {
    if !part.is_probe() || part.attr.config1 == 0 {
        return Ok(());
    }
    match process::read_c_string(part.attr.config1) {
        Ok(place) => part.set_probe(place),
        // The attr may come from a recording or from another process, and only its open would need the place.
        Err(libc::EFAULT | libc::ENAMETOOLONG) => part.attr.config1 = 0,
        Err(errno) => return Err(Error::system(errno, "copy a probe's path")),
    }
    Ok(())
}
