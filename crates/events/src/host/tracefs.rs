//! Finding tracefs, and reading the names and ids of tracepoints from it.

use super::files::{self, OsResult, is_plain_name, quote_path};
use super::machine::Host;
use crate::spec::parser::parse_number;
use perfev_core::abi::{PERFEV_REASON_NO_TRACEFS, PERFEV_REASON_TRACEFS_PERMISSION};
use perfev_core::error::{Errno, Error, Result};
use std::path::{Path, PathBuf};

const MOUNT_POINTS: [&str; 2] = ["/sys/kernel/tracing", "/sys/kernel/debug/tracing"];
/// The files that lie among the folders of subsystems and of tracepoints.
const CONTROL_FILES: [&str; 4] = ["enable", "filter", "header_page", "header_event"];

/// A place where tracefs is mounted.
pub struct Mount {
    pub path: PathBuf,
    /// The result of opening its `events` folder.
    pub access: OsResult<()>,
}

/// The place that is tried first.
fn first_mount_point(host: &Host) -> PathBuf {
    host.tracefs.clone().unwrap_or_else(|| host.path(MOUNT_POINTS[0]))
}

/// `None` if tracefs is not mounted there.
fn mount_at(path: PathBuf) -> Option<Mount> {
    let access = files::open(&path.join("events")).map(drop).map_err(files::errno_of);
    if access.is_err_and(files::is_absent) { None } else { Some(Mount { path, access }) }
}

/// The first mount that can be read, or else the first that there is.
pub fn find_mount(host: &Host) -> Option<Mount> {
    if let Some(path) = &host.tracefs {
        return mount_at(path.clone());
    }
    let mut first_unreadable = None;
    for mount in MOUNT_POINTS.iter().filter_map(|path| mount_at(host.path(path))) {
        if mount.access.is_ok() {
            return Some(mount);
        }
        first_unreadable.get_or_insert(mount);
    }
    first_unreadable
}

/// The path of a mount that can be read, or the reason why there is none.
fn readable_mount(host: &Host) -> Result<PathBuf> {
    let Some(mount) = find_mount(host) else {
        let message = format!("tracefs is not mounted at {}", quote_path(&first_mount_point(host)));
        return Err(Error::new(PERFEV_REASON_NO_TRACEFS, libc::ENOENT, message)
            .with_hint("as root, run `mount -t tracefs none /sys/kernel/tracing`"));
    };
    mount.access.map_err(|errno| read_error(&mount.path, &mount.path, errno))?;
    Ok(mount.path)
}

fn read_error(mount: &Path, path: &Path, errno: Errno) -> Error {
    if !matches!(errno, libc::EACCES | libc::EPERM) {
        return files::unreadable(path, errno);
    }
    let message = format!("this user may not read tracefs at {}", quote_path(mount));
    Error::new(PERFEV_REASON_TRACEFS_PERMISSION, libc::EACCES, message).with_hint(
        "run as root, or have root run `mount -o remount,mode=755 /sys/kernel/tracing` and `chmod -R a+rX` its events folder; \
         a tracepoint's number also works without tracefs, as tracepoint/config=ID/",
    )
}

/// Calls `read` on a path below the mount; `None` if tracefs has no such file.
fn read_below_mount<T>(
    host: &Host,
    components: &[&str],
    read: fn(&Path) -> OsResult<T>,
) -> Result<Option<T>> {
    // The first place is nearly always right, and then the mount need not be looked for.
    if let Ok(content) = read(&files::below(&first_mount_point(host), components)) {
        return Ok(Some(content));
    }
    let mount = readable_mount(host)?;
    let path = files::below(&mount, components);
    match read(&path) {
        Ok(content) => Ok(Some(content)),
        Err(errno) if files::is_absent(errno) => Ok(None),
        Err(errno) => Err(read_error(&mount, &path, errno)),
    }
}

/// A tracepoint's id, which is its attr's config; `None` if there is no such tracepoint.
pub fn tracepoint_id(host: &Host, system: &str, name: &str) -> Result<Option<u64>> {
    if !is_plain_name(system) || !is_plain_name(name) {
        return Ok(None);
    }
    let components = ["events", system, name, "id"];
    let Some(text) = read_below_mount(host, &components, files::read_value)? else { return Ok(None) };
    match parse_number(&text) {
        Some(id) => Ok(Some(id)),
        None => Err(files::malformed(Path::new(&components.join("/")), &text, "a number")),
    }
}

/// See [`Host::trace_text`].
pub fn text(host: &Host, name: &str) -> Option<String> {
    let bytes = read_below_mount(host, &["events", name], files::read_all).ok().flatten()?;
    Some(String::from_utf8_lossy(&bytes).into_owned())
}

/// The names of the subsystems.
pub fn systems(host: &Host) -> Result<Vec<String>> {
    subfolders(host, "")
}

/// The names of a subsystem's tracepoints; empty if there is no such subsystem.
pub fn tracepoints(host: &Host, system: &str) -> Result<Vec<String>> {
    if is_plain_name(system) { subfolders(host, system) } else { Ok(Vec::new()) }
}

/// The folders in `events/FOLDER`.
fn subfolders(host: &Host, folder: &str) -> Result<Vec<String>> {
    let mut names = read_below_mount(host, &["events", folder], files::list)?.unwrap_or_default();
    names.retain(|name| !CONTROL_FILES.contains(&name.as_str()));
    Ok(names)
}
