//! Events that name no PMU: generic names, raw numbers and bare attrs. On a hybrid CPU, those for the cores get
//! a part for each core type.

use super::errors::unknown;
use super::names::{self, Generic};
use super::resolver::Resolver;
use crate::event::{Class, Event};
use crate::host::pmu::{Pmu, PmuKind};
use crate::part::Part;
use crate::spec::parser::parse_hex;
use crate::spec::pfm;
use crate::spec::syntax::Word;
use perfev_core::error::{Error, Result};
use perfev_core::uapi::{Attr, PMU_TYPE_SHIFT, TYPE_HARDWARE, TYPE_HW_CACHE, TYPE_RAW, TYPE_SOFTWARE};

/// The event for a generic name; `None` if the name is not one.
pub fn resolve(resolver: &mut Resolver<'_>, name: &Word<'_>) -> Result<Option<Event>> {
    let other_spelling = || mobile_raw(resolver, name.text).or_else(|| pfm_name(resolver, name.text));
    let Some(generic) = names::generic(name.text).or_else(other_spelling) else {
        return Ok(None);
    };
    let attr = attr_for(resolver, generic, name)?;
    let class = if matches!(generic, Generic::ArmNumber(_)) { Class::ArmNumber } else { Class::Plain };
    let parts = if attr.kind == TYPE_SOFTWARE {
        vec![Part::software(attr.config)]
    } else {
        on_each_core(resolver, attr)?
    };
    Ok(Some(Event { description: generic.description().into(), class, ..Event::of(parts) }))
}

/// `0xNNN`, the mobile tools' spelling of `rNNN`.
fn mobile_raw(resolver: &Resolver<'_>, name: &str) -> Option<Generic> {
    if !resolver.takes_mobile_names() {
        return None;
    }
    parse_hex(name.strip_prefix("0x")?).map(Generic::raw)
}

fn pfm_name(resolver: &Resolver<'_>, name: &str) -> Option<Generic> {
    if resolver.takes_pfm_names() { names::generic(&pfm::generic_spelling(name)) } else { None }
}

/// The attr for what `name` was found to mean.
pub fn attr_for(resolver: &Resolver<'_>, generic: Generic, name: &Word<'_>) -> Result<Attr> {
    match generic {
        Generic::Known { kind, config, .. } => Ok(Attr::new(kind, config)),
        Generic::ArmNumber(config) => Ok(Attr::new(TYPE_RAW, config)),
        Generic::ImpossibleCache(config) if resolver.takes_mobile_names() => {
            Ok(Attr::new(TYPE_HW_CACHE, config))
        }
        Generic::ImpossibleCache(_) => {
            let hint = "this cache has no such operation; PERFEV_HOST_MOBILE_NAMES takes the name anyway, as simpleperf does";
            Err(unknown("event", name, hint.to_owned()))
        }
    }
}

/// The part for a generic or raw attr on one core PMU. If there are several, the attr is made to name this one.
pub fn on_core(resolver: &mut Resolver<'_>, core: &Pmu, mut attr: Attr) -> Result<Part> {
    let is_hybrid = resolver.cores()?.len() > 1;
    if !is_hybrid {
        return Ok(Part::new(&core.name, core.kind, attr));
    }
    if attr.kind == TYPE_RAW {
        attr.kind = core.type_number;
    } else {
        attr.config |= u64::from(core.type_number) << PMU_TYPE_SHIFT;
    }
    Ok(Part::on(core, attr))
}

/// SELinux hides the PMUs' folders or files from hiperf on OpenHarmony, and from `shell` and `run-as` on Android.
pub fn is_hidden(error: &Error) -> bool {
    matches!(error.errno, libc::EACCES | libc::EPERM)
}

/// A part for each core PMU. Left alone, the kernel would count the event on one core type only.
pub fn on_each_core(resolver: &mut Resolver<'_>, attr: Attr) -> Result<Vec<Part>> {
    let cores = match resolver.cores() {
        // Opened on a CPU, the event goes to that CPU's PMU, whichever that is.
        Err(error) if is_hidden(&error) => {
            return Ok(vec![Part { needs_cpu: true, ..Part::new("cpu", PmuKind::Core, attr) }]);
        }
        cores => cores?,
    };
    if cores.is_empty() {
        return Ok(vec![Part::new("cpu", PmuKind::Core, attr)]);
    }
    cores.iter().map(|core| on_core(resolver, core, attr)).collect()
}

/// The parts for an attr that names its PMU by number only.
pub fn parts_for_attr(resolver: &mut Resolver<'_>, attr: Attr) -> Result<Vec<Part>> {
    let pmu_type =
        if attr.is_generic_hardware() { (attr.config >> PMU_TYPE_SHIFT) as u32 } else { attr.kind };
    let is_for_any_core = match attr.kind {
        TYPE_HARDWARE | TYPE_HW_CACHE => pmu_type == 0,
        // This type is "raw" on most machines, but one core type's own on a hybrid Intel.
        TYPE_RAW => match resolver.cores() {
            Err(error) if is_hidden(&error) => true,
            cores => cores?.iter().all(|core| core.type_number != TYPE_RAW),
        },
        _ => false,
    };
    if is_for_any_core {
        return on_each_core(resolver, attr);
    }
    let fixed = Part::of_fixed_type(attr);
    let is_software = fixed.as_ref().is_some_and(|part| part.kind == PmuKind::Software);
    let pmus = match (!is_software).then(|| resolver.all_pmus()).transpose() {
        Err(error) if is_hidden(&error) => None,
        pmus => pmus?,
    };
    if let Some(pmu) = pmus.iter().flatten().find(|pmu| pmu.type_number == pmu_type) {
        return Ok(vec![Part::on(pmu, attr)]);
    }
    Ok(vec![fixed.unwrap_or_else(|| Part::new(&format!("type {}", attr.kind), PmuKind::Other, attr))])
}
