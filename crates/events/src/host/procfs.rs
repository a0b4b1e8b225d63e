//! Processes, threads, mappings and cgroups.

use super::{Host, files};
use perfev_core::abi::PERFEV_REASON_TARGET;
use perfev_core::error::{Error, OsError, Result, quote};
use std::fs::File;
use std::io::{BufRead, BufReader};
use std::path::Path;

pub struct TaskState {
    pub zombie: bool,
    pub threads: u64,
    /// In ticks since boot.
    pub started: u64,
}

/// A line of `/proc/PID/maps`.
#[derive(Debug, Default, PartialEq)]
pub struct Region<'a> {
    pub start: u64,
    pub len: u64,
    pub offset: u64,
    pub device: (i32, i32),
    pub inode: u64,
    pub prot: i32,
    pub shared: bool,
    pub path: &'a [u8],
}

/// The lines of `/proc/PID/maps`.
pub fn regions(maps: &[u8]) -> impl Iterator<Item = Region<'_>> {
    maps.split(|&byte| byte == b'\n').filter_map(|line| {
        let mut columns = line.splitn(6, |&byte| byte == b' ');
        let mut text = || std::str::from_utf8(columns.next()?).ok();
        let hex = |digits: &str| u64::from_str_radix(digits, 16).ok();
        let ((start, end), rights) = (text()?.split_once('-')?, text()?);
        let (offset, (major, minor), inode) =
            (hex(text()?)?, text()?.split_once(':')?, text()?.parse().ok()?);
        let granted = [('r', libc::PROT_READ), ('w', libc::PROT_WRITE), ('x', libc::PROT_EXEC)];
        Some(Region {
            start: hex(start)?,
            len: hex(end)?.checked_sub(hex(start)?)?,
            offset,
            device: (hex(major)? as i32, hex(minor)? as i32),
            inode,
            prot: granted.iter().filter(|right| rights.contains(right.0)).fold(0, |all, right| all | right.1),
            shared: rights.contains('s'),
            path: columns
                .next()
                .map(<[u8]>::trim_ascii_start)
                .filter(|path| !path.is_empty())
                .unwrap_or(b"//anon"),
        })
    })
}

fn numbers(names: Vec<String>) -> Vec<i32> {
    names.iter().filter_map(|name| name.parse().ok()).collect()
}

impl Host {
    pub fn processes(&self) -> Vec<i32> {
        numbers(files::list(&self.path("/proc")).unwrap_or_default())
    }

    /// In rising order; empty if the process is gone.
    pub fn threads_of(&self, pid: i32) -> Result<Vec<i32>> {
        let folder = self.path(&format!("/proc/{pid}/task"));
        match files::list(&folder) {
            Ok(names) => Ok(numbers(names)),
            Err(errno) if files::is_absent(errno) || errno == libc::ESRCH => Ok(Vec::new()),
            Err(errno) => Err(files::unreadable(&folder, errno)),
        }
    }

    /// The text after `key` and a colon, in a file such as `/proc/self/status`.
    pub fn keyed_value(&self, file: &str, key: &str) -> Option<String> {
        let lines =
            BufReader::new(files::open(&self.path(file)).ok()?).split(b'\n').map_while(std::io::Result::ok);
        lines.take(1000).find_map(|line| {
            let line = String::from_utf8_lossy(&line);
            line.split_once(':')
                .filter(|(name, _)| name.trim() == key)
                .map(|(_, value)| value.trim().to_owned())
        })
    }

    pub fn process_of(&self, tid: i32) -> Option<i32> {
        self.keyed_value(&format!("/proc/{tid}/status"), "Tgid")?.parse().ok()
    }

    pub fn task_state(&self, tid: i32) -> Option<TaskState> {
        let stat = self.value(&format!("/proc/{tid}/task/{tid}/stat"))?;
        // The name before these may hold blanks and brackets.
        let columns: Vec<&str> = stat.rsplit_once(')')?.1.split_ascii_whitespace().collect();
        let number = |index: usize| columns.get(index)?.parse().ok();
        Some(TaskState {
            zombie: matches!(*columns.first()?, "Z" | "X"),
            threads: number(17)?,
            started: number(19)?,
        })
    }

    pub fn open_fds(&self) -> Option<usize> {
        files::list(&self.path("/proc/self/fd")).ok().map(|names| names.len().saturating_sub(1))
    }

    /// The first of `_text` and `_stext`, and its address, which is 0 if it is hidden from this user.
    pub fn kernel_start(&self) -> Option<(String, u64)> {
        // The kernel formats this file as it is read, and the whole of it takes some 50 ms.
        let lines = BufReader::new(files::open(&self.path("/proc/kallsyms")).ok()?).lines();
        lines.map_while(std::io::Result::ok).take(5000).find_map(|line| {
            let [address, _, name @ ("_text" | "_stext")] = line.split(' ').collect::<Vec<_>>()[..] else {
                return None;
            };
            Some((name.to_owned(), u64::from_str_radix(address, 16).ok()?))
        })
    }

    /// Opens a cgroup's folder, given its path or its name below a cgroup mount.
    pub fn open_cgroup(&self, name: &str) -> Result<File> {
        let mounts =
            String::from_utf8_lossy(&self.bytes("/proc/self/mounts").unwrap_or_default()).into_owned();
        let mut folders: Vec<(bool, &str)> = mounts
            .lines()
            .filter_map(|line| match line.split(' ').collect::<Vec<_>>()[..] {
                [_, folder, "cgroup", options, ..] if options.contains("perf_event") => Some((false, folder)),
                [_, folder, "cgroup2", ..] => Some((true, folder)),
                _ => None,
            })
            .collect();
        folders.sort_unstable(); // the older hierarchy has the controller if it is mounted at all
        let below = folders.iter().map(|(_, folder)| self.path(folder).join(name.trim_start_matches('/')));
        let candidates = below.chain([Path::new(name).to_owned()]);
        let mut opened = candidates.map(|path| files::open(&path.join(".")).map_err(files::errno_of));
        opened.find(|result| !matches!(result, Err(libc::ENOENT))).unwrap_or(Err(libc::ENOENT)).map_err(
            |errno| {
                Error::new(
                    PERFEV_REASON_TARGET,
                    errno,
                    format!("cannot open the cgroup {}: {}", quote(name), OsError(errno)),
                )
                .with_hint("give a folder under /sys/fs/cgroup, or its name below that mount")
            },
        )
    }
}
