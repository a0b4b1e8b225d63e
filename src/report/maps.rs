//! Each process's mappings and each thread's name, through mmap, fork, exec and exit.

use super::names::{FastMap, Name, Names};
use super::symbols::Files;
use std::collections::{BTreeMap, TryReserveError, VecDeque};
use std::sync::Arc;

/// The kernel's mappings, which every process has.
const KERNEL: i32 = -1;
/// A thread is still sampled on its way out, after its EXIT record, so it is forgotten only this many later.
const REMEMBERED_EXITS: usize = 4096;

/// What a record other than a sample tells.
pub enum Change<'a> {
    Map {
        pid: i32,
        start: u64,
        len: u64,
        offset: u64,
        path: &'a [u8],
        build_id: &'a [u8],
    },
    Rename {
        pid: i32,
        tid: i32,
        name: &'a [u8],
        exec: bool,
    },
    /// Tools make up forks for what was already running, and list its mappings themselves.
    Fork {
        pid: i32,
        tid: i32,
        parent_pid: i32,
        parent_tid: i32,
        made_up: bool,
    },
    Exit {
        pid: i32,
        tid: i32,
    },
}

#[derive(Clone, Copy)]
pub struct Map {
    pub start: u64,
    pub end: u64,
    /// The offset in the file of `start`.
    pub offset: u64,
    pub file: usize,
    /// For anonymous memory that directly follows a file, as a large .bss does: that file, the address of
    /// its mapping, and that mapping's offset.
    pub continues: Option<(usize, u64, u64)>,
}

/// By start. A fork shares it until either side changes it.
type Space = Arc<BTreeMap<u64, Map>>;

#[derive(Default)]
pub struct Processes {
    spaces: FastMap<i32, Space>,
    thread_names: FastMap<i32, Name>,
    exits: VecDeque<i32>,
    exited: FastMap<i32, Exited>,
}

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
    /// For one change.
    pub fn reserve(&mut self) -> Result<(), TryReserveError> {
        self.spaces.try_reserve(1)?;
        self.thread_names.try_reserve(1)?;
        self.exits.try_reserve(2)?;
        self.exited.try_reserve(2)
    }

    pub fn apply(&mut self, change: &Change<'_>, names: &mut Names, files: &mut Files) {
        match *change {
            Change::Map { pid, start, len, offset, path, build_id } => {
                let space = Arc::make_mut(self.spaces.entry(pid).or_default());
                let (file, end) =
                    (files.add(path, build_id, pid == KERNEL, names), start.saturating_add(len));
                let neighbour = start
                    .checked_sub(1)
                    .and_then(|before| containing(space, before))
                    .filter(|_| !files.is_file(file));
                let continues = neighbour.and_then(|map| {
                    if files.is_file(map.file) {
                        Some((map.file, map.start, map.offset))
                    } else {
                        map.continues
                    }
                });
                if start < end {
                    insert(space, Map { start, end, offset, file, continues });
                }
            }
            Change::Rename { pid, tid, name, exec } => {
                self.thread_names.insert(tid, names.intern(name));
                self.exited.remove(&tid);
                if exec {
                    self.spaces.remove(&pid);
                }
            }
            Change::Fork { pid, tid, parent_pid, parent_tid, made_up } => {
                self.exited.remove(&tid);
                if let Some(&name) = self.thread_names.get(&parent_tid) {
                    self.thread_names.insert(tid, name);
                }
                if pid != parent_pid && pid == tid && !made_up {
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
            self.exited.get_mut(&pid).into_iter().for_each(|state| *state = Exited::Survived);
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
    use crate::host::Host;

    enum Step {
        Exit(i32),
        Sample(i32),
    }
    use Step::*;

    /// Whether process 1 is still known, long after its threads have taken these steps.
    fn is_remembered(steps: &[Step]) -> bool {
        let (mut processes, mut names) = (Processes::default(), Names::default());
        let mut files = Files::new(Host::default(), Default::default());
        let mut apply = |processes: &mut Processes, change| processes.apply(&change, &mut names, &mut files);
        apply(
            &mut processes,
            Change::Map { pid: 1, start: 8, len: 8, offset: 0, path: b"//anon", build_id: b"" },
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
