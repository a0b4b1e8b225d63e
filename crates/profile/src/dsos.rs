//! The mapped files, which perf calls DSOs: where each one's symbols are, and whether they can be trusted.

use crate::names::{Name, Names};
use crate::processes::Map;
use crate::symbol_sources;
use crate::symbol_table::SymbolTable;
use perfev_core::abi::PERFEV_FEATURE_OSRELEASE;
use perfev_core::error::{Error, Result, quote};
use perfev_core::memory;
use perfev_data::elf::{self, Elf, Segment};
use perfev_data::file::{Features, KERNEL_NAME};
use perfev_events::host::{self, Host};
use perfev_sys::process;
use rustc_hash::FxHashMap;
use std::ffi::OsStr;
use std::io;
use std::os::unix::ffi::OsStrExt;
use std::path::Path;
use std::sync::Arc;

/// What an address belongs to, as perf's `addr_location`.
#[derive(Clone, Copy)]
pub struct AddrLocation {
    pub path: Name,
    pub short_name: Name,
    /// The address itself, if no file is behind the mapping.
    pub file_offset: u64,
    /// With the distance from its start.
    pub symbol: Option<(Name, u64)>,
}

/// The symbols of a DSO, and what turns a sampled address into one of theirs.
enum Symbols {
    /// No address has needed them yet.
    Unread,
    /// The file is gone, is not the one that was recorded, or this build reads no symbols.
    Missing,
    Elf {
        table: SymbolTable,
        segments: Vec<Segment>,
    },
    /// The kernel's image and all of its modules share one table, which is `Dsos::kernel`.
    Kernel,
}

/// The running kernel's symbols.
struct KernelSymbols {
    table: SymbolTable,
    /// Where its text starts now. It may have been placed elsewhere at the time of the recording.
    text_start: u64,
}

/// A mapped file, or a kind of memory such as `[anon]`.
struct Dso {
    path: Name,
    short_name: Name,
    is_file: bool,
    in_kernel: bool,
    /// From its MMAP2 record; usually empty.
    build_id: Vec<u8>,
    symbols: Symbols,
}

/// Every DSO that has been mapped, each known by its index.
pub struct Dsos {
    host: Host,
    /// Only for a recording.
    features: Option<Arc<Features>>,
    list: Vec<Dso>,
    /// By path and build id.
    indices: FxHashMap<(Name, Name), usize>,
    kernel: Option<KernelSymbols>,
}

/// perf cuts an id to 20 bytes, and old versions padded a shorter one to that.
fn same_build(recorded: &[u8], actual: Option<&[u8]>) -> bool {
    let padded = |id: &[u8]| id.iter().copied().chain(std::iter::repeat(0)).take(20).collect::<Vec<u8>>();
    recorded.is_empty() || actual.is_some_and(|actual| padded(actual) == padded(recorded))
}

fn hex(bytes: &[u8]) -> String {
    bytes.iter().map(|byte| format!("{byte:02x}")).collect()
}

/// A file that is missing or forbidden only has no names. Running out of descriptors or memory is an error.
fn opened<T>(path: &Path, result: io::Result<T>) -> Result<Option<T>> {
    match result.as_ref().map_err(io::Error::raw_os_error) {
        Err(Some(errno @ (libc::EMFILE | libc::ENFILE | libc::ENOMEM))) => {
            Err(Error::system(errno, &format!("read the symbols of {}", quote(&path.to_string_lossy()))))
        }
        _ => Ok(result.ok()),
    }
}

/// The address that the file's own symbols use for an offset, which may lie in the zeros after a segment.
fn linked_address(segments: &[Segment], offset: u64) -> Option<u64> {
    let within = |len: fn(&Segment) -> u64| {
        segments.iter().rfind(|segment| offset.wrapping_sub(segment.offset) < len(segment))
    };
    let segment = within(|segment| segment.file_bytes).or_else(|| within(|segment| segment.memory_bytes))?;
    Some(segment.address.wrapping_add(offset.wrapping_sub(segment.offset)))
}

impl Dsos {
    pub fn new(host: Host, features: Option<Arc<Features>>) -> Self {
        Self { host, features, list: Vec::new(), indices: FxHashMap::default(), kernel: None }
    }

    /// The index of a DSO, which is added if it is new.
    pub fn add(&mut self, path: &[u8], build_id: &[u8], in_kernel: bool, names: &mut Names) -> Result<usize> {
        const WHAT: &str = "the list of mapped files";
        let path = if path.starts_with(KERNEL_NAME.as_bytes()) { KERNEL_NAME.as_bytes() } else { path };
        let key = (names.intern(path), names.intern(hex(build_id).as_bytes()));
        if let Some(&index) = self.indices.get(&key) {
            return Ok(index);
        }
        let is_file = path.starts_with(b"/") && !path.starts_with(b"//");
        let short_name = match path {
            b"//anon" => b"[anon]",
            _ if is_file => path.rsplit(|&byte| byte == b'/').next().unwrap_or(path),
            _ => path,
        };
        let dso = Dso {
            path: key.0,
            short_name: names.intern(short_name),
            is_file,
            in_kernel,
            build_id: build_id.to_vec(),
            symbols: if cfg!(feature = "symbols") { Symbols::Unread } else { Symbols::Missing },
        };
        self.indices.try_reserve(1).map_err(|_| Error::no_memory(WHAT))?;
        memory::push(&mut self.list, dso, WHAT)?;
        self.indices.insert(key, self.list.len() - 1);
        Ok(self.list.len() - 1)
    }

    pub fn is_file(&self, dso: usize) -> bool {
        self.list[dso].is_file
    }

    /// What an address in a mapping belongs to. Symbols are read when they are first wanted.
    pub fn locate(
        &mut self,
        map: &Map,
        address: u64,
        wants_symbol: bool,
        names: &mut Names,
    ) -> Result<AddrLocation> {
        let mut dso = map.dso;
        let mut symbol = None;
        if let Some(file) = map.continues {
            symbol = self.symbol(file.dso, file.start, file.offset, address, names)?;
            dso = if symbol.is_some() { file.dso } else { dso };
        }
        if symbol.is_none() && wants_symbol {
            symbol = self.symbol(map.dso, map.start, map.offset, address, names)?;
        }
        let Dso { path, short_name, is_file, .. } = self.list[dso];
        let file_offset = if is_file { map.offset.wrapping_add(address - map.start) } else { address };
        Ok(AddrLocation { path, short_name, file_offset, symbol })
    }

    /// For an address in or after a mapping of `dso` at `start` and `offset`.
    fn symbol(
        &mut self,
        dso: usize,
        start: u64,
        offset: u64,
        address: u64,
        names: &mut Names,
    ) -> Result<Option<(Name, u64)>> {
        if matches!(self.list[dso].symbols, Symbols::Unread) {
            self.list[dso].symbols = if self.list[dso].in_kernel {
                self.read_kernel()?
            } else {
                self.read_file(&self.list[dso], names)?
            };
        }
        let Dso { symbols, path, .. } = &mut self.list[dso];
        Ok(match (symbols, &mut self.kernel) {
            (Symbols::Elf { table, segments }, _) => {
                linked_address(segments, offset.wrapping_add(address - start))
                    .and_then(|at| table.find(at, names))
            }
            (Symbols::Kernel, Some(kernel)) => {
                // The image's mapping has the address of its first symbol for an offset.
                let is_image = offset != 0 && names.get(*path).to_bytes() == KERNEL_NAME.as_bytes();
                let moved_by = if is_image { kernel.text_start.wrapping_sub(offset) } else { 0 };
                kernel.table.find(address.wrapping_add(moved_by), names)
            }
            _ => None,
        })
    }

    /// The build id that a recording lists for a path; empty if it lists none.
    fn listed_build_id(&self, path: &[u8]) -> Vec<u8> {
        self.features.as_ref().and_then(|features| features.build_id(path)).unwrap_or_default()
    }

    /// A binary that has been rebuilt since the recording would give wrong names, which is worse than none.
    fn read_file(&self, dso: &Dso, names: &Names) -> Result<Symbols> {
        if !dso.is_file {
            return Ok(Symbols::Missing);
        }
        let recorded_path = names.get(dso.path).to_bytes();
        let recorded_id =
            if dso.build_id.is_empty() { self.listed_build_id(recorded_path) } else { dso.build_id.clone() };
        let path = self.host.file_path(OsStr::from_bytes(recorded_path));
        let Some(mut file) = opened(&path, elf::open(&path))? else { return Ok(Symbols::Missing) };
        let Some(elf) = Elf::parse(&file).filter(|elf| same_build(&recorded_id, elf.build_id.as_deref()))
        else {
            return memory::check_shortage("a file's headers").map(|()| Symbols::Missing);
        };
        if let Some((first, rest)) = hex(elf.build_id.as_deref().unwrap_or_default()).split_at_checked(2) {
            let debug_path = self.host.path(&format!("/usr/lib/debug/.build-id/{first}/{rest}.debug"));
            file = opened(&debug_path, elf::open(&debug_path))?.unwrap_or(file);
        }
        Ok(Symbols::Elf { table: symbol_sources::read_elf(&file)?, segments: elf.segments })
    }

    /// Only if the recording was made on the kernel that is running, and this user may see its addresses.
    fn read_kernel(&mut self) -> Result<Symbols> {
        if self.kernel.is_some() {
            return Ok(Symbols::Kernel);
        }
        let path = self.host.path("/proc/kallsyms");
        let Some(file) = opened(&path, host::open_file(&path))? else { return Ok(Symbols::Missing) };
        match self.host.kernel_start() {
            Some((_, text_start @ 1..)) if self.is_recorded_kernel() => {
                self.kernel = Some(KernelSymbols { table: symbol_sources::read_kallsyms(file)?, text_start });
                Ok(Symbols::Kernel)
            }
            _ => Ok(Symbols::Missing),
        }
    }

    fn is_recorded_kernel(&self) -> bool {
        let Some(features) = &self.features else { return true };
        let recorded_id = self.listed_build_id(KERNEL_NAME.as_bytes());
        if recorded_id.is_empty() {
            let release = process::system_names().release;
            return features.text(PERFEV_FEATURE_OSRELEASE) == Some(release);
        }
        same_build(&recorded_id, elf::kernel_build_id(&self.host).as_deref())
    }
}
