//! The symbols of the kernel and its modules, from kallsyms.
//!
//! Both are placed anew at each boot, so an address is moved by the distance between where its code was then and
//! where it is in the listing.

use super::table::SymbolTable;
use crate::dsos::Dso;
use crate::finder::Finder;
use crate::names::{Name, Names, base_name};
use perfev_core::abi::PERFEV_FEATURE_OSRELEASE;
use perfev_core::error::{Error, Result};
use perfev_data::file::KERNEL_NAME;
use perfev_elf::{Binding, CacheEntry, Symbols};
use perfev_events::host::{self, Module};
use perfev_sys::process;
use std::io::{BufRead, BufReader};

/// kallsyms gives no sizes, and no function is longer than this.
const MAX_FUNCTION_BYTES: u64 = 256 << 10;

/// One kallsyms.
struct Listing {
    image: SymbolTable,
    modules: SymbolTable,
    /// Where the reference symbol is; 0 if it is not listed.
    reference_address: u64,
    /// `None` unless the listing is the running kernel's.
    loaded: Option<Vec<Module>>,
}

/// The kernel's symbols, which are read when they are first wanted.
#[derive(Default)]
pub struct KernelSymbols {
    /// The image's mapping names one symbol, and has its address for an offset.
    reference: Vec<u8>,
    recorded_reference_address: u64,
    listing: Option<Option<Listing>>,
}

/// Whether the recording was made on the build of the kernel that is running.
pub fn is_running(finder: &Finder) -> bool {
    let Some(features) = &finder.features else { return true };
    match finder.listed_id(KERNEL_NAME.as_bytes()) {
        Some(id) => finder.host.kernel_file_id(KERNEL_NAME.as_bytes()).is_some_and(|own| own.matches(&id)),
        None => features.text(PERFEV_FEATURE_OSRELEASE) == Some(process::system_names().release),
    }
}

/// `[name]`, or a path such as `/lib/modules/…/name.ko.xz`.
fn module_name(path: &[u8]) -> String {
    let name = String::from_utf8_lossy(base_name(path));
    name.trim_matches(['[', ']']).split(".ko").next().unwrap_or_default().replace('-', "_")
}

impl KernelSymbols {
    pub fn note_image(&mut self, reference: &[u8], address: u64) {
        self.reference = if reference.is_empty() { b"_text" } else { reference }.to_vec();
        self.recorded_reference_address = address;
    }

    pub fn find(
        &mut self,
        finder: &mut Finder,
        dso: &Dso,
        address: u64,
        names: &mut Names,
    ) -> Result<Option<(Name, u64)>> {
        if self.listing.is_none() {
            self.listing = Some(self.read(finder)?);
        }
        let Some(Some(listing)) = &mut self.listing else { return Ok(None) };
        let is_placed = self.recorded_reference_address != 0 && listing.reference_address != 0;
        let moved_by = if is_placed {
            listing.reference_address.wrapping_sub(self.recorded_reference_address)
        } else {
            0
        };
        let path = names.bytes(dso.path);
        let is_image = path == KERNEL_NAME.as_bytes();
        let module_moved_by = match &listing.loaded {
            Some(loaded) if !is_image => {
                let name = module_name(path);
                let now = finder.host.kernel_file_id(format!("[{name}]").as_bytes());
                let is_same_build =
                    finder.listed_id(path).zip(now).is_none_or(|(then, now)| then.matches(&now));
                let module = loaded.iter().find(|module| module.name == name).filter(|_| is_same_build);
                module.map(|module| module.start.wrapping_sub(dso.mapping.start))
            }
            // If the image has not moved, the listing is of the same boot.
            _ => (moved_by == 0).then_some(0),
        };
        if is_image && let Some(symbol) = listing.image.find(address.wrapping_add(moved_by), names)? {
            return Ok(Some(symbol));
        }
        module_moved_by
            .map_or(Ok(None), |distance| listing.modules.find(address.wrapping_add(distance), names))
    }

    fn read(&self, finder: &mut Finder) -> Result<Option<Listing>> {
        if let Some(text) = finder.features.as_ref().and_then(|features| features.kallsyms()) {
            return self.parse(text, false).map(Some);
        }
        let mut problem = "the recording is of another kernel than the one that is running";
        if is_running(finder) {
            let path = finder.host.path("/proc/kallsyms");
            if let Some(file) = host::open_unless_short(&path)? {
                let listing = self.parse(BufReader::with_capacity(32 << 10, file), finder.is_live())?;
                if !listing.image.is_empty() {
                    return Ok(Some(Listing { loaded: Some(finder.host.modules()?), ..listing }));
                }
            }
            problem = "kernel.kptr_restrict hides /proc/kallsyms from this user";
        }
        if let Some((cache, id)) = finder.cache.as_ref().zip(finder.listed_id(KERNEL_NAME.as_bytes()))
            && let Some(image) = cache.open(&id, CacheEntry::Kallsyms)?
        {
            return self.parse(BufReader::with_capacity(32 << 10, image.cursor()), false).map(Some);
        }
        finder.warnings.add(&format!("{problem}, so the kernel's code has no names"));
        Ok(None)
    }

    /// Each line is `ADDRESS TYPE NAME`, and then perhaps a tab and a module. BPF programs come and go, so those of a
    /// listing are only right for a live machine.
    fn parse(&self, mut text: impl BufRead, with_bpf: bool) -> Result<Listing> {
        let mut image = Symbols::default();
        let mut modules = Symbols::default();
        let mut reference_address = 0;
        let mut line = Vec::new();
        let failed =
            |error: std::io::Error| Error::system(error.raw_os_error().unwrap_or(libc::EIO), "read kallsyms");
        while {
            line.clear();
            std::io::Read::take(&mut text, 4096).read_until(b'\n', &mut line).map_err(failed)? != 0
        } {
            let mut columns = str::from_utf8(&line).unwrap_or_default().split_ascii_whitespace();
            let (Some(address), Some(kind), Some(name)) = (columns.next(), columns.next(), columns.next())
            else {
                continue;
            };
            let Ok(start @ 1..) = u64::from_str_radix(address, 16) else { continue };
            let symbols = match columns.next() {
                None => &mut image,
                Some("[bpf]") if !with_bpf => continue,
                Some(_) => &mut modules,
            };
            if name.as_bytes() == self.reference {
                reference_address = start;
            }
            let binding = match kind {
                _ if name.starts_with('$') => continue,
                "W" | "w" | "V" | "v" => Binding::Weak,
                _ if kind.starts_with(|letter: char| letter.is_ascii_lowercase()) => Binding::Local,
                _ => Binding::Global,
            };
            symbols.add(name.as_bytes(), start, 0, binding)?;
            if let Some(symbol) = symbols.list.last_mut() {
                symbol.limit = start.saturating_add(MAX_FUNCTION_BYTES);
            }
        }
        Ok(Listing {
            image: SymbolTable::new(image)?,
            modules: SymbolTable::new(modules)?,
            reference_address,
            loaded: None,
        })
    }
}
