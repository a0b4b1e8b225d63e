//! Records for the names and mappings that predate the open, made from procfs.
//!
//! A process that exits meanwhile, or that we may not look at, is left out. A lack of descriptors or memory is an
//! error, since the records would otherwise be incomplete in silence.

use super::buffers::RingBuffers;
use crate::options::{Flags, Scope};
use crate::target::context::Context;
use perfev_core::error::Result;
use perfev_core::lock::{Mutex, MutexGuard};
use perfev_core::memory;
use perfev_core::uapi::flag;
use perfev_data::record::synthesize::SampleId;
use perfev_events::Event;
use perfev_events::host::{Host, Region, regions};
use std::collections::BTreeSet;
use std::sync::atomic::{AtomicBool, Ordering::SeqCst};

/// Where the kernel lies if its addresses are hidden from us: the upper half, or the top quarter of 32 bits.
const HIDDEN_KERNEL_START: u64 = if cfg!(target_pointer_width = "64") { 1 << 63 } else { 0xc000_0000 };

/// What `PERFEV_SYNTHESIZE` still has to do.
pub struct Synthesis {
    is_due: AtomicBool,
    wants_data_maps: bool,
    /// The processes whose threads are or were targets; empty for a CPU-wide scope. It is held while records are
    /// made that must come before any sample.
    processes: Mutex<BTreeSet<i32>>,
}

impl Synthesis {
    /// `None` without `PERFEV_SYNTHESIZE`.
    pub fn new(context: &Context, events: &[Event]) -> Option<Self> {
        if !context.options.has(Flags::SYNTHESIZE) {
            return None;
        }
        let processes = match context.options.scope {
            Scope::Thread => context.pids.iter().filter_map(|&tid| context.host.process_of(tid)).collect(),
            Scope::Process => context.pids.iter().copied().collect(),
            Scope::System | Scope::Cgroup => BTreeSet::new(),
        };
        Some(Self {
            // Under `PERFEV_OVERWRITE`, each snapshot has its own records.
            is_due: (!context.options.has(Flags::OVERWRITE)).into(),
            wants_data_maps: events
                .iter()
                .flat_map(|event| &event.parts)
                .any(|part| part.attr.has(flag::MMAP_DATA)),
            processes: Mutex::new(processes),
        })
    }

    /// Keeps passes from delivering anything until the guard is dropped.
    pub fn lock(&self) -> SynthesisGuard<'_> {
        SynthesisGuard { synthesis: self, processes: self.processes.lock() }
    }
}

/// The right to make the records.
pub struct SynthesisGuard<'a> {
    synthesis: &'a Synthesis,
    processes: MutexGuard<'a, BTreeSet<i32>>,
}

impl SynthesisGuard<'_> {
    /// Whether the first records have yet to be made.
    pub fn is_due(&self) -> bool {
        self.synthesis.is_due.load(SeqCst)
    }

    /// Makes the first records, unless that has been done.
    pub fn run_if_due(&self, context: &Context, rings: &RingBuffers) -> Result<()> {
        if self.is_due() {
            let mut records = Vec::new();
            self.append_all(context, rings, &mut records)?;
            rings.put_first(records)?;
            self.synthesis.is_due.store(false, SeqCst);
        }
        Ok(())
    }

    /// Appends the records of the kernel, and of every process in scope.
    pub fn append_all(&self, context: &Context, rings: &RingBuffers, out: &mut Vec<u64>) -> Result<()> {
        let mut maker = self.maker(context, rings, out);
        maker.kernel()?;
        // Reading all of kallsyms takes some 50 ms, which only a profile of whole CPUs is worth.
        if context.options.has(Flags::KERNEL_SYMBOLS) && context.options.scope.is_cpu_wide() {
            maker.bpf_programs()?;
        }
        // What is mapped now is gone by the time that an exec enables the events.
        let wants_maps = !context.options.has(Flags::ON_EXEC) || context.options.has(Flags::OVERWRITE);
        let everyone =
            if context.options.scope.is_cpu_wide() { context.host.processes()? } else { Vec::new() };
        everyone.iter().chain(self.processes.iter()).try_for_each(|&pid| maker.process(pid, wants_maps))
    }

    /// For a thread that was added: its name, and its mappings if its process is new.
    pub fn add_thread(&mut self, context: &Context, rings: &RingBuffers, tid: i32) -> Result<()> {
        let Some(pid) = context.host.process_of(tid) else { return Ok(()) };
        if !self.is_due() && !context.options.has(Flags::OVERWRITE) {
            let mut records = Vec::new();
            let mut maker = self.maker(context, rings, &mut records);
            if self.processes.contains(&pid) {
                maker.name(pid, tid)?
            } else {
                maker.process(pid, true)?
            }
            rings.put_first(records)?;
        }
        self.processes.insert(pid);
        Ok(())
    }

    fn maker<'a>(&self, context: &'a Context, rings: &RingBuffers, out: &'a mut Vec<u64>) -> RecordMaker<'a> {
        RecordMaker {
            host: &context.host,
            sample_id: rings.sample_id,
            wants_data_maps: self.synthesis.wants_data_maps,
            out,
        }
    }
}

/// Appends records to a buffer.
struct RecordMaker<'a> {
    host: &'a Host,
    sample_id: SampleId,
    wants_data_maps: bool,
    out: &'a mut Vec<u64>,
}

impl RecordMaker<'_> {
    /// For a record with this text.
    fn make_room(&mut self, text: &[u8]) -> Result<()> {
        const FIXED_WORDS: usize = 32;
        memory::reserve(self.out, FIXED_WORDS + text.len() / 8, "the records of what predates the open")
    }

    fn kernel_mapping(&mut self, path: &str, start: u64, len: u64, offset: u64) -> Result<()> {
        self.make_room(path.as_bytes())?;
        self.sample_id.kernel_mapping(
            self.out,
            &Region { start, len, offset, path: path.as_bytes(), ..Region::default() },
        );
        Ok(())
    }

    fn kernel(&mut self) -> Result<()> {
        let modules = self.host.modules()?;
        let (symbol, address) = self.host.kernel_start().unwrap_or(("_text".to_owned(), 0));
        let start = if address == 0 { HIDDEN_KERNEL_START } else { address };
        let end = modules
            .iter()
            .map(|module| module.start)
            .filter(|&module| module > start)
            .min()
            .unwrap_or(u64::MAX);
        // perf relocates the kernel's symbols by the one that the name ends in, whose address is the offset.
        self.kernel_mapping(&format!("[kernel.kallsyms]{symbol}"), start, end - start, address)?;
        for module in &modules {
            self.kernel_mapping(&format!("[{}]", module.name), module.start, module.len, 0)?;
        }
        Ok(())
    }

    /// kallsyms lists them last, by their starts alone.
    fn bpf_programs(&mut self) -> Result<()> {
        /// The verifier's limit on instructions keeps a program below this.
        const MAX_PROGRAM_BYTES: u64 = 8 << 20;
        let listed = self.host.bytes_unless_short("/proc/kallsyms")?.unwrap_or_default();
        let lines = listed.rsplit(|&byte| byte == b'\n').filter_map(|line| line.strip_suffix(b"\t[bpf]"));
        let programs = lines.filter_map(|line| {
            let [address, _, name] = str::from_utf8(line).ok()?.split(' ').collect::<Vec<_>>()[..] else {
                return None;
            };
            Some((u64::from_str_radix(address, 16).ok().filter(|&address| address != 0)?, name))
        });
        let mut programs = memory::collect(programs, "the BPF programs")?;
        programs.sort_unstable();
        let modules = self.host.modules()?;
        for (index, &(start, name)) in programs.iter().enumerate() {
            let later =
                modules.iter().map(|module| module.start).chain(programs.get(index + 1).map(|next| next.0));
            let len = later.filter_map(|next| next.checked_sub(start)).fold(MAX_PROGRAM_BYTES, u64::min);
            self.make_room(name.as_bytes())?;
            self.sample_id.bpf_symbol(self.out, start, len as u32, name.as_bytes());
        }
        Ok(())
    }

    fn name(&mut self, pid: i32, tid: i32) -> Result<()> {
        if let Some(name) = self.host.bytes_unless_short(&format!("/proc/{pid}/task/{tid}/comm"))? {
            self.make_room(&name)?;
            self.sample_id.comm(self.out, pid, tid, name.strip_suffix(b"\n").unwrap_or(&name));
        }
        Ok(())
    }

    fn process(&mut self, pid: i32, wants_maps: bool) -> Result<()> {
        let threads = match self.host.threads_of(pid) {
            Err(error) if matches!(error.errno, libc::EMFILE | libc::ENFILE | libc::ENOMEM) => {
                return Err(error);
            }
            threads => threads.unwrap_or_default(),
        };
        threads.iter().try_for_each(|&tid| self.name(pid, tid))?;
        if !wants_maps {
            return Ok(());
        }
        let mut maps = self.host.bytes_unless_short(&format!("/proc/{pid}/maps"))?;
        // Once its first thread has exited, a process shows its mappings only through the others.
        let mut others = threads.iter().filter(|&&tid| tid != pid);
        while maps.as_ref().is_some_and(Vec::is_empty)
            && let Some(tid) = others.next()
        {
            maps = Some(
                self.host.bytes_unless_short(&format!("/proc/{pid}/task/{tid}/maps"))?.unwrap_or_default(),
            );
        }
        for region in regions(&maps.unwrap_or_default()) {
            if self.wants_data_maps || region.prot & libc::PROT_EXEC != 0 {
                self.make_room(region.path)?;
                self.sample_id.mapping(self.out, pid, &region);
            }
        }
        Ok(())
    }
}
