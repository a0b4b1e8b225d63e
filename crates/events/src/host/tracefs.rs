//! Tracepoints: their names, ids and payload formats.

use super::pmu::is_plain_name;
use super::{Host, files};
use crate::spec::parse_number;
use perfev_core::abi::{
    PERFEV_FIELD_BYTES, PERFEV_FIELD_DYNAMIC, PERFEV_FIELD_RELATIVE, PERFEV_FIELD_SIGNED,
    PERFEV_FIELD_STRING, PERFEV_FIELD_UNSIGNED, PERFEV_REASON_NO_TRACEFS, PERFEV_REASON_TRACEFS_PERMISSION,
};
use perfev_core::error::{Errno, Error, Result};
use std::path::{Path, PathBuf};

const MOUNT_POINTS: [&str; 2] = ["/sys/kernel/tracing", "/sys/kernel/debug/tracing"];

#[derive(Clone, Debug, PartialEq)]
pub struct TraceField {
    pub name: String,
    pub declaration: String,
    pub offset: u32,
    pub bytes: u32,
    /// `PERFEV_FIELD_*`.
    pub kind: u32,
    pub flags: u32,
}

/// The fields in a tracepoint's `format` file. Lines that are not fields are passed over.
pub fn parse_trace_fields(format: &str) -> Vec<TraceField> {
    format.lines().filter_map(parse_field).collect()
}

/// `field:char comm[16]; offset:8; size:16; signed:0;`
fn parse_field(line: &str) -> Option<TraceField> {
    let value = |key: &str| line.split(';').find_map(|piece| piece.trim().strip_prefix(key));
    let declared = value("field:")?.trim();
    let (before, length) = declared
        .rfind('[')
        .filter(|_| declared.ends_with(']'))
        .map_or((declared, ""), |at| declared.split_at(at));
    let (base, name) = before.split_at(before.rfind([' ', '*'])? + 1);
    let declaration = format!("{}{length}", base.trim());
    let (offset, bytes) = (value("offset:")?.parse().ok()?, value("size:")?.parse().ok()?);
    let flags = match declaration.split(' ').next() {
        Some("__data_loc") => PERFEV_FIELD_DYNAMIC,
        Some("__rel_loc") => PERFEV_FIELD_DYNAMIC | PERFEV_FIELD_RELATIVE,
        _ => 0,
    };
    let kind = if declaration.contains("char[") && !declaration.contains("unsigned") {
        PERFEV_FIELD_STRING
    } else if flags != 0 || !length.is_empty() || ![1, 2, 4, 8].contains(&bytes) {
        PERFEV_FIELD_BYTES
    } else if value("signed:") == Some("1") {
        PERFEV_FIELD_SIGNED
    } else {
        PERFEV_FIELD_UNSIGNED
    };
    Some(TraceField { name: name.to_owned(), declaration, offset, bytes, kind, flags })
}

fn refusal(mount: &Path, path: &Path, errno: Errno) -> Error {
    if !matches!(errno, libc::EACCES | libc::EPERM) {
        return files::unreadable(path, errno);
    }
    let message = format!("this user may not read tracefs at {}", files::name_of(mount));
    Error::new(PERFEV_REASON_TRACEFS_PERMISSION, libc::EACCES, message).with_hint(
        "run as root, or have root run `mount -o remount,mode=755 /sys/kernel/tracing` and `chmod -R a+rX` its events folder; \
         a tracepoint's number also works without tracefs, as tracepoint/config=ID/",
    )
}

impl Host {
    fn mount_points(&self) -> impl Iterator<Item = PathBuf> {
        let usual = MOUNT_POINTS.iter().filter(|_| self.tracefs.is_none()).map(|path| self.path(path));
        self.tracefs.clone().into_iter().chain(usual)
    }

    /// Where tracefs is mounted, and whether it can be read.
    pub fn find_tracefs(&self) -> Option<(PathBuf, std::result::Result<(), Errno>)> {
        let tried = self.mount_points().map(|mount| {
            let opened = files::open(&mount.join("events")).map(drop).map_err(files::errno_of);
            (mount, opened)
        });
        let mounted: Vec<_> = tried.filter(|(_, opened)| !opened.is_err_and(files::is_absent)).collect();
        mounted.iter().find(|(_, opened)| opened.is_ok()).or(mounted.first()).cloned()
    }

    fn tracefs(&self) -> Result<PathBuf> {
        let (mount, opened) = self.find_tracefs().ok_or_else(|| {
            let place = self.mount_points().next().unwrap_or_default();
            Error::new(
                PERFEV_REASON_NO_TRACEFS,
                libc::ENOENT,
                format!("tracefs is not mounted at {}", files::name_of(&place)),
            )
            .with_hint("as root, run `mount -t tracefs none /sys/kernel/tracing`")
        })?;
        opened.map_err(|errno| refusal(&mount, &mount, errno))?;
        Ok(mount)
    }

    /// A file by the names on the way to it; `None` if tracefs lacks it.
    fn trace_file<T>(
        &self,
        names: &[&str],
        read: fn(&Path) -> std::result::Result<T, Errno>,
    ) -> Result<Option<T>> {
        let below = |mount: &Path| files::below(mount, names);
        // The first guess is nearly always right, and then costs no look at the mount.
        if let Some(Ok(content)) = self.mount_points().next().map(|mount| read(&below(&mount))) {
            return Ok(Some(content));
        }
        let mount = self.tracefs()?;
        match read(&below(&mount)) {
            Ok(content) => Ok(Some(content)),
            Err(errno) if files::is_absent(errno) => Ok(None),
            Err(errno) => Err(refusal(&mount, &below(&mount), errno)),
        }
    }

    pub fn tracepoint_id(&self, system: &str, name: &str) -> Result<Option<u64>> {
        let file = ["events", system, name, "id"];
        let text = if is_plain_name(system) && is_plain_name(name) {
            self.trace_file(&file, files::read_value)?
        } else {
            None
        };
        text.map(|text| {
            parse_number(&text).ok_or_else(|| files::malformed(Path::new(&file.join("/")), &text, "a number"))
        })
        .transpose()
    }

    /// A file such as `sched/sched_switch/format` or `header_page`.
    pub fn trace_text(&self, name: &str) -> Option<String> {
        let bytes = self.trace_file(&["events", name], files::read_all).ok()??;
        Some(String::from_utf8_lossy(&bytes).into_owned())
    }

    /// The subsystems, or with `system` its tracepoints.
    pub fn trace_names(&self, system: Option<&str>) -> Result<Vec<String>> {
        let wanted = system.is_none_or(is_plain_name);
        let mut names =
            if wanted { self.trace_file(&["events", system.unwrap_or("")], files::list)? } else { None }
                .unwrap_or_default();
        names.retain(|name| !["enable", "filter", "header_page", "header_event"].contains(&name.as_str()));
        Ok(names)
    }
}
