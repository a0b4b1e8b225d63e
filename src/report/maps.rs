//! Each process's mappings and each thread's name, through mmap, fork, exec and exit.

use super::names::{FastMap, Name, Names};
use super::symbols::Files;
use std::collections::{BTreeMap, VecDeque};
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
    /// Those in `exits` that have shown no sign of life since.
    gone: FastMap<i32, ()>,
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
                self.gone.remove(&tid);
                if exec {
                    self.spaces.remove(&pid);
                }
            }
            Change::Fork { pid, tid, parent_pid, parent_tid, made_up } => {
                self.gone.remove(&tid);
                if let Some(&name) = self.thread_names.get(&parent_tid) {
                    self.thread_names.insert(tid, name);
                }
                if pid != parent_pid && pid == tid && !made_up {
                    let inherited = self.spaces.get(&parent_pid).cloned().unwrap_or_default();
                    self.spaces.insert(pid, inherited);
                }
            }
            Change::Exit { tid } => self.exit(tid),
        }
    }

    fn exit(&mut self, tid: i32) {
        self.gone.insert(tid, ());
        self.exits.push_back(tid);
        if self.exits.len() > REMEMBERED_EXITS
            && let Some(old) =
                self.exits.pop_front().filter(|old| *old != KERNEL && self.gone.remove(old).is_some())
        {
            self.thread_names.remove(&old);
            self.spaces.remove(&old);
        }
    }

    /// A process lives on after its first thread has exited, as long as another runs.
    pub fn note_activity(&mut self, pid: i32) {
        if !self.gone.is_empty() {
            self.gone.remove(&pid);
        }
    }

    pub fn thread_name(&self, tid: i32) -> Option<Name> {
        self.thread_names.get(&tid).copied()
    }

    pub fn find(&self, pid: i32, address: u64) -> Option<Map> {
        [pid, KERNEL].iter().find_map(|owner| containing(self.spaces.get(owner)?, address))
    }
}
