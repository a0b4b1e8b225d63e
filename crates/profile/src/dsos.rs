//! The mapped files, which perf calls DSOs, each with the tables that have been read from it so far.

use crate::finder::{Failure, Finder, Proof};
use crate::interner::Interner;
use crate::names::{Name, Names, base_name};
use crate::processes::KERNEL;
use crate::symbols::foreign::ForeignSymbols;
use crate::symbols::kernel::KernelSymbols;
use crate::symbols::lines::{Lines, SourceFrame};
use crate::symbols::table::SymbolTable;
use crate::unwind::{Rule, UnwindTables};
use perfev_core::abi::PERFEV_STACK_NO_FILE;
use perfev_core::error::Result;
use perfev_data::file::KERNEL_NAME;
use perfev_elf::{Elf, FileId, FileVersion, Found, Image, Mapping, Segment, Symbols, archive};

/// An index into [`Dsos`].
pub type DsoId = u32;

/// What a DSO is, which also says what a position in it is.
#[derive(Clone, Copy, PartialEq)]
pub enum Kind {
    /// A position is an offset in the file, as in the next three.
    File,
    /// A library within another DSO, which is an APK or a HAP.
    Entry {
        archive: DsoId,
        offset: u64,
        len: u64,
    },
    Vdso,
    /// No file, but the recording has its symbols.
    Described,
    /// Plain memory. A position is an address, as in all that follow.
    Memory {
        may_hold_jit_code: bool,
    },
    /// The kernel's image, or a module.
    Kernel,
    /// One function in the kernel, from a KSYMBOL record. The DSO has its name.
    KernelFunction,
}

/// What tells two DSOs of one path apart.
#[derive(PartialEq, Eq, Hash)]
enum Identity {
    None,
    Id(FileId),
    Version(FileVersion),
    Address(u64),
}

/// What an ELF file gives at once. Its other tables are read only if they are asked for.
struct Binary {
    segments: Vec<Segment>,
    symbols: SymbolTable,
    unwind_tables: Option<Box<UnwindTables>>,
    lines: Option<Box<Lines>>,
}

/// A mapped file, or a kind of memory such as `[anon]`.
pub struct Dso {
    pub path: Name,
    pub short_name: Name,
    pub kind: Kind,
    /// One of its mappings, without the path.
    pub mapping: Mapping<'static>,
    /// That mapping's offset in the file.
    pub offset: u64,
    is_code: bool,
    proof: Proof,
    /// `None` until an address needs it, and then `None` within if the file cannot be had.
    binary: Option<Option<Binary>>,
    /// `None` until an address needs them. Empty unless the file is an archive.
    entries: Option<Vec<archive::Entry>>,
}

/// Every DSO that has been mapped.
pub struct Dsos {
    pub finder: Finder,
    list: Interner<(Name, Identity), Dso>,
    kernel: KernelSymbols,
    foreign: ForeignSymbols,
}

/// The address that the file's own symbols use for an offset, which may lie in the zeros after a segment.
fn linked_address(segments: &[Segment], offset: u64) -> Option<u64> {
    let within = |len: fn(&Segment) -> u64| {
        segments.iter().rfind(|segment| offset.wrapping_sub(segment.offset) < len(segment))
    };
    let segment = within(|segment| segment.file_bytes).or_else(|| within(|segment| segment.memory_bytes))?;
    Some(segment.address.wrapping_add(offset.wrapping_sub(segment.offset)))
}

/// The offset that stands for the memory `distance` bytes past the start of the file's last mapping, if that memory
/// is a segment's. The .bss may be a segment of its own, which lies further on in memory than in the file.
fn offset_in_bss(segments: &[Segment], mapped_offset: u64, distance: u64) -> Option<u64> {
    let last = segments.iter().rfind(|segment| segment.file_bytes != 0)?;
    // A loader first maps the whole length from the first segment, and a gap keeps what is left of that.
    let is_gap = mapped_offset >= last.offset.saturating_add(last.file_bytes);
    let mapped = if is_gap { &segments[0] } else { last };
    let address =
        mapped.address.wrapping_sub(mapped.offset).wrapping_add(mapped_offset).wrapping_add(distance);
    let holder =
        segments.iter().find(|segment| address.wrapping_sub(segment.address) < segment.memory_bytes)?;
    let offset = holder.offset.wrapping_add(address.wrapping_sub(holder.address));
    (linked_address(segments, offset) == Some(address)).then_some(offset)
}

impl Dso {
    pub fn is_kernel(&self) -> bool {
        matches!(self.kind, Kind::Kernel | Kind::KernelFunction)
    }

    /// Whether a position is an offset in a file, and not an address.
    pub fn has_offsets(&self) -> bool {
        matches!(self.kind, Kind::File | Kind::Entry { .. } | Kind::Vdso | Kind::Described)
    }
}

impl Dsos {
    pub fn new(finder: Finder) -> Self {
        Self {
            finder,
            list: Interner::default(),
            kernel: KernelSymbols::default(),
            foreign: ForeignSymbols::default(),
        }
    }

    #[inline]
    pub fn get(&self, dso: DsoId) -> &Dso {
        &self.list[dso as usize]
    }

    /// The DSO of a mapping, which is added if it is new.
    pub fn add(
        &mut self,
        mapping: &Mapping<'_>,
        offset: u64,
        build_id: &[u8],
        is_code: bool,
        names: &mut Names,
    ) -> Result<DsoId> {
        let mut path = mapping.path;
        let id = FileId::new(build_id);
        let mut identity = id.map_or(Identity::None, Identity::Id);
        let mut proof = Proof::Id(id);
        let kind = if mapping.pid == KERNEL {
            identity = Identity::Address(mapping.start);
            if let Some(symbol) = path.strip_prefix(KERNEL_NAME.as_bytes()) {
                self.kernel.note_image(symbol, offset);
                path = KERNEL_NAME.as_bytes();
            }
            Kind::Kernel
        } else if path == b"[vdso]" {
            // A 32-bit process on a 64-bit kernel has another one.
            identity = Identity::Address((mapping.start >> 32 != 0).into());
            Kind::Vdso
        } else if mapping.is_file() {
            if self.finder.is_live() && id.is_none() {
                let found = mapping.find();
                identity =
                    found.as_ref().map_or(Identity::None, |found: &Found| Identity::Version(found.version));
                proof = Proof::Live(found);
            }
            Kind::File
        } else if self.foreign.has(&self.finder, path)? {
            Kind::Described
        } else {
            Kind::Memory { may_hold_jit_code: mapping.may_hold_jit_code() }
        };
        let dso = self.find_or_add(path, identity, kind, proof, names)?;
        // The latest process is the likeliest to be alive. Old recordings place symbols by the code's mapping.
        let entry = &mut self.list[dso as usize];
        if is_code || !entry.is_code {
            entry.mapping = Mapping { path: &[], time: None, ..*mapping };
            entry.offset = offset;
            entry.is_code = is_code;
        }
        Ok(dso)
    }

    /// The DSO of one function in the kernel.
    pub fn add_kernel_function(&mut self, name: &[u8], start: u64, names: &mut Names) -> Result<DsoId> {
        let dso =
            self.find_or_add(name, Identity::Address(start), Kind::KernelFunction, Proof::Id(None), names)?;
        self.list[dso as usize].mapping.start = start;
        Ok(dso)
    }

    /// The DSO that stands for a process's JIT code, under perf's name for it.
    pub fn add_jit(&mut self, pid: i32, names: &mut Names) -> Result<DsoId> {
        let kind = Kind::Memory { may_hold_jit_code: true };
        self.find_or_add(
            format!("/tmp/perf-{pid}.map").as_bytes(),
            Identity::Address(0),
            kind,
            Proof::Id(None),
            names,
        )
    }

    fn find_or_add(
        &mut self,
        path: &[u8],
        identity: Identity,
        kind: Kind,
        proof: Proof,
        names: &mut Names,
    ) -> Result<DsoId> {
        let key = (names.intern(path)?, identity);
        if let Some(dso) = self.list.find(&key) {
            return Ok(dso);
        }
        let short_name = match path {
            b"//anon" => b"[anon]",
            [b'/', second, ..] if *second != b'/' => base_name(path),
            _ => path,
        };
        let dso = Dso {
            path: key.0,
            short_name: names.intern(short_name)?,
            kind,
            mapping: Mapping::default(),
            offset: 0,
            is_code: true,
            proof,
            binary: None,
            entries: None,
        };
        let dso = self.list.add(key, dso)?;
        self.list[dso as usize].is_code = matches!(kind, Kind::Entry { .. });
        Ok(dso)
    }

    /// The library at a position of an archive, and the position within it. Any other DSO comes back as it is.
    pub fn innermost(&mut self, dso: DsoId, position: u64, names: &mut Names) -> Result<(DsoId, u64)> {
        const ARCHIVES: [&[u8]; 6] = [b".apk", b".hap", b".hsp", b".hqf", b".zip", b".jar"];
        let outer = self.get(dso);
        let path = names.bytes(outer.path);
        if outer.kind != Kind::File || !outer.is_code || !ARCHIVES.iter().any(|suffix| path.ends_with(suffix))
        {
            return Ok((dso, position));
        }
        if outer.entries.is_none() {
            let entries =
                self.open(dso, names)?.map_or(Ok(Vec::new()), |image| archive::libraries(&image))?;
            self.list[dso as usize].entries = Some(entries);
        }
        let outer = self.get(dso);
        let Some(entry) =
            outer.entries.iter().flatten().find(|entry| position.wrapping_sub(entry.offset) < entry.len)
        else {
            return Ok((dso, position));
        };
        let path = [names.bytes(outer.path), archive::SEPARATOR, &entry.name].concat();
        let kind = Kind::Entry { archive: dso, offset: entry.offset, len: entry.len };
        let position = position - entry.offset;
        Ok((self.find_or_add(&path, Identity::Address(dso.into()), kind, Proof::Id(None), names)?, position))
    }

    fn open(&mut self, dso: DsoId, names: &Names) -> Result<Result<Image, Failure>> {
        let Dso { kind, path, mapping, proof, .. } = &mut self.list[dso as usize];
        Ok(match *kind {
            Kind::File => self.finder.open(&Mapping { path: names.bytes(*path), ..*mapping }, proof)?,
            Kind::Entry { archive, offset, len } => {
                self.open(archive, names)?.and_then(|image| image.part(offset, len).ok_or(Failure::Malformed))
            }
            Kind::Vdso => self.finder.open_vdso()?.ok_or(Failure::Missing),
            _ => Err(Failure::Missing),
        })
    }

    /// The file, and its separate debug file.
    fn open_elf(&mut self, dso: DsoId, names: &Names) -> Result<Result<(Elf, Option<Elf>), Failure>> {
        let file = match self.open(dso, names)?.map(Elf::parse) {
            Ok(parsed) => parsed?.ok_or(Failure::Malformed),
            Err(failure) => Err(failure),
        };
        let Dso { kind, path, mapping, .. } = self.get(dso);
        let file = match file {
            Ok(file) if *kind == Kind::Vdso && file.is_64 != (mapping.start >> 32 != 0) => {
                return Ok(Err(Failure::Missing));
            }
            Ok(file) => file,
            Err(failure) => return Ok(Err(failure)),
        };
        let path = Mapping { path: names.bytes(*path), ..*mapping }.file_path();
        let debug_file = self.finder.folders(mapping.pid).debug_file(&file, path)?;
        Ok(Ok((file, debug_file)))
    }

    /// The binary, and the address that it has for a position.
    fn binary_at(&mut self, dso: DsoId, position: u64, names: &Names) -> Result<Option<(&mut Binary, u64)>> {
        let binary = self.binary(dso, names)?;
        Ok(binary
            .and_then(|binary| linked_address(&binary.segments, position).map(|address| (binary, address))))
    }

    /// The position of anonymous memory that is a file's .bss. See [`offset_in_bss`].
    pub fn position_in_bss(
        &mut self,
        dso: DsoId,
        mapped_offset: u64,
        distance: u64,
        names: &Names,
    ) -> Result<Option<u64>> {
        Ok(self
            .binary(dso, names)?
            .and_then(|binary| offset_in_bss(&binary.segments, mapped_offset, distance)))
    }

    /// The file is read when it is first asked for.
    fn binary(&mut self, dso: DsoId, names: &Names) -> Result<Option<&mut Binary>> {
        if self.get(dso).binary.is_none() {
            let is_readable = cfg!(feature = "symbols") && self.get(dso).has_offsets();
            self.list[dso as usize].binary =
                Some(if is_readable { self.read_binary(dso, names)? } else { None });
        }
        Ok(self.list[dso as usize].binary.as_mut().and_then(Option::as_mut))
    }

    fn read_binary(&mut self, dso: DsoId, names: &Names) -> Result<Option<Binary>> {
        let path = names.bytes(self.get(dso).path);
        let is_described = self.foreign.has(&self.finder, path)?;
        // The recording's own symbols are right, and a file without an id to check may not be.
        if is_described && self.finder.host.root.is_none() && self.finder.listed_id(path).is_none() {
            return Ok(None);
        }
        let (file, debug_file) = match self.open_elf(dso, names)? {
            Ok(files) => files,
            Err(failure) => {
                if self.get(dso).is_code && !is_described && !path.starts_with(b"/memfd:") {
                    self.finder.warn(path, failure);
                }
                return Ok(None);
            }
        };
        let mut symbols = Symbols::default();
        symbols.add_tables_of(&file)?;
        if let Some(more) = debug_file.map_or_else(|| file.mini_debug_info(), |found| Ok(Some(found)))? {
            symbols.add_tables_of(&more)?;
        }
        symbols.add_plt_of(&file)?;
        let symbols = SymbolTable::new(symbols)?;
        Ok(Some(Binary { segments: file.segments, symbols, unwind_tables: None, lines: None }))
    }

    /// The symbol at a position, with the distance from its start.
    pub fn symbol(&mut self, dso: DsoId, position: u64, names: &mut Names) -> Result<Option<(Name, u64)>> {
        if !cfg!(feature = "symbols") {
            return Ok(None);
        }
        if let Some((binary, address)) = self.binary_at(dso, position, names)?
            && let Some(symbol) = binary.symbols.find(address, names)?
        {
            return Ok(Some(symbol));
        }
        let dso = &self.list[dso as usize];
        match (dso.kind, self.foreign.find(&self.finder, dso, position, names)?) {
            (Kind::KernelFunction, _) => Ok(Some((dso.path, position.wrapping_sub(dso.mapping.start)))),
            (Kind::Kernel, None) if !self.foreign.has(&self.finder, names.bytes(dso.path))? => {
                self.kernel.find(&mut self.finder, dso, position, names)
            }
            (_, symbol) => Ok(symbol),
        }
    }

    /// The functions at a position by the debug information, innermost first; empty without that.
    pub fn source_frames(
        &mut self,
        dso: DsoId,
        position: u64,
        names: &mut Names,
    ) -> Result<Vec<SourceFrame>> {
        if self.binary_at(dso, position, names)?.is_some_and(|(binary, _)| binary.lines.is_none()) {
            let lines = match self.open_elf(dso, names)? {
                Ok((file, debug_file)) => {
                    let file = debug_file.unwrap_or(file);
                    let supplement = self.finder.folders(self.get(dso).mapping.pid).supplement(&file)?;
                    Lines::read(&file, supplement.as_ref())?
                }
                Err(_) => Lines::default(),
            };
            if let Some((binary, _)) = self.binary_at(dso, position, names)? {
                binary.lines = Some(Box::new(lines));
            }
        }
        match self.binary_at(dso, position, names)? {
            Some((Binary { lines: Some(lines), .. }, address)) => lines.frames_at(address, names),
            _ => Ok(Vec::new()),
        }
    }

    /// How to find the caller of the code at a position.
    pub fn unwind_rule(&mut self, dso: DsoId, position: u64, names: &mut Names) -> Result<Rule> {
        if self.binary_at(dso, position, names)?.is_some_and(|(binary, _)| binary.unwind_tables.is_none()) {
            let tables = match self.open_elf(dso, names)? {
                Ok((file, debug_file)) => UnwindTables::read(&file, debug_file.as_ref())?,
                Err(_) => UnwindTables::default(),
            };
            if let Some((binary, _)) = self.binary_at(dso, position, names)? {
                binary.unwind_tables = Some(Box::new(tables));
            }
        }
        match self.binary_at(dso, position, names)? {
            Some((Binary { unwind_tables: Some(tables), symbols, .. }, address)) => {
                Ok(tables.rule_at(address, symbols.starts_at(address)))
            }
            _ => Ok(Rule::Missing(PERFEV_STACK_NO_FILE)),
        }
    }
}
