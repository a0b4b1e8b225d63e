//! The measured machine as of the records so far, as perf's `machine`: its processes, files and names.

use crate::dsos::{DsoId, Dsos, Kind};
use crate::finder::Finder;
use crate::input::{Change, Mode, is_synthesized_fork, maps_code};
use crate::names::{Name, Names};
use crate::processes::{FileMap, KERNEL, Map, Processes};
use crate::symbols::jit::JitCode;
use perfev_core::error::Result;
use perfev_data::file::Source;
use perfev_elf::{Mapping, jit};
use perfev_events::host::Host;

/// What an address belongs to, as perf's `addr_location`.
#[derive(Clone, Copy)]
pub struct AddrLocation {
    pub dso: DsoId,
    /// An offset in the file or an address, by the kind of DSO.
    pub position: u64,
    #[cfg_attr(not(feature = "unwind"), expect(dead_code, reason = "only unwinding reads it"))]
    pub is_code: bool,
    /// For JIT code, whose names come and go: the symbol, with the distance from its start.
    pub jit_symbol: Option<(Name, u64)>,
    /// Whether the same address may have another name later, without a record that says so.
    pub may_change: bool,
}

/// What is needed to say what an address belongs to.
pub struct Machine {
    pub names: Names,
    pub processes: Processes,
    pub dsos: Dsos,
    jit: JitCode,
    /// That of the records' times; `None` is the kernel's own.
    clock: Option<i32>,
    /// The time of the latest sample.
    pub time: u64,
}

impl Machine {
    /// Binaries are looked for under the host's root.
    pub fn new(source: &Source, host: Host) -> Self {
        Self {
            names: Names::default(),
            processes: Processes::default(),
            dsos: Dsos::new(Finder::new(host, source.features.clone())),
            jit: JitCode::default(),
            clock: source.clock(),
            time: u64::MAX,
        }
    }

    /// Follows a record that is not a sample.
    pub fn apply(&mut self, change: &Change<'_>) -> Result<()> {
        self.processes.reserve()?;
        match *change {
            Change::Mmap { mapping, offset, build_id, misc, time } => {
                // hiperf gives the kernel's mappings the pid 0.
                let pid = match Mode::of(misc) {
                    Mode::Guest => return Ok(()),
                    Mode::Kernel => KERNEL,
                    Mode::User => mapping.pid,
                };
                let clock = self.clock.filter(|_| self.dsos.finder.is_live());
                let time = clock.and_then(|clock| perfev_sys::wall_time(clock, time));
                self.map(&Mapping { pid, time, ..mapping }, offset, build_id, maps_code(misc))?;
            }
            Change::Ksymbol { start, len, is_removed: true, .. } => {
                self.processes.unmap(KERNEL, start, start.saturating_add(len));
            }
            Change::Ksymbol { start, len, name, .. } => {
                let dso = self.dsos.add_kernel_function(name, start, &mut self.names)?;
                let end = start.saturating_add(len);
                self.processes
                    .map(KERNEL, Map { start, end, offset: 0, dso, is_code: true, continues: None });
            }
            Change::Comm { pid, tid, name, exec } => {
                self.processes.rename(pid, tid, self.names.intern(name)?, exec);
                if exec {
                    self.jit.forget(pid);
                }
            }
            Change::Fork { pid, tid, parent_pid, parent_tid, misc } => {
                self.processes.fork(pid, tid, parent_pid, parent_tid, !is_synthesized_fork(misc));
            }
            Change::Exit { pid, tid } => {
                self.processes.exit(tid);
                if self.processes.has_ended(pid) {
                    self.jit.forget(pid);
                }
            }
        }
        Ok(())
    }

    fn map(&mut self, mapping: &Mapping<'_>, offset: u64, build_id: &[u8], is_code: bool) -> Result<()> {
        let &Mapping { pid, start, len, .. } = mapping;
        let dso = self.dsos.add(mapping, offset, build_id, is_code, &mut self.names)?;
        if jit::is_dump(mapping.file_path()) {
            self.jit.note_dump(&self.dsos.finder, mapping)?;
        }
        let mut continues = None;
        if let Kind::Memory { .. } = self.dsos.get(dso).kind
            && !is_code
            && let Some(before) = self.processes.below(pid, start)
        {
            let as_file = FileMap { dso: before.dso, start: before.start, offset: before.offset };
            continues =
                if self.dsos.get(before.dso).kind == Kind::File { Some(as_file) } else { before.continues };
        }
        self.processes
            .map(pid, Map { start, end: start.saturating_add(len), offset, dso, is_code, continues });
        Ok(())
    }

    /// `None` if the process, or for [`KERNEL`] the kernel, has nothing mapped there.
    pub fn locate(&mut self, pid: i32, address: u64) -> Result<Option<AddrLocation>> {
        let Some(map) = self.processes.find(pid, address) else { return Ok(None) };
        let at = |dso: DsoId, position: u64| AddrLocation {
            dso,
            position,
            is_code: map.is_code,
            jit_symbol: None,
            may_change: false,
        };
        if let Some(file) = map.continues
            && let Some(position) =
                self.dsos.position_in_bss(file.dso, file.offset, address - file.start, &self.names)?
            && self.dsos.symbol(file.dso, position, &mut self.names)?.is_some()
        {
            return Ok(Some(at(file.dso, position)));
        }
        let dso = self.dsos.get(map.dso);
        let position = if dso.has_offsets() { map.offset.wrapping_add(address - map.start) } else { address };
        let is_memfd = self.names.bytes(dso.path).starts_with(b"/memfd:");
        if cfg!(feature = "symbols")
            && map.is_code
            && (is_memfd || dso.kind == Kind::Memory { may_hold_jit_code: true })
        {
            // jitdump dates its code by this clock.
            let time = if self.clock == Some(libc::CLOCK_MONOTONIC) { self.time } else { u64::MAX };
            let jit_symbol = self.jit.find(&self.dsos.finder, pid, address, time, &mut self.names)?;
            let found = match jit_symbol {
                Some(_) => at(self.dsos.add_jit(pid, &mut self.names)?, address),
                None => at(map.dso, position),
            };
            return Ok(Some(AddrLocation { jit_symbol, may_change: true, ..found }));
        }
        let (dso, position) = self.dsos.innermost(map.dso, position, &mut self.names)?;
        Ok(Some(at(dso, position)))
    }

    /// As [`Machine::locate`], for an address that may be the process's or the kernel's.
    pub fn locate_anywhere(&mut self, pid: i32, address: u64) -> Result<Option<AddrLocation>> {
        self.locate(pid, address)?.map_or_else(|| self.locate(KERNEL, address), |found| Ok(Some(found)))
    }

    /// The symbol there, with the distance from its start.
    pub fn symbol(&mut self, at: &AddrLocation) -> Result<Option<(Name, u64)>> {
        at.jit_symbol
            .map_or_else(|| self.dsos.symbol(at.dso, at.position, &mut self.names), |one| Ok(Some(one)))
    }

    /// The offset in the file of a position, or the address where there is no file.
    pub fn file_offset(&self, dso: DsoId, position: u64) -> u64 {
        let dso = self.dsos.get(dso);
        let is_module_file = dso.kind == Kind::Kernel && self.names.bytes(dso.path).starts_with(b"/");
        if is_module_file {
            position.wrapping_sub(dso.mapping.start).wrapping_add(dso.offset)
        } else {
            position
        }
    }
}
