//! Each process's mappings and each thread's name, through mmap, fork, exec and exit.

use crate::dsos::DsoId;
use crate::names::Name;
use perfev_core::error::{Error, Result};
use perfev_core::memory;
use rpds::RedBlackTreeMapSync;
use rustc_hash::FxHashMap;
use std::collections::{TryReserveError, VecDeque};

/// The pid of the kernel's mappings.
pub const KERNEL: i32 = -1;
/// A thread is still sampled on its way out, after its EXIT record, so it is forgotten only this many later.
const REMEMBERED_EXITS: usize = 4096;
const WHAT: &str = "the report's processes";

/// A mapping in a process.
#[derive(Clone, Copy)]
pub struct Map {
    pub start: u64,
    pub end: u64,
    /// The offset in the file of `start`.
    pub offset: u64,
    pub dso: DsoId,
    pub is_code: bool,
    /// For anonymous memory, which may be a .bss: the nearest mapping of a file below it.
    pub continues: Option<FileMap>,
}

/// Where a file is mapped.
#[derive(Clone, Copy)]
pub struct FileMap {
    pub dso: DsoId,
    pub start: u64,
    pub offset: u64,
}

/// A process's mappings by their start. A fork shares all that neither side changes.
#[derive(Clone, Default)]
struct AddressSpace {
    maps: RedBlackTreeMapSync<u64, Map>,
    /// Two spaces with one version have the same mappings. An empty one has 0.
    version: u64,
}

/// Every process and thread that is alive, or has exited lately.
#[derive(Default)]
pub struct Processes {
    spaces: FxHashMap<i32, AddressSpace>,
    last_version: u64,
    thread_names: FxHashMap<i32, Name>,
    /// How many threads each process has, beyond its first, of those that have been seen.
    other_threads: FxHashMap<i32, usize>,
    /// The process of each of those threads.
    process_of: FxHashMap<i32, i32>,
    /// The threads that have exited, oldest first.
    exits: VecDeque<i32>,
    /// How often each thread is in `exits`. A thread whose id is in use again has no entry.
    exited: FxHashMap<i32, usize>,
}

impl AddressSpace {
    fn containing(&self, address: u64) -> Option<Map> {
        self.maps.range(..=address).next_back().map(|(_, map)| *map).filter(|map| address < map.end)
    }

    /// Removes a range from whatever mappings it overlaps.
    fn clear(&mut self, start: u64, end: u64) {
        while let Some((_, &old)) = self.maps.range(..end).next_back().filter(|(_, old)| old.end > start) {
            self.maps.remove_mut(&old.start);
            let before = Map { end: start, ..old };
            let after = Map { start: end, offset: old.offset.wrapping_add(end - old.start), ..old };
            for rest in [before, after].into_iter().filter(|rest| rest.start < rest.end) {
                self.maps.insert_mut(rest.start, rest);
            }
        }
    }
}

impl Processes {
    /// Makes room for one change.
    pub fn reserve(&mut self) -> Result<()> {
        let mut reserve = || -> std::result::Result<(), TryReserveError> {
            self.spaces.try_reserve(1)?;
            self.thread_names.try_reserve(1)?;
            self.other_threads.try_reserve(1)?;
            self.process_of.try_reserve(1)?;
            self.exits.try_reserve(2)?;
            self.exited.try_reserve(2)
        };
        reserve().map_err(|_| Error::no_memory(WHAT))?;
        memory::check_shortage(WHAT)
    }

    /// A new mapping replaces whatever it overlaps.
    pub fn map(&mut self, pid: i32, map: Map) {
        if map.start < map.end {
            self.unmap(pid, map.start, map.end);
            self.spaces.entry(pid).or_default().maps.insert_mut(map.start, map);
        }
    }

    pub fn unmap(&mut self, pid: i32, start: u64, end: u64) {
        let space = self.spaces.entry(pid).or_default();
        self.last_version += 1;
        space.version = self.last_version;
        if start < end {
            space.clear(start, end);
        }
    }

    pub fn rename(&mut self, pid: i32, tid: i32, name: Name, exec: bool) {
        self.thread_names.insert(tid, name);
        self.start(pid, tid);
        if exec {
            self.spaces.remove(&pid);
        }
    }

    pub fn fork(&mut self, pid: i32, tid: i32, parent_pid: i32, parent_tid: i32, inherits_maps: bool) {
        self.start(pid, tid);
        if let Some(&name) = self.thread_names.get(&parent_tid) {
            self.thread_names.insert(tid, name);
        }
        if pid != parent_pid && pid == tid && inherits_maps {
            let inherited = self.spaces.get(&parent_pid).cloned().unwrap_or_default();
            self.spaces.insert(pid, inherited);
        }
    }

    fn start(&mut self, pid: i32, tid: i32) {
        self.exited.remove(&tid);
        if pid != tid && self.process_of.insert(tid, pid).is_none() {
            *self.other_threads.entry(pid).or_default() += 1;
        }
    }

    /// A process lives until its last thread ends, which need not be its first.
    pub fn exit(&mut self, tid: i32) {
        self.queue_exit(tid);
        if let Some(pid) = self.process_of.remove(&tid)
            && let Some(others) = self.other_threads.get_mut(&pid)
        {
            *others -= 1;
            if *others == 0 {
                self.other_threads.remove(&pid);
                if self.has_exited(pid) {
                    self.queue_exit(pid);
                }
            }
        }
    }

    fn queue_exit(&mut self, tid: i32) {
        *self.exited.entry(tid).or_default() += 1;
        self.exits.push_back(tid);
        if self.exits.len() > REMEMBERED_EXITS
            && let Some(old) = self.exits.pop_front().filter(|&old| old != KERNEL)
            && let Some(times) = self.exited.get_mut(&old)
        {
            *times = times.saturating_sub(1);
            if *times == 0 && !self.other_threads.contains_key(&old) {
                self.exited.remove(&old);
                self.thread_names.remove(&old);
                self.spaces.remove(&old);
            }
        }
    }

    /// A sample can be the only sign of a thread. One on its way out is no sign, and may have the id -1.
    #[inline]
    pub fn note_activity(&mut self, pid: i32, tid: i32) -> Result<()> {
        if pid != tid && tid > 0 && self.has_exited(pid) && !self.has_exited(tid) {
            self.reserve()?;
            self.start(pid, tid);
        }
        Ok(())
    }

    pub fn has_exited(&self, tid: i32) -> bool {
        self.exited.contains_key(&tid)
    }

    /// Whether all of a process's threads have exited.
    pub fn has_ended(&self, pid: i32) -> bool {
        self.has_exited(pid) && !self.other_threads.contains_key(&pid)
    }

    pub fn thread_name(&self, tid: i32) -> Option<Name> {
        self.thread_names.get(&tid).copied()
    }

    /// While this is the same, so is every result of [`Processes::find`] for the process.
    pub fn version(&self, pid: i32) -> u64 {
        self.spaces.get(&pid).map_or(0, |space| space.version)
    }

    pub fn find(&self, pid: i32, address: u64) -> Option<Map> {
        self.spaces.get(&pid)?.containing(address)
    }

    /// The last mapping that starts below an address.
    pub fn below(&self, pid: i32, address: u64) -> Option<Map> {
        self.spaces.get(&pid)?.maps.range(..address).next_back().map(|(_, map)| *map)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    enum Step {
        Fork(i32),
        Exit(i32),
        Sample(i32),
    }
    use Step::*;

    /// Whether process 1 is still known, long after its threads have taken these steps.
    fn is_remembered(steps: &[Step]) -> bool {
        let mut processes = Processes::default();
        processes.map(1, Map { start: 8, end: 16, offset: 0, dso: 0, is_code: true, continues: None });
        for step in steps {
            match *step {
                Fork(tid) => processes.fork(1, tid, 1, 1, true),
                Exit(tid) => processes.exit(tid),
                Sample(tid) => processes.note_activity(1, tid).unwrap(),
            }
        }
        assert!(processes.find(1, 8).is_some());
        for other in 10..10 + REMEMBERED_EXITS as i32 {
            processes.exit(other);
        }
        processes.find(1, 8).is_some()
    }

    #[test]
    fn a_process_is_forgotten_once_its_last_thread_has_gone() {
        assert!(is_remembered(&[Exit(2)]));
        assert!(is_remembered(&[Fork(2), Exit(1)]));
        assert!(is_remembered(&[Exit(1), Sample(2)]));
        assert!(is_remembered(&[Exit(1), Sample(2), Exit(2), Sample(3)]));
        assert!(!is_remembered(&[Fork(2), Exit(1), Exit(2)]));
        assert!(!is_remembered(&[Exit(1), Sample(1), Sample(-1)]));
        assert!(!is_remembered(&[Exit(1), Sample(2), Exit(2), Sample(2)]));
    }
}
