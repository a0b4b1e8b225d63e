//! Uprobes by a function's name, and USDT probes: from the file's symbols and notes to offsets.

use super::errors::unknown;
use super::probes;
use super::resolver::Resolver;
use crate::event::Event;
use crate::spec::suggest::did_you_mean;
use crate::spec::syntax::{NamedProbe, Probe, Term};
use perfev_core::abi::{PERFEV_REASON_UNKNOWN_EVENT, PERFEV_REASON_UNSUPPORTED};
use perfev_core::error::{Error, OsError, Result, quote};
use perfev_core::memory;
use perfev_elf::{Elf, Folders, Symbol, Symbols, usdt};
use std::path::Path;

/// Where the uprobe PMU's `config` has the offset of a USDT probe's semaphore.
const REF_CTR_SHIFT: u32 = 32;
/// More than a probe in an inlined function has, and few enough to open.
const MAX_PLACES: usize = u8::MAX as usize;

/// An instruction to probe, by offsets in the file.
#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
struct Place {
    offset: u64,
    /// 0 without one.
    semaphore: u64,
}

/// An event with a part for each place that has the name.
pub fn resolve(resolver: &mut Resolver<'_>, probe: &NamedProbe<'_>, terms: &[Term<'_>]) -> Result<Event> {
    let file = open(probe)?;
    let mut places = match probe.provider {
        Some(provider) => usdt_places(&file, probe, provider)?,
        None => function_places(&file, probe, resolver.host.root.as_deref())?,
    };
    places.sort_unstable();
    places.dedup();
    if places.len() > MAX_PLACES {
        return Err(Error::limit(format!("{} is in more than {MAX_PLACES} places", quote(probe.name.text))));
    }
    let by_offset =
        Probe { is_uprobe: true, is_retprobe: probe.is_retprobe, target: probe.path.text, offset: 0 };
    let mut event = probes::probe(resolver, &by_offset, terms)?;
    let template = event.parts.remove(0);
    for (index, place) in places.into_iter().enumerate() {
        let mut part = template.clone();
        part.attr.config2 = place.offset;
        part.attr.config |= place.semaphore << REF_CTR_SHIFT;
        part.scaling_group = index as u8;
        event.parts.push(part);
    }
    Ok(event)
}

fn open(probe: &NamedProbe<'_>) -> Result<Elf> {
    let path = Path::new(probe.path.text);
    Elf::open(path)?.ok_or_else(|| {
        let errno = crate::host::open_file(path).err().and_then(|error| error.raw_os_error());
        let cause = errno.map_or("it is not an ELF file".to_owned(), |errno| OsError(errno).to_string());
        let message = format!("cannot read the names in {}: {cause}", quote(probe.path.text));
        Error::new(PERFEV_REASON_UNKNOWN_EVENT, errno.unwrap_or(libc::ENOEXEC), message)
            .with_hint("give the path of a program or a shared library")
            .at(&probe.path.span)
    })
}

fn usdt_places(file: &Elf, probe: &NamedProbe<'_>, provider: &str) -> Result<Vec<Place>> {
    let sites = usdt::sites(file)?;
    // DTrace spells two underscores as a dash.
    let name = probe.name.text.replace('-', "__");
    let wanted = sites.iter().filter(|site| site.provider == provider && site.name == name);
    let places = wanted.map(|site| Place { offset: site.offset, semaphore: site.semaphore_offset });
    let places = memory::collect(places, "a probe's places")?;
    if places.is_empty() {
        let known =
            memory::collect(sites.iter().map(|site| format!("{}:{}", site.provider, site.name)), "probes")?;
        let otherwise =
            if known.is_empty() { "the file has none" } else { "`readelf --notes` lists the file's" };
        return Err(unknown(
            "USDT probe",
            &probe.name,
            did_you_mean(&format!("{provider}:{name}"), &known, otherwise),
        ));
    }
    Ok(places)
}

/// The functions of the file itself, of its separate debug file, and of its MiniDebugInfo.
fn functions_of(file: &Elf, path: &Path, root: Option<&Path>) -> Result<Symbols> {
    let mut symbols = Symbols::default();
    symbols.add_tables_of(file)?;
    let folders = Folders { roots: vec![root.unwrap_or(Path::new("/")).to_owned()], cache: None };
    let debug_file = folders.debug_file(file, &path.canonicalize().unwrap_or_default())?;
    for other in [debug_file, file.mini_debug_info()?].into_iter().flatten() {
        symbols.add_tables_of(&other)?;
    }
    symbols.list.retain(|symbol| symbol.is_code);
    Ok(symbols)
}

/// Whether a symbol is the function: as it is, before its version, or as a mangled `a::b::name`.
fn is_named(symbol: &[u8], name: &str, mangled: &str) -> bool {
    let after = |start: &str| symbol.strip_prefix(start.as_bytes());
    after(name).is_some_and(|rest| rest.is_empty() || rest.starts_with(b"@"))
        // A part that the compiler has split off, such as `.cold`, is entered by no call.
        || !symbol.contains(&b'.') && ["_Z", "_ZL", "_ZN", "_ZNK"].iter().any(|prefix| {
            let is_nested = prefix.contains('N');
            let rest = after(prefix).and_then(|rest| rest.strip_prefix(mangled.as_bytes()));
            let ends_name = |rest: &[u8]| [&b"E"[..], b"I", b"B", b"17h"].iter().any(|end| rest.starts_with(end));
            is_nested == name.contains("::") && rest.is_some_and(|rest| !is_nested || ends_name(rest))
        })
}

fn function_places(file: &Elf, probe: &NamedProbe<'_>, root: Option<&Path>) -> Result<Vec<Place>> {
    let name = probe.name.text;
    let symbols = functions_of(file, Path::new(probe.path.text), root)?;
    let mangled: String = name.split("::").map(|word| format!("{}{word}", word.len())).collect();
    let found: Vec<&Symbol> =
        symbols.list.iter().filter(|symbol| is_named(symbols.name(symbol), name, &mangled)).collect();
    let refusal = |problem: &str, hint: &'static str| {
        let message = format!("{} {problem}", quote(name));
        Error::new(PERFEV_REASON_UNSUPPORTED, libc::EINVAL, message).with_hint(hint).at(&probe.name.span)
    };
    if found.iter().any(|symbol| symbol.is_indirect) {
        let hint = "probe the variant that this CPU runs; the file's debug symbols have their names";
        return Err(refusal("is an indirect function, whose code only chooses the real one", hint));
    }
    if found.iter().any(|symbol| symbol.size != 0 && probe.offset >= symbol.size) {
        return Err(refusal("ends before that offset", "the offset counts from the function's start"));
    }
    let place = |symbol: &&Symbol| {
        Some(Place { offset: file.offset_of(symbol.start.checked_add(probe.offset)?)?, semaphore: 0 })
    };
    let places: Vec<Place> = found.iter().filter_map(place).collect();
    if places.is_empty() {
        let known = memory::collect(
            symbols.list.iter().filter_map(|symbol| str::from_utf8(symbols.name(symbol)).ok()),
            "names",
        )?;
        let otherwise = "it may be inlined, or in a library, or the file may be stripped";
        return Err(unknown("function", &probe.name, did_you_mean(name, &known, otherwise)));
    }
    Ok(places)
}
