//! Processes, threads and the kernel's start address, from `/proc`.

use super::files::{self, OsResult};
use super::machine::Host;
use perfev_core::error::Result;
use perfev_core::memory;
use std::io::{self, BufRead, BufReader};
use std::path::Path;

/// How far a file is searched for a key.
const MAX_KEYED_LINES: usize = 1000;
/// How far kallsyms is searched. The kernel formats it as it is read, and the whole of it takes some 50 ms.
const MAX_KALLSYMS_LINES: usize = 5000;

// Columns of a `stat` file, counted from the one after the comm.
const STAT_STATE: usize = 0;
const STAT_NUM_THREADS: usize = 17;
const STAT_STARTTIME: usize = 19;

/// Some columns of a thread's `stat` file.
pub struct TaskState {
    /// Whether the thread has exited.
    pub zombie: bool,
    /// How many threads its process has.
    pub threads: u64,
    /// When it started, in clock ticks since boot.
    pub started: u64,
}

/// The names in a folder that are numbers.
fn list_ids(folder: &Path) -> OsResult<Vec<i32>> {
    let names = files::list(folder)?;
    memory::collect(names.iter().filter_map(|name| name.parse().ok()), "a listing").map_err(|_| libc::ENOMEM)
}

/// See [`Host::processes`].
pub fn processes(host: &Host) -> OsResult<Vec<i32>> {
    list_ids(&host.path("/proc"))
}

/// See [`Host::threads_of`].
pub fn threads_of(host: &Host, pid: i32) -> Result<Vec<i32>> {
    let folder = host.path(&format!("/proc/{pid}/task"));
    match list_ids(&folder) {
        Ok(tids) => Ok(tids),
        Err(errno) if files::is_absent(errno) || errno == libc::ESRCH => Ok(Vec::new()),
        Err(errno) => Err(files::unreadable(&folder, errno)),
    }
}

/// See [`Host::keyed_value`].
pub fn keyed_value(path: &Path, key: &str) -> Option<String> {
    let lines = BufReader::new(files::open(path).ok()?).split(b'\n');
    for line in lines.map_while(io::Result::ok).take(MAX_KEYED_LINES) {
        let line = String::from_utf8_lossy(&line);
        if let Some((name, value)) = line.split_once(':')
            && name.trim() == key
        {
            return Some(value.trim().to_owned());
        }
    }
    None
}

/// See [`Host::process_of`].
pub fn process_of(host: &Host, tid: i32) -> Option<i32> {
    host.keyed_value(&format!("/proc/{tid}/status"), "Tgid")?.parse().ok()
}

/// See [`Host::task_state`].
pub fn task_state(host: &Host, tid: i32) -> Option<TaskState> {
    let stat = host.value(&format!("/proc/{tid}/task/{tid}/stat"))?;
    // The comm may itself hold blanks and brackets.
    let (_, after_comm) = stat.rsplit_once(')')?;
    let column = |index: usize| after_comm.split_ascii_whitespace().nth(index);
    Some(TaskState {
        zombie: matches!(column(STAT_STATE)?, "Z" | "X"),
        threads: column(STAT_NUM_THREADS)?.parse().ok()?,
        started: column(STAT_STARTTIME)?.parse().ok()?,
    })
}

/// See [`Host::open_fds`].
pub fn open_fds(host: &Host) -> Option<usize> {
    let names = files::list(&host.path("/proc/self/fd")).ok()?;
    // One of them was open only for the listing.
    Some(names.len().saturating_sub(1))
}

/// See [`Host::kernel_start`].
pub fn kernel_start(host: &Host) -> Option<(String, u64)> {
    let lines = BufReader::new(files::open(&host.path("/proc/kallsyms")).ok()?).lines();
    for line in lines.map_while(io::Result::ok).take(MAX_KALLSYMS_LINES) {
        let columns: Vec<&str> = line.split(' ').collect();
        if let [address, _, name @ ("_text" | "_stext")] = columns[..]
            && let Ok(address) = u64::from_str_radix(address, 16)
        {
            return Some((name.to_owned(), address));
        }
    }
    None
}

/// A line of `/proc/modules`.
pub struct Module {
    /// Its name, with underscores.
    pub name: String,
    /// Where its code starts.
    pub start: u64,
    /// The size of all its parts.
    pub len: u64,
}

/// See [`Host::modules`].
pub fn modules(host: &Host) -> Result<Vec<Module>> {
    // `name size users dependencies state address`
    let parse = |line: &str| {
        let [name, len, _, _, _, address, ..] = line.split(' ').collect::<Vec<_>>()[..] else { return None };
        let start = crate::spec::parse_number(address).filter(|&address| address != 0)?;
        Some(Module { name: name.to_owned(), start, len: len.parse().ok()? })
    };
    let listed = host.bytes_unless_short("/proc/modules")?.unwrap_or_default();
    memory::collect(String::from_utf8_lossy(&listed).lines().filter_map(parse), "the modules")
}
