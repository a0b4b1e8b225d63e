//! Records for the names and mappings that predate the open, made from procfs.

use super::{Live, PERFEV_ON_EXEC, PERFEV_OVERWRITE, PERFEV_SYNTHESIZE, Result};
use crate::plan::Scope;
use perfev_core::uapi::flag;
use perfev_data::record::synthesize::SampleId;
use perfev_events::host::{Host, Region, regions};

/// Where the kernel lies if its addresses are hidden from us: the upper half, or the top quarter of 32 bits.
const HIDDEN_KERNEL_START: u64 = if cfg!(target_pointer_width = "64") { 1 << 63 } else { 0xc000_0000 };

const KERNEL_AND_MODULES_BYTES: usize = 128 << 10;

/// For a record with a text of this length.
fn make_room(out: &mut Vec<u64>, text_bytes: usize) -> Result<()> {
    const FIXED_WORDS: usize = 32;
    perfev_core::memory::reserve(out, FIXED_WORDS + text_bytes / 8, "the records of what predates the open")
}

fn kernel(host: &Host, sample_id: &SampleId, out: &mut Vec<u64>) {
    let (symbol, address) = host.kernel_start().unwrap_or(("_text".to_owned(), 0));
    let start = if address == 0 { HIDDEN_KERNEL_START } else { address };
    let modules = String::from_utf8_lossy(&host.bytes("/proc/modules").unwrap_or_default()).into_owned();
    let modules: Vec<(String, u64, u64)> = modules.lines().filter_map(module).collect();
    let end =
        modules.iter().map(|module| module.1).filter(|&module| module > start).min().unwrap_or(u64::MAX);
    // perf relocates the kernel's symbols by the one that the name ends in, whose address is the offset.
    let path = format!("[kernel.kallsyms]{symbol}");
    sample_id.kernel_mapping(
        out,
        &Region { start, len: end - start, offset: address, path: path.as_bytes(), ..Region::default() },
    );
    for (name, start, len) in &modules {
        sample_id.kernel_mapping(
            out,
            &Region { start: *start, len: *len, path: name.as_bytes(), ..Region::default() },
        );
    }
}

/// `name size users dependencies state address`.
fn module(line: &str) -> Option<(String, u64, u64)> {
    let [name, len, _, _, _, address, ..] = line.split(' ').collect::<Vec<_>>()[..] else { return None };
    let address = perfev_events::spec::parse_number(address).filter(|&address| address != 0)?;
    Some((format!("[{name}]"), address, len.parse().ok()?))
}

impl Live {
    /// A process that exits meanwhile, or that we may not look at, is left out.
    pub(super) fn synthesize(&self, out: &mut Vec<u64>) -> Result<()> {
        let Some(tap) = self.tap.as_ref().filter(|_| self.options.has(PERFEV_SYNTHESIZE)) else {
            return Ok(());
        };
        let (host, sample_id) = (&self.host, &tap.sample_id);
        make_room(out, KERNEL_AND_MODULES_BYTES)?;
        kernel(host, sample_id, out);
        let mut processes = match self.options.scope {
            Scope::Thread => self.pids.iter().filter_map(|&tid| host.process_of(tid)).collect(),
            Scope::Process => self.pids.clone(),
            Scope::System | Scope::Cgroup => host.processes(),
        };
        processes.sort_unstable();
        processes.dedup();
        let wants_data = self
            .events
            .lock()
            .list
            .iter()
            .flat_map(|event| &event.parts)
            .any(|part| part.attr.has(flag::MMAP_DATA));
        for pid in processes {
            for tid in host.threads_of(pid).unwrap_or_default() {
                if let Some(name) = host.bytes(&format!("/proc/{pid}/task/{tid}/comm")) {
                    make_room(out, name.len())?;
                    sample_id.comm(out, pid, tid, name.strip_suffix(b"\n").unwrap_or(&name));
                }
            }
            // What is mapped now is gone by the time that an exec enables the events.
            let maps = if self.options.has(PERFEV_ON_EXEC) && !self.options.has(PERFEV_OVERWRITE) {
                None
            } else {
                host.bytes(&format!("/proc/{pid}/maps"))
            };
            for region in regions(&maps.unwrap_or_default())
                .filter(|region| wants_data || region.prot & libc::PROT_EXEC != 0)
            {
                make_room(out, region.path.len())?;
                sample_id.mapping(out, pid, &region);
            }
        }
        Ok(())
    }
}
