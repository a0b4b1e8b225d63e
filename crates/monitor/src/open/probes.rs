//! Probes that follow new threads.
//!
//! An event of the kprobe or uprobe PMU cannot be inherited: see `vet::check_probe`. The same probe can be, as a
//! tracepoint that is defined in tracefs, which is what `perf probe` does. The definition is global to the machine,
//! so it is removed at the close. One that a killed process left behind does nothing, and the next open removes it.

use crate::options::Options;
use crate::plan::raw_attrs::is_kept;
use perfev_core::uapi::{TYPE_TRACEPOINT, flag};
use perfev_events::host::{self, Host};
use perfev_events::{Class, Event, Part};
use perfev_sys::{Descriptors, Fd, now_ns, process};
use std::ffi::OsStr;
use std::fs::{File, OpenOptions};
use std::os::fd::{AsRawFd, OwnedFd};
use std::os::unix::ffi::OsStrExt;
use std::path::{Path, PathBuf};
use std::sync::Arc;
use std::sync::atomic::{AtomicU32, Ordering::Relaxed};

/// Each process defines its probes in the subsystem of this name and its id.
const SUBSYSTEM_PREFIX: &str = "perfev_";
/// The fields of both PMUs' `config`.
const RETPROBE: u64 = 1;
const REF_CTR_SHIFT: u32 = 32;

/// A probe in tracefs, which is removed when this is dropped. The kernel refuses that while an event uses it.
pub struct ProbeDefinition {
    /// `uprobe_events` or `kprobe_events`.
    list: Fd,
    /// `SUBSYSTEM/NAME`.
    name: String,
}

impl Drop for ProbeDefinition {
    fn drop(&mut self) {
        self.list.write(format!("-:{}\n", self.name).as_bytes(), None).ok();
    }
}

/// Whether the event is on a probe PMU, and is asked to follow new threads.
pub fn is_inherited_probe(event: &Event, options: &Options) -> bool {
    let inherits =
        |part: &Part| if is_kept(event, options) { part.attr.has(flag::INHERIT) } else { options.inherits() };
    event.parts.iter().any(|part| part.is_probe() && inherits(part))
}

/// A folder with tracefs in it, for as long as this lives.
struct Tracefs {
    folder: PathBuf,
    /// Only if tracefs is not mounted: a mount that is attached nowhere, so that no other process sees it.
    _mount: Option<OwnedFd>,
}

impl Tracefs {
    fn find(host: &Host) -> Option<Self> {
        if let Some((folder, Ok(()))) = host.find_tracefs() {
            return Some(Self { folder, _mount: None });
        }
        // A machine that is only described by a folder is not this one.
        let mount =
            if host.root.is_none() { perfev_sys::mount_detached(c"tracefs").ok()? } else { return None };
        Some(Self { folder: format!("/proc/self/fd/{}", mount.as_raw_fd()).into(), _mount: Some(mount) })
    }
}

/// Turns each probe that is to be inherited into a tracepoint. One that cannot be stays as it is.
pub fn define_inherited(
    events: &mut [Event],
    options: &Options,
    host: &Host,
    descriptors: &Arc<Descriptors>,
) -> Vec<ProbeDefinition> {
    let mut probes = events.iter_mut().filter(|event| is_inherited_probe(event, options)).peekable();
    let Some(tracefs) = probes.peek().and_then(|_| Tracefs::find(host)) else { return Vec::new() };
    for list in ["uprobe_events", "kprobe_events"] {
        remove_abandoned(&tracefs.folder.join(list));
    }
    probes.filter_map(|event| define(event, &tracefs.folder, descriptors)).collect()
}

/// Removes the probes of processes that are gone. Each line starts with `p:SUBSYSTEM/NAME`.
fn remove_abandoned(list: &Path) {
    for line in std::fs::read_to_string(list).unwrap_or_default().lines() {
        let name = line.split([':', ' ']).nth(1).unwrap_or_default();
        let owner = name.strip_prefix(SUBSYSTEM_PREFIX).and_then(|rest| rest.split_once('/')?.0.parse().ok());
        if owner.is_some_and(|pid| !process::exists(pid))
            && let Ok(mut list) = OpenOptions::new().append(true).open(list)
        {
            std::io::Write::write_all(&mut list, format!("-:{name}\n").as_bytes()).ok();
        }
    }
}

/// A part's place as tracefs takes it. A file is put in `program`, and must stay open until the line is written.
fn place_of(part: &Part, program: &mut Option<File>) -> Option<String> {
    let offset = part.attr.config2;
    // Tracefs splits a line at blanks, so a file is named by a descriptor, and a symbol must be one word.
    Some(match (part.pmu.as_str(), part.probe.as_deref()) {
        ("uprobe", Some(path)) => {
            let path = Some(Path::new(OsStr::from_bytes(path.to_bytes()))).filter(|path| path.is_file())?;
            let fd = program.insert(host::open_file(path).ok()?).as_raw_fd();
            match part.attr.config >> REF_CTR_SHIFT {
                0 => format!("/proc/self/fd/{fd}:{offset:#x}"),
                semaphore => format!("/proc/self/fd/{fd}:{offset:#x}({semaphore:#x})"),
            }
        }
        ("kprobe", Some(symbol)) => {
            let is_word = |text: &&str| text.bytes().all(|byte| byte.is_ascii_graphic() && byte != b'#');
            format!("{}+{offset}", symbol.to_str().ok().filter(is_word)?)
        }
        ("kprobe", None) => format!("{offset:#x}"),
        _ => return None,
    })
}

/// An event with several places, such as a USDT probe, becomes one tracepoint that fires at each.
fn define(event: &mut Event, tracefs: &Path, descriptors: &Arc<Descriptors>) -> Option<ProbeDefinition> {
    static NEXT_NUMBER: AtomicU32 = AtomicU32::new(0);
    let part = event.parts.first()?;
    // The time keeps the name apart from that of a process with the same id in another PID namespace.
    let system = format!("{SUBSYSTEM_PREFIX}{}", process::id());
    let name = format!("{}_{}_{}", part.pmu, now_ns(), NEXT_NUMBER.fetch_add(1, Relaxed));
    let kind = if part.attr.config & RETPROBE != 0 { 'r' } else { 'p' };

    // Without `append`, the open would remove everyone's probes.
    let list = OpenOptions::new().append(true).open(tracefs.join(format!("{}_events", part.pmu))).ok()?;
    let list = descriptors.duplicate(list.as_raw_fd()).ok()?;
    let definition = ProbeDefinition { list, name: format!("{system}/{name}") };
    for part in &event.parts {
        let mut program = None;
        let line = format!("{kind}:{} {}\n", definition.name, place_of(part, &mut program)?);
        definition.list.write(line.as_bytes(), None).ok()?;
    }

    let read =
        |file: &str| std::fs::read_to_string(tracefs.join("events").join(&definition.name).join(file)).ok();
    let id = read("id")?.trim().parse().ok()?;
    let format = Some(read("format")?);
    event.parts.truncate(1);
    let part = &mut event.parts[0];
    part.attr.kind = TYPE_TRACEPOINT;
    part.attr.config = id;
    part.attr.config1 = 0;
    part.attr.config2 = 0;
    part.pmu = "tracepoint".to_owned();
    part.probe = None;
    if event.class != Class::RawAttr {
        event.class = Class::Tracepoint { system, name, format };
    }
    Some(definition)
}
