//! From an address in a mapping to a symbol, in ELF files and in the kernel.

use super::maps::Map;
use super::names::{FastMap, Name, Names};
use crate::abi::PERFEV_FEATURE_OSRELEASE;
use crate::error::Error;
use crate::file::{Features, KERNEL_NAME};
use crate::host::{Elf, Host, Segment};
use crate::sys::{check_room, check_room_beside, process};
use std::collections::{BTreeMap, TryReserveError};
use std::ffi::OsStr;
use std::os::unix::ffi::OsStrExt;
use std::path::{Path, PathBuf};
use std::sync::Arc;

/// Addresses outside any symbol of known size are remembered one by one, up to this many for each file.
const MAX_SINGLE_ADDRESSES: usize = 1 << 16;

#[derive(Clone, Copy)]
pub struct Place {
    pub path: Name,
    pub short_name: Name,
    pub file_offset: u64,
    /// With the distance from its start.
    pub symbol: Option<(Name, u64)>,
}

/// Where a file's symbols are, once it is known that they can be trusted.
enum Table {
    Elf {
        path: PathBuf,
        segments: Vec<Segment>,
    },
    /// The kernel may have been placed elsewhere at the time of the recording.
    Kernel {
        kallsyms: PathBuf,
        text_now: u64,
    },
}

impl Table {
    /// blazesym cannot fail half way through reading one. These sizes are well above what it takes.
    fn check_room(&self) -> Result<(), Error> {
        const KERNEL_BYTES: usize = 48 << 20;
        const LEAST_BYTES: u64 = 128 << 10;
        match self {
            Self::Elf { path, .. } => {
                let Elf { symbol_bytes, file_bytes, .. } = Elf::read(path).unwrap_or_default();
                check_room_beside(
                    file_bytes,
                    (3 * symbol_bytes + LEAST_BYTES).try_into().unwrap_or(usize::MAX),
                )
            }
            Self::Kernel { .. } => check_room(KERNEL_BYTES, 1),
        }
    }
}

struct File {
    path: Name,
    short_name: Name,
    is_file: bool,
    in_kernel: bool,
    build_id: Vec<u8>,
    table: Option<Option<Table>>,
    /// By start: a symbol's end and name.
    ranges: BTreeMap<u64, (u64, Name)>,
    singles: FastMap<u64, Option<(Name, u64)>>,
}

pub struct Files {
    host: Host,
    features: Option<Arc<Features>>,
    list: Vec<File>,
    known: FastMap<(Name, Name), usize>,
    symbolizer: backend::Symbolizer,
    /// Set if a symbol was not found only for want of memory.
    pub failure: Option<Error>,
}

/// perf cuts an id to 20 bytes, and old versions padded a shorter one to that.
fn same_build(recorded: &[u8], actual: Option<&[u8]>) -> bool {
    let padded = |id: &[u8]| id.iter().copied().chain(std::iter::repeat(0)).take(20).collect::<Vec<u8>>();
    recorded.is_empty() || actual.is_some_and(|actual| padded(actual) == padded(recorded))
}

impl Files {
    pub fn new(host: Host, features: Option<Arc<Features>>) -> Self {
        Self {
            host,
            features,
            list: Vec::new(),
            known: FastMap::default(),
            symbolizer: backend::Symbolizer::default(),
            failure: None,
        }
    }

    /// For one more file.
    pub fn reserve(&mut self) -> Result<(), TryReserveError> {
        self.list.try_reserve(1).and_then(|()| self.known.try_reserve(1))
    }

    pub fn add(&mut self, path: &[u8], build_id: &[u8], in_kernel: bool, names: &mut Names) -> usize {
        let path = if path.starts_with(KERNEL_NAME.as_bytes()) { KERNEL_NAME.as_bytes() } else { path };
        let is_file = path.starts_with(b"/") && !path.starts_with(b"//");
        let short_name = if is_file {
            path.rsplit(|&byte| byte == b'/').next().unwrap_or(path)
        } else if path == b"//anon" {
            b"[anon]"
        } else {
            path
        };
        let key = (names.intern(path), names.intern(hex(build_id).as_bytes()));
        *self.known.entry(key).or_insert_with(|| {
            let (short_name, build_id, (ranges, singles)) =
                (names.intern(short_name), build_id.to_vec(), Default::default());
            self.list.push(File {
                path: key.0,
                short_name,
                is_file,
                in_kernel,
                build_id,
                table: None,
                ranges,
                singles,
            });
            self.list.len() - 1
        })
    }

    pub fn is_file(&self, file: usize) -> bool {
        self.list[file].is_file
    }

    pub fn place(&mut self, map: &Map, address: u64, wants_symbol: bool, names: &mut Names) -> Place {
        let in_bss = map.continues.and_then(|(file, start, offset)| {
            Some((file, self.symbol(file, start, offset, address, names)?))
        });
        let (file, symbol) = match in_bss {
            Some((file, symbol)) => (file, Some(symbol)),
            None => (
                map.file,
                if wants_symbol {
                    self.symbol(map.file, map.start, map.offset, address, names)
                } else {
                    None
                },
            ),
        };
        let File { path, short_name, is_file, .. } = self.list[file];
        Place {
            path,
            short_name,
            file_offset: if is_file { map.offset.wrapping_add(address - map.start) } else { address },
            symbol,
        }
    }

    /// For an address in or after a mapping of `file` at `start` and `offset`.
    fn symbol(
        &mut self,
        file: usize,
        start: u64,
        offset: u64,
        address: u64,
        names: &mut Names,
    ) -> Option<(Name, u64)> {
        if self.list[file].table.is_none() {
            let table = self.find_table(&self.list[file], names);
            if let Some(Err(error)) = table.as_ref().map(Table::check_room) {
                self.failure = Some(error);
                return None;
            }
            self.list[file].table = Some(table);
        }
        let File { table, ranges, singles, path, .. } = &mut self.list[file];
        let table = table.as_ref()?.as_ref()?;
        let linked = match table {
            Table::Elf { segments, .. } => linked_address(segments, offset.wrapping_add(address - start))?,
            // The kernel's own mapping has the address of its first symbol for an offset.
            Table::Kernel { text_now, .. }
                if offset != 0 && names.get(*path).to_bytes() == KERNEL_NAME.as_bytes() =>
            {
                address.wrapping_sub(offset).wrapping_add(*text_now)
            }
            Table::Kernel { .. } => address,
        };
        if let Some((&first, &(_, name))) =
            ranges.range(..=linked).next_back().filter(|(_, (end, _))| linked < *end)
        {
            return Some((name, linked - first));
        }
        if singles.len() >= MAX_SINGLE_ADDRESSES || singles.try_reserve(1).is_err() {
            singles.clear();
        }
        *singles.entry(linked).or_insert_with(|| {
            let (name, first, len) = match table {
                Table::Elf { path, .. } => self.symbolizer.in_elf(path, linked),
                Table::Kernel { kallsyms, .. } => self.symbolizer.in_kernel(kallsyms, linked),
            }?;
            let name = names.intern(name.as_bytes());
            ranges.insert(first, (first.saturating_add(len).max(linked.saturating_add(1)), name));
            Some((name, linked.wrapping_sub(first)))
        })
    }

    /// A binary that has been rebuilt since the recording would give wrong names, which is worse than none.
    fn find_table(&self, file: &File, names: &Names) -> Option<Table> {
        let path = if file.in_kernel { KERNEL_NAME.as_bytes() } else { names.get(file.path).to_bytes() };
        let listed = self.features.as_ref().and_then(|features| features.build_id(path));
        let recorded = Some(file.build_id.clone())
            .filter(|id| !id.is_empty() && !file.in_kernel)
            .or(listed)
            .unwrap_or_default();
        if file.in_kernel {
            let release = self.features.as_ref().map(|features| features.text(PERFEV_FEATURE_OSRELEASE));
            let same_release =
                release.is_none_or(|release| release.as_ref() == Some(&process::system_names()[1]));
            let is_same = if recorded.is_empty() {
                same_release
            } else {
                same_build(&recorded, self.host.kernel_build_id().as_deref())
            };
            let (_, text_now) = self.host.kernel_start().filter(|&(_, address)| is_same && address != 0)?;
            return Some(Table::Kernel { kallsyms: self.host.path("/proc/kallsyms"), text_now });
        }
        let path = Some(self.host.file_path(OsStr::from_bytes(path))).filter(|_| file.is_file)?;
        let elf = Elf::read(&path).filter(|elf| same_build(&recorded, elf.build_id.as_deref()))?;
        let id = hex(elf.build_id.as_deref().unwrap_or_default());
        let debug_file = id
            .split_at_checked(2)
            .map(|(first, rest)| self.host.path(&format!("/usr/lib/debug/.build-id/{first}/{rest}.debug")));
        Some(Table::Elf {
            path: debug_file.filter(|path| path.is_file()).unwrap_or(path),
            segments: elf.segments,
        })
    }
}

fn hex(bytes: &[u8]) -> String {
    bytes.iter().map(|byte| format!("{byte:02x}")).collect()
}

/// The address that the file's own symbols use for an offset, which may lie in the zeros after a segment.
fn linked_address(segments: &[Segment], offset: u64) -> Option<u64> {
    let within = |len: fn(&Segment) -> u64| {
        segments.iter().rfind(|segment| offset.wrapping_sub(segment.offset) < len(segment))
    };
    let segment = within(|segment| segment.file_bytes).or_else(|| within(|segment| segment.memory_bytes))?;
    Some(segment.address.wrapping_add(offset - segment.offset))
}

#[cfg(feature = "symbols")]
mod backend {
    use super::Path;
    use blazesym::MaybeDefault;
    use blazesym::symbolize::source::{Elf, Kernel, Source};
    use blazesym::symbolize::{self, Input};

    pub struct Symbolizer(symbolize::Symbolizer);

    impl Default for Symbolizer {
        fn default() -> Self {
            let builder = symbolize::Symbolizer::builder()
                .enable_auto_reload(false)
                .enable_code_info(false)
                .enable_inlined_fns(false);
            Self(builder.build())
        }
    }

    impl Symbolizer {
        /// A symbol's name, start, and length, which is 0 if unknown.
        fn find(&mut self, source: &Source<'_>, input: Input<u64>) -> Option<(String, u64, u64)> {
            let symbol = self.0.symbolize_single(source, input).ok()?.into_sym()?;
            Some((symbol.name.into_owned(), symbol.addr, symbol.size.unwrap_or(0) as u64))
        }

        pub fn in_elf(&mut self, path: &Path, address: u64) -> Option<(String, u64, u64)> {
            self.find(&Source::Elf(Elf { debug_syms: false, ..Elf::new(path) }), Input::VirtOffset(address))
        }

        pub fn in_kernel(&mut self, kallsyms: &Path, address: u64) -> Option<(String, u64, u64)> {
            let kernel = Kernel {
                kallsyms: MaybeDefault::Some(kallsyms.into()),
                vmlinux: MaybeDefault::None,
                debug_syms: false,
                ..Kernel::default()
            };
            self.find(&Source::Kernel(kernel), Input::AbsAddr(address))
        }
    }
}

/// A build without symbols still knows each address's file and offset.
#[cfg(not(feature = "symbols"))]
mod backend {
    use super::Path;

    #[derive(Default)]
    pub struct Symbolizer {}

    impl Symbolizer {
        pub fn in_elf(&mut self, _path: &Path, _address: u64) -> Option<(String, u64, u64)> {
            None
        }

        pub fn in_kernel(&mut self, _kallsyms: &Path, _address: u64) -> Option<(String, u64, u64)> {
            None
        }
    }
}
