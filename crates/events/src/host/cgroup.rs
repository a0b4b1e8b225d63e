//! Finding a cgroup's folder, for `PERF_FLAG_PID_CGROUP`.

use super::files::{self, OsResult};
use super::machine::Host;
use perfev_core::abi::PERFEV_REASON_TARGET;
use perfev_core::error::{Error, OsError, Result, quote};
use std::fs::File;
use std::path::Path;

/// A mounted cgroup hierarchy and its folder. Version 1 sorts first: if it is mounted with the `perf_event`
/// controller, then version 2 does not have that controller.
#[derive(PartialEq, Eq, PartialOrd, Ord)]
enum Mount<'a> {
    V1(&'a str),
    V2(&'a str),
}

/// A line of `/proc/self/mounts`, if it is a hierarchy that may have the `perf_event` controller.
fn parse_mount(line: &str) -> Option<Mount<'_>> {
    let columns: Vec<&str> = line.split(' ').collect();
    match columns[..] {
        [_, folder, "cgroup", options, ..] if options.contains("perf_event") => Some(Mount::V1(folder)),
        [_, folder, "cgroup2", ..] => Some(Mount::V2(folder)),
        _ => None,
    }
}

/// Tries the name below each mount, and then as a path of its own.
fn search(host: &Host, name: &str) -> OsResult<File> {
    let table = host.bytes("/proc/self/mounts").unwrap_or_default();
    let table = String::from_utf8_lossy(&table);
    let mut mounts: Vec<Mount<'_>> = table.lines().filter_map(parse_mount).collect();
    mounts.sort_unstable();
    for Mount::V1(folder) | Mount::V2(folder) in mounts {
        match files::open_folder(&host.path(folder).join(name.trim_start_matches('/'))) {
            Err(libc::ENOENT) => {}
            result => return result,
        }
    }
    files::open_folder(Path::new(name))
}

/// See [`Host::open_cgroup`].
pub fn open(host: &Host, name: &str) -> Result<File> {
    search(host, name).map_err(|errno| {
        let message = format!("cannot open the cgroup {}: {}", quote(name), OsError(errno));
        Error::new(PERFEV_REASON_TARGET, errno, message)
            .with_hint("give a folder under /sys/fs/cgroup, or its name below that mount")
    })
}
