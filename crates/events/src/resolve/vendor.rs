//! Names from the vendors' tables, and from Arm's architecture, as aliases of the PMUs that they are for.

use super::arm_names;
use super::generic::on_each_core;
use super::resolver::Resolver;
use crate::event::{Class, Event};
use crate::host::alias::{Alias, Info, Source};
use crate::host::cpus::CpuSet;
use crate::host::machine::Host;
use crate::host::pmu::{Pmu, PmuKind};
use crate::spec::parser::parse_number;
use crate::spec::syntax::Word;
use crate::tables::cpu_id::CpuId;
use crate::tables::entries::{Fault, TableEvent, TableFile, bad_table};
use crate::tables::{self, Files};
use perfev_core::abi::{
    PERFEV_EVENT_PER_PACKAGE, PERFEV_EVENT_SOME_CORES, PERFEV_EVENT_SOME_CPUS, PERFEV_EVENT_VENDOR,
    PERFEV_REASON_ABSENT_EVENT, PERFEV_REASON_NO_PMU,
};
use perfev_core::error::{Error, Result, quote};
use perfev_core::memory;
use perfev_core::uapi::{Attr, TYPE_RAW};
use std::rc::Rc;
use std::sync::Arc;

const ARM_DESCRIPTION: &str = "Event of Arm's PMU architecture";

/// The tables' event of this name on one PMU. libpfm4's `EVENT:A:B` is `event.a` with the unit mask of `event.b` too.
pub fn alias(resolver: &mut Resolver<'_>, pmu: &Pmu, name: &str) -> Result<Option<Alias>> {
    match alias_in(&resolver.tables_for(Some(pmu), Files::Likely)?, pmu, name)? {
        None => alias_in(&resolver.tables_for(Some(pmu), Files::All)?, pmu, name),
        found => Ok(found),
    }
}

/// The same for every PMU. A core type that has no table still has the architecture's events.
pub fn aliases(resolver: &mut Resolver<'_>, name: &str) -> Result<Vec<(Rc<Pmu>, Alias)>> {
    let mut pmus = resolver.all_pmus()?;
    pmus.retain(|pmu| pmu.kind != PmuKind::Software);
    let mut found = Vec::new();
    for which in [Files::Likely, Files::All] {
        for pmu in &pmus {
            let files = resolver.tables_for(Some(pmu), which)?;
            let alias = if files.is_empty() {
                architectural(resolver.host, pmu, name)
            } else {
                alias_in(&files, pmu, name)?
            };
            found.extend(alias.map(|alias| (Rc::clone(pmu), alias)));
        }
        if !found.is_empty() {
            break;
        }
    }
    Ok(found)
}

fn alias_in(files: &[Arc<TableFile>], pmu: &Pmu, name: &str) -> Result<Option<Alias>> {
    let find = |name: &str| {
        let on_pmu = |file| {
            Some((file, TableFile::events_named(file, name).iter().find(|event| event.owner.includes(pmu))?))
        };
        files.iter().map(Arc::as_ref).find_map(on_pmu).map(|(file, event)| alias_of(file, event)).transpose()
    };
    let name = name.to_ascii_lowercase();
    let Some((event, umasks)) = name.split_once(':') else { return find(&name) };
    let mut combined: Option<Alias> = None;
    for umask in umasks.split(':') {
        let Some(mut alias) = find(&format!("{event}.{umask}"))? else { return Ok(None) };
        if let Some(earlier) = &combined {
            let Some(terms) = with_both_umasks(&earlier.terms, &alias.terms) else { return Ok(None) };
            alias.terms = terms;
        }
        combined = Some(alias);
    }
    Ok(combined)
}

/// `None` unless the two differ in nothing else.
fn with_both_umasks(a: &str, b: &str) -> Option<String> {
    fn split(terms: &str) -> Option<(Vec<&str>, u64)> {
        let (umask, others): (Vec<&str>, Vec<&str>) =
            terms.split(',').partition(|term| term.starts_with("umask="));
        Some((others, parse_number(umask.first()?.strip_prefix("umask=")?)?))
    }
    let ((others, first), (same, second)) = (split(a)?, split(b)?);
    (others == same).then(|| format!("{},umask={:#x}", others.join(","), first | second))
}

/// A table's entry as an alias.
pub fn alias_of(file: &TableFile, event: &TableEvent) -> Result<Alias> {
    let name = quote(&event.name);
    let terms = event.terms.clone().map_err(|fault| match fault {
        Fault::Malformed(problem) => bad_table(&file.place, &format!("the event {name}"), &problem),
        Fault::Unsupported(why) => {
            Error::new(PERFEV_REASON_ABSENT_EVENT, libc::ENOENT, format!("{name} {why}"))
        }
    })?;
    let (scale, unit) =
        event.scale_unit.clone().map_or((1.0, String::new()), |given| (given.scale, given.unit));
    let flags = PERFEV_EVENT_VENDOR | if event.is_per_package { PERFEV_EVENT_PER_PACKAGE } else { 0 };
    let info = Info { scale, unit, flags, description: event.description.clone() };
    Ok(Alias {
        terms,
        source: Source::Table { file: Arc::clone(&file.place), name: event.name.clone(), info },
    })
}

/// Whether a PMU's aliases tell that its cores lack a common event. They do if the kernel has a name for it.
fn is_unimplemented(host: &Host, pmu: &Pmu, number: u64) -> bool {
    let is_named = match number {
        0x1..=0x1d => true,
        0x1f..=0x3f | 0x4000..=0x4006 => host.kernel_version() >= (5, 10),
        _ => false,
    };
    is_named && pmu.event_numbers().is_ok_and(|listed| !listed.is_empty() && !listed.contains(&number))
}

/// One of Arm's architectural events, on a core PMU of an Arm machine.
pub fn architectural(host: &Host, pmu: &Pmu, name: &str) -> Option<Alias> {
    let number =
        arm_names::plain_number(name).filter(|_| pmu.kind == PmuKind::Core && has_arm_cores(host))?;
    if is_unimplemented(host, pmu, number) {
        return None;
    }
    let info = Info { scale: 1.0, unit: String::new(), flags: 0, description: ARM_DESCRIPTION.to_owned() };
    let source = Source::Table { file: "Arm's architecture".into(), name: name.to_owned(), info };
    Some(Alias { terms: format!("config={number:#x}"), source })
}

fn has_arm_cores(host: &Host) -> bool {
    host.has_arm_cores() && CpuId::of(host, None).is_none_or(|id| id.is_arm()) && !host.has_other_cores()
}

/// An Arm event by its number alone: an architectural one, or with `is_hidden` also one from the CPUs' tables.
pub fn on_any_arm_core(resolver: &mut Resolver<'_>, name: &str, is_hidden: bool) -> Result<Option<Event>> {
    if !has_arm_cores(resolver.host) {
        return Ok(None);
    }
    if let Some(number) = arm_names::plain_number(name) {
        if !is_hidden && resolver.cores()?.iter().any(|core| is_unimplemented(resolver.host, core, number)) {
            return Err(Error::new(
                PERFEV_REASON_ABSENT_EVENT,
                libc::ENOENT,
                format!("this machine's cores do not implement {}", quote(name)),
            )
            .with_hint("`perfev list` marks the events that open here"));
        }
        let parts = on_each_core(resolver, Attr::new(TYPE_RAW, number))?;
        return Ok(Some(Event {
            description: ARM_DESCRIPTION.into(),
            class: Class::ArmNumber,
            ..Event::of(parts)
        }));
    }
    if is_hidden { by_each_cpus_table(resolver, &name.to_ascii_lowercase()) } else { Ok(None) }
}

/// Without sysfs, an event opens CPU by CPU. It is kept to the CPUs whose tables give it the same number.
fn by_each_cpus_table(resolver: &mut Resolver<'_>, name: &str) -> Result<Option<Event>> {
    let mut first: Option<(u64, String)> = None;
    let (mut cpus, mut others) = (CpuSet::default(), CpuSet::default());
    let given = resolver.host.cpu_id.as_ref().and_then(|_| resolver.cpu_id(None));
    for (cpu, own) in CpuId::of_each_cpu(resolver.host) {
        let files = resolver.tables_of(Some(given.as_ref().unwrap_or(&own)), Files::Likely)?;
        let entry = files.iter().flat_map(|file| file.events_named(name)).find(|entry| entry.owner.is_core());
        let number = entry.and_then(|entry| parse_number(entry.terms.as_ref().ok()?.strip_prefix("event=")?));
        let is_alike = entry.zip(number).is_some_and(|(entry, number)| {
            first.get_or_insert_with(|| (number, entry.description.clone())).0 == number
        });
        if is_alike { &mut cpus } else { &mut others }.insert(cpu);
    }
    let Some((number, description)) = first else { return Ok(None) };
    let mut event = Event::of(on_each_core(resolver, Attr::new(TYPE_RAW, number))?);
    event.description = description.into();
    event.flags = PERFEV_EVENT_VENDOR;
    if !others.is_empty() {
        event.parts.iter_mut().for_each(|part| part.cpus = Some(cpus.within(part.cpus.as_ref())));
        event.flags |= PERFEV_EVENT_SOME_CPUS;
        event.compromise(
            PERFEV_EVENT_SOME_CORES,
            &format!("CPU {others} does not have it, so it is not counted there"),
        );
    }
    Ok(Some(event))
}

/// The names of the tables' events on one PMU.
pub fn names_on(resolver: &mut Resolver<'_>, pmu: &Pmu) -> Result<Vec<String>> {
    let files = resolver.tables_for(Some(pmu), Files::All)?;
    let events = files.iter().flat_map(|file| &file.events).filter(|event| event.owner.includes(pmu));
    memory::collect(events.map(|event| event.name.clone()), "the names of events")
}

/// The tables of each core type, or of the first CPU where there is no core PMU.
pub fn tables_of_cores(resolver: &mut Resolver<'_>) -> Result<Vec<Arc<TableFile>>> {
    let mut files = resolver.tables_for(None, Files::All)?;
    for core in resolver.cores()?.iter() {
        let of_core = resolver.tables_for(Some(core), Files::All)?;
        let new: Vec<_> =
            of_core.into_iter().filter(|file| !files.iter().any(|known| Arc::ptr_eq(known, file))).collect();
        files.extend(new);
    }
    Ok(files)
}

/// Every name that a misspelt one may have been meant as.
pub fn names(resolver: &mut Resolver<'_>) -> Result<Vec<String>> {
    let files = tables_of_cores(resolver)?;
    let in_tables = files.iter().flat_map(|file| &file.events).map(|event| event.name.clone());
    let architectural = has_arm_cores(resolver.host).then(arm_names::plain_names).into_iter().flatten();
    memory::collect(in_tables.chain(architectural), "the names of events")
}

/// The error for a name that the CPU's table has, on a machine without the PMU for it.
pub fn absence(resolver: &mut Resolver<'_>, name: &Word<'_>) -> Option<Error> {
    let files = match tables_of_cores(resolver) {
        Ok(files) => files,
        Err(error) => return Some(error),
    };
    let lower = name.text.to_ascii_lowercase().replacen(':', ".", 1);
    let owner = &files.iter().find_map(|file| file.events_named(&lower).first())?.owner;
    let pmu = if owner.unit.is_empty() {
        "a core PMU".to_owned()
    } else {
        format!("the PMU {}", quote(&owner.unit))
    };
    let message = format!("{} needs {pmu}, which this machine lacks", quote(name.text));
    let hint =
        "most virtual machines have none, and an uncore PMU needs its driver; `perfev doctor` lists the PMUs";
    Some(Error::new(PERFEV_REASON_NO_PMU, libc::ENOENT, message).with_hint(hint).at(&name.span))
}

/// Where to get a table, if the name looks like a vendor's and this CPU has none.
pub fn hint_without_table(resolver: &mut Resolver<'_>, name: &str) -> Option<String> {
    let is_missing =
        name.contains(['.', '_']) && tables_of_cores(resolver).is_ok_and(|files| files.is_empty());
    is_missing.then(|| tables::hint_without_table(resolver.host, resolver.cpu_id(None).as_ref()))
}
