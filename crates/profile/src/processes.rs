//! Each process's mappings and each thread's name, through mmap, fork, exec and exit.

use crate::dsos::Dsos;
use crate::names::{Name, Names};
use perfev_core::error::{Error, Result};
use rustc_hash::FxHashMap;
use std::collections::{BTreeMap, TryReserveError, VecDeque};
use std::sync::Arc;

/// The kernel's mappings, which every process has.
const KERNEL: i32 = -1;
/// A thread is still sampled on its way out, after its EXIT record, so it is forgotten only this many later.
const REMEMBERED_EXITS: usize = 4096;

/// What a record other than a sample tells.
#[expect(missing_docs, reason = "the fields are those of the kernel's records")]
pub enum Change<'a> {
    /// MMAP and MMAP2. `build_id` is empty unless the record has one.
    Mmap { pid: i32, start: u64, len: u64, offset: u64, path: &'a [u8], build_id: &'a [u8] },
    /// COMM.
    Comm { pid: i32, tid: i32, name: &'a [u8], exec: bool },
    /// FORK. Tools synthesize forks for what was already running, and list its mappings themselves.
    Fork { pid: i32, tid: i32, parent_pid: i32, parent_tid: i32, is_synthesized: bool },
    /// EXIT.
    Exit { pid: i32, tid: i32 },
}

/// A mapping in a process.
#[derive(Clone, Copy)]
pub struct Map {
    pub start: u64,
    pub end: u64,
    /// The offset in the file of `start`.
    pub offset: u64,
    pub dso: usize,
    /// For anonymous memory that directly follows a file, as a large .bss does: that file's mapping.
    pub continues: Option<FileMap>,
}

/// Where a file is mapped.
#[derive(Clone, Copy)]
pub struct FileMap {
    pub dso: usize,
    pub start: u64,
    pub offset: u64,
}

/// A process's mappings by their start. A fork shares it until either side changes it.
type AddressSpace = Arc<BTreeMap<u64, Map>>;

/// Every process and thread that is alive, or has exited lately.
#[derive(Default)]
pub struct Processes {
    spaces: FxHashMap<i32, AddressSpace>,
    thread_names: FxHashMap<i32, Name>,
    /// The threads that have exited, oldest first.
    exits: VecDeque<i32>,
    exited: FxHashMap<i32, Exited>,
}

/// The state of a thread after its EXIT record.
#[derive(PartialEq)]
enum Exited {
    /// It is forgotten when its turn in `exits` comes.
    Gone,
    /// A process lives on after its first thread has exited, as long as another runs.
    Survived,
}

/// A new mapping replaces whatever it overlaps.
fn insert(space: &mut BTreeMap<u64, Map>, new: Map) {
    let overlapped: Vec<Map> =
        space.range(..new.end).rev().map(|(_, map)| *map).take_while(|map| map.end > new.start).collect();
    for old in overlapped {
        space.remove(&old.start);
        let before = Map { end: new.start, ..old };
        let after = Map { start: new.end, offset: old.offset.wrapping_add(new.end - old.start), ..old };
        space.extend(
            [before, after].into_iter().filter(|rest| rest.start < rest.end).map(|rest| (rest.start, rest)),
        );
    }
    space.insert(new.start, new);
}

fn containing(space: &BTreeMap<u64, Map>, address: u64) -> Option<Map> {
    space.range(..=address).next_back().map(|(_, map)| *map).filter(|map| address < map.end)
}

impl Processes {
    /// Makes room for one change.
    fn reserve(&mut self) -> std::result::Result<(), TryReserveError> {
        self.spaces.try_reserve(1)?;
        self.thread_names.try_reserve(1)?;
        self.exits.try_reserve(2)?;
        self.exited.try_reserve(2)
    }

    pub fn apply(&mut self, change: &Change<'_>, names: &mut Names, dsos: &mut Dsos) -> Result<()> {
        self.reserve().map_err(|_| Error::no_memory("the report's processes"))?;
        match *change {
            Change::Mmap { pid, start, len, offset, path, build_id } => {
                let dso = dsos.add(path, build_id, pid == KERNEL, names)?;
                self.map(
                    pid,
                    Map { start, end: start.saturating_add(len), offset, dso, continues: None },
                    dsos,
                );
            }
            Change::Comm { pid, tid, name, exec } => {
                self.thread_names.insert(tid, names.intern(name));
                self.exited.remove(&tid);
                if exec {
                    self.spaces.remove(&pid);
                }
            }
            Change::Fork { pid, tid, parent_pid, parent_tid, is_synthesized } => {
                self.exited.remove(&tid);
                if let Some(&name) = self.thread_names.get(&parent_tid) {
                    self.thread_names.insert(tid, name);
                }
                if pid != parent_pid && pid == tid && !is_synthesized {
                    let inherited = self.spaces.get(&parent_pid).cloned().unwrap_or_default();
                    self.spaces.insert(pid, inherited);
                }
            }
            Change::Exit { pid, tid } => {
                self.exit(tid);
                // It may have been the last thread.
                if self.exited.get(&pid) == Some(&Exited::Survived) {
                    self.exit(pid);
                }
            }
        }
        Ok(())
    }

    fn map(&mut self, pid: i32, mut map: Map, dsos: &Dsos) {
        let space = Arc::make_mut(self.spaces.entry(pid).or_default());
        if !dsos.is_file(map.dso)
            && let Some(before) = map.start.checked_sub(1).and_then(|address| containing(space, address))
        {
            let as_file = FileMap { dso: before.dso, start: before.start, offset: before.offset };
            map.continues = if dsos.is_file(before.dso) { Some(as_file) } else { before.continues };
        }
        if map.start < map.end {
            insert(space, map);
        }
    }

    fn exit(&mut self, tid: i32) {
        self.exited.insert(tid, Exited::Gone);
        self.exits.push_back(tid);
        if self.exits.len() > REMEMBERED_EXITS
            && let Some(old) = self.exits.pop_front().filter(|&old| old != KERNEL)
            && self.exited.get(&old) == Some(&Exited::Gone)
        {
            self.exited.remove(&old);
            self.thread_names.remove(&old);
            self.spaces.remove(&old);
        }
    }

    /// A thread on its way out is no sign that its process lives. The kernel may give it the id -1.
    pub fn note_activity(&mut self, pid: i32, tid: i32) {
        if self.exited.contains_key(&pid) && tid > 0 && !self.exited.contains_key(&tid) {
            self.exited.insert(pid, Exited::Survived);
        }
    }

    pub fn thread_name(&self, tid: i32) -> Option<Name> {
        self.thread_names.get(&tid).copied()
    }

    pub fn find(&self, pid: i32, address: u64) -> Option<Map> {
        [pid, KERNEL].iter().find_map(|owner| containing(self.spaces.get(owner)?, address))
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use perfev_events::host::Host;

    enum Step {
        Exit(i32),
        Sample(i32),
    }
    use Step::*;

    /// Whether process 1 is still known, long after its threads have taken these steps.
    fn is_remembered(steps: &[Step]) -> bool {
        let (mut processes, mut names) = (Processes::default(), Names::default());
        let mut files = Dsos::new(Host::default(), Default::default());
        let mut apply =
            |processes: &mut Processes, change| processes.apply(&change, &mut names, &mut files).unwrap();
        apply(
            &mut processes,
            Change::Mmap { pid: 1, start: 8, len: 8, offset: 0, path: b"//anon", build_id: b"" },
        );
        for step in steps {
            match *step {
                Exit(tid) => apply(&mut processes, Change::Exit { pid: 1, tid }),
                Sample(tid) => processes.note_activity(1, tid),
            }
        }
        assert!(processes.find(1, 8).is_some());
        for other in 10..10 + REMEMBERED_EXITS as i32 {
            apply(&mut processes, Change::Exit { pid: other, tid: other });
        }
        processes.find(1, 8).is_some()
    }

    #[test]
    fn a_process_is_forgotten_once_its_last_thread_has_gone() {
        assert!(is_remembered(&[Exit(2)]));
        assert!(is_remembered(&[Exit(1), Sample(2)]));
        assert!(is_remembered(&[Exit(1), Sample(2), Exit(2), Sample(3)]));
        assert!(!is_remembered(&[Exit(1), Sample(1), Sample(-1)]));
        assert!(!is_remembered(&[Exit(1), Sample(2), Exit(2), Sample(2)]));
    }
}
