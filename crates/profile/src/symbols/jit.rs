//! The names of each process's JIT code, as of a sample's time.

use crate::finder::Finder;
use crate::names::{Name, Names};
use perfev_core::error::{Error, Result};
use perfev_core::memory;
use perfev_data::file::{Embedded, read_jit_code};
use perfev_elf::jit::{self, Code, MapFile};
use perfev_elf::{Image, Mapping};
use rustc_hash::FxHashMap;
use std::collections::{BTreeMap, VecDeque};
use std::path::{Path, PathBuf};

const WHAT: &str = "the names of JIT code";
/// How long a live process's file is not looked at again: after a hit, and after a miss.
const RECHECK_NS: u64 = 100_000_000;
const RECHECK_AFTER_MISS_NS: u64 = 1_000_000;

/// A piece of code that has a name.
#[derive(Clone, Copy)]
struct Function {
    time: u64,
    start: u64,
    end: u64,
    name: Name,
    moved_from: u64,
}

/// Where a process lists its code.
enum Listing {
    Map(MapFile),
    Dump(PathBuf),
}

/// One process's code.
#[derive(Default)]
struct Table {
    /// By their starts. Later code replaces whatever it overlaps.
    current: BTreeMap<u64, Function>,
    /// What is newer than the samples so far, oldest first.
    pending: VecDeque<Function>,
    /// How much of the file has been read, and when.
    read_to: u64,
    read_at: u64,
}

/// The tables of the processes that have had a sample in JIT code.
#[derive(Default)]
pub struct JitCode {
    tables: FxHashMap<i32, Table>,
    listings: FxHashMap<i32, Listing>,
    /// Where each process's entry is among the recording's own; `None` until that is first asked.
    embedded: Option<FxHashMap<i32, usize>>,
}

impl Table {
    fn add(&mut self, code: Code<'_>, names: &mut Names) -> Result<()> {
        let Code { time, start, size, name, moved_from } = code;
        self.pending.try_reserve(1).map_err(|_| Error::no_memory(WHAT))?;
        let end = start.saturating_add(size);
        self.pending.push_back(Function { time, start, end, name: names.intern(name)?, moved_from });
        Ok(())
    }

    fn read_more(&mut self, listing: &Listing, names: &mut Names) -> Result<()> {
        let offset = self.read_to;
        let visit = &mut |code: Code<'_>| self.add(code, names);
        self.read_to = match listing {
            Listing::Map(file) => {
                file.open()?.map_or(Ok(offset), |image| jit::read_map(&image, offset, visit))?
            }
            Listing::Dump(path) => {
                Image::open(path)?.map_or(Ok(offset), |image| jit::read_dump(&image, offset, visit))?
            }
        };
        self.read_at = perfev_sys::now_ns();
        Ok(())
    }

    fn find(&mut self, address: u64, time: u64) -> Result<Option<(Name, u64)>> {
        while let Some(&(mut new)) = self.pending.front().filter(|next| next.time <= time) {
            memory::check_shortage(WHAT)?;
            self.pending.pop_front();
            if new.moved_from != 0 {
                new.name = self.current.remove(&new.moved_from).map_or(Name::default(), |old| old.name);
            }
            while let Some((&start, _)) =
                self.current.range(..new.end).next_back().filter(|(_, old)| old.end > new.start)
            {
                self.current.remove(&start);
            }
            if new.start < new.end && !new.name.is_empty() {
                self.current.insert(new.start, new);
            }
        }
        let found = self.current.range(..=address).next_back().filter(|(_, function)| address < function.end);
        Ok(found.map(|(start, function)| (function.name, address - start)))
    }
}

impl JitCode {
    /// Takes the mapping by which a process announces its jitdump file.
    pub fn note_dump(&mut self, finder: &Finder, mapping: &Mapping<'_>) -> Result<()> {
        let found = mapping.find().filter(|_| finder.is_live());
        let path =
            found.map_or_else(|| finder.host.file_path(mapping.file_path().as_os_str()), |found| found.path);
        self.listings.try_reserve(1).map_err(|_| Error::no_memory(WHAT))?;
        self.listings.insert(mapping.pid, Listing::Dump(path));
        self.tables.remove(&mapping.pid);
        Ok(())
    }

    /// Frees a process's table. If it is needed after all, it is read again.
    pub fn forget(&mut self, pid: i32) {
        self.tables.remove(&pid);
        self.listings.remove(&pid);
    }

    /// The name, and the address's distance from its start.
    pub fn find(
        &mut self,
        finder: &Finder,
        pid: i32,
        address: u64,
        time: u64,
        names: &mut Names,
    ) -> Result<Option<(Name, u64)>> {
        if !self.tables.contains_key(&pid) {
            self.tables.try_reserve(1).map_err(|_| Error::no_memory(WHAT))?;
            let table = self.read(finder, pid, names)?;
            self.tables.insert(pid, table);
        }
        let table = self.tables.entry(pid).or_default();
        let found = table.find(address, time)?;
        // Through a pipe, a recording may be read while it is made.
        let may_grow = finder.features.as_ref().is_none_or(|features| features.modified.is_none());
        let patience = if found.is_some() { RECHECK_NS } else { RECHECK_AFTER_MISS_NS };
        match self.listings.get(&pid) {
            Some(listing) if may_grow && perfev_sys::now_ns() - table.read_at > patience => {
                table.read_more(listing, names)?;
                table.find(address, time)
            }
            _ => Ok(found),
        }
    }

    fn read(&mut self, finder: &Finder, pid: i32, names: &mut Names) -> Result<Table> {
        let mut table = Table::default();
        if let Some(features) = &finder.features {
            let indices = self.embedded.get_or_insert_with(|| {
                let pid_of =
                    |entry: Embedded<'_>| if let Embedded::JitCode { pid, .. } = entry { pid } else { -1 };
                features.embedded().map(pid_of).zip(0..).take(1 << 16).collect()
            });
            if let Some(Embedded::JitCode { bytes, .. }) =
                indices.get(&pid).and_then(|&at| features.embedded().nth(at))
            {
                self.listings.remove(&pid);
                read_jit_code(bytes, &mut |code| table.add(code, names))?;
                return Ok(table);
            }
            if finder.host.root.is_none() && finder.is_from_elsewhere() {
                return Ok(table);
            }
        }
        if !self.listings.contains_key(&pid) {
            let root = finder.host.root.as_deref().unwrap_or(Path::new("/"));
            let file =
                if finder.is_live() { MapFile::of_live(pid, false)? } else { MapFile::under(root, pid) };
            self.listings.try_reserve(1).map_err(|_| Error::no_memory(WHAT))?;
            self.listings.insert(pid, Listing::Map(file));
        }
        table.read_more(&self.listings[&pid], names)?;
        Ok(table)
    }
}
