//! [`Host`]: where a machine's files are, and the questions that other crates ask of them.

use super::cpus::CpuSet;
use super::limits::{self, Limits};
use super::pmu::{self, Pmu};
use super::procfs::{self, Module, TaskState};
use super::topology::{self, Node};
use super::{cgroup, files, tracefs};
use perfev_core::error::{Errno, Result};
use perfev_elf::FileId;
use std::ffi::OsStr;
use std::fs::File;
use std::path::{Path, PathBuf};

/// A machine, as the place of its files. The default is this machine. It caches nothing.
#[derive(Clone, Debug, Default)]
pub struct Host {
    /// The folder that stands for `/`.
    pub root: Option<PathBuf>,
    /// Where tracefs is mounted, instead of the usual places under the root.
    pub tracefs: Option<PathBuf>,
    /// The folder of PMUs, instead of `/sys/bus/event_source/devices` under the root.
    pub pmus: Option<PathBuf>,
    /// The folder of vendors' event tables, instead of the usual places.
    pub event_tables: Option<PathBuf>,
    /// The identity that chooses the tables, instead of the CPUs' own.
    pub cpu_id: Option<String>,
    /// perf's build-id cache.
    pub build_id_dir: Option<PathBuf>,
    /// `PERFEV_HOST_*`.
    pub flags: u32,
}

impl Host {
    /// Fails unless `root` and `pmus` are folders. A misspelt one would look like a machine with nothing on it.
    pub fn check(&self) -> Result<()> {
        for folder in [&self.root, &self.pmus].into_iter().flatten() {
            files::open_folder(folder).map_err(|errno| files::unreadable(folder, errno))?;
        }
        Ok(())
    }

    /// Where an absolute path lies under the root.
    pub fn path(&self, absolute: &str) -> PathBuf {
        self.file_path(absolute.as_ref())
    }

    /// As [`Host::path`], for a path that need not be UTF-8.
    pub fn file_path(&self, absolute: &OsStr) -> PathBuf {
        let path = Path::new(absolute);
        match &self.root {
            Some(root) => root.join(path.strip_prefix("/").unwrap_or(path)),
            None => path.to_owned(),
        }
    }

    /// The trimmed text of a file that holds one value; `None` if it cannot be read.
    pub fn value(&self, absolute: &str) -> Option<String> {
        files::read_value(&self.path(absolute)).ok()
    }

    /// The whole of a file; `None` if it cannot be read.
    pub fn bytes(&self, absolute: &str) -> Option<Vec<u8>> {
        files::read_all(&self.path(absolute)).ok()
    }

    /// As [`Host::bytes`], but a lack of descriptors or memory is an error, and not a file that cannot be read.
    pub fn bytes_unless_short(&self, absolute: &str) -> Result<Option<Vec<u8>>> {
        let path = self.path(absolute);
        files::unless_short(files::read_all(&path), &path)
    }

    /// The text after `key` and a colon, in a file such as `/proc/self/status`.
    pub fn keyed_value(&self, file: &str, key: &str) -> Option<String> {
        procfs::keyed_value(&self.path(file), key)
    }

    /// The online CPUs. Where sysfs is hidden, every CPU that the C library knows of.
    pub fn online_cpus(&self) -> CpuSet {
        topology::online_cpus(self)
    }

    /// The CPUs that are present, online or not.
    pub fn present_cpus(&self) -> CpuSet {
        topology::present_cpus(self)
    }

    /// The first of `cpus` on each package and die.
    pub fn one_per_package(&self, cpus: &CpuSet) -> CpuSet {
        topology::one_per_package(self, cpus)
    }

    /// The NUMA nodes; empty in a kernel without NUMA.
    pub fn numa_nodes(&self) -> Vec<Node> {
        topology::numa_nodes(self)
    }

    /// A CPU's identity as perf records it: MIDR_EL1 on Arm, and "vendor,family,model,stepping" on x86.
    pub fn cpu_id(&self, cpu: i32) -> Option<String> {
        topology::cpu_id(self, cpu)
    }

    /// The names of all PMUs.
    pub fn pmu_names(&self) -> Result<Vec<String>> {
        pmu::names(self)
    }

    /// The names of the PMUs that count on the CPU cores.
    pub fn core_pmu_names(&self) -> Result<Vec<String>> {
        pmu::core_names(self)
    }

    /// Whether the cores number their events as Arm's architecture does.
    pub fn has_arm_cores(&self) -> bool {
        pmu::has_arm_cores(self)
    }

    /// Whether a core PMU is named as only other architectures name theirs.
    pub(crate) fn has_other_cores(&self) -> bool {
        self.core_pmu_names().is_ok_and(|names| names.iter().any(|name| name.starts_with("cpu")))
    }

    /// The PMU with exactly this name, if there is one.
    pub fn pmu(&self, name: &str) -> Result<Option<Pmu>> {
        Pmu::read(self, name)
    }

    /// The kernel's major and minor version. Distributions backport features, so it must never refuse anything.
    pub fn kernel_version(&self) -> (u32, u32) {
        limits::kernel_version(self)
    }

    /// `perf_event_max_sample_rate`.
    pub fn max_freq(&self) -> Option<u64> {
        limits::sysctl(self, "max_sample_rate")
    }

    /// `perf_event_max_stack`.
    pub fn max_frames(&self) -> Option<u32> {
        limits::sysctl(self, "max_stack")
    }

    /// The limits and rights of the calling thread.
    pub fn limits(&self) -> Limits {
        Limits::read(self)
    }

    /// The pids of all processes; empty if `/proc` may not be listed.
    pub fn processes(&self) -> Result<Vec<i32>> {
        Ok(files::unless_short(procfs::processes(self), &self.path("/proc"))?.unwrap_or_default())
    }

    /// The tids of a process, in rising order; empty if the process is gone.
    pub fn threads_of(&self, pid: i32) -> Result<Vec<i32>> {
        procfs::threads_of(self, pid)
    }

    /// The pid of the process that a thread belongs to.
    pub fn process_of(&self, tid: i32) -> Option<i32> {
        procfs::process_of(self, tid)
    }

    /// What a thread's `stat` file says; `None` if it cannot be read.
    pub fn task_state(&self, tid: i32) -> Option<TaskState> {
        procfs::task_state(self, tid)
    }

    /// How many descriptors this process has open.
    pub fn open_fds(&self) -> Option<usize> {
        procfs::open_fds(self)
    }

    /// The first of `_text` and `_stext`, and its address, which is 0 if it is hidden from this user.
    pub fn kernel_start(&self) -> Option<(String, u64)> {
        procfs::kernel_start(self)
    }

    /// The build id of the running kernel, or of one of its modules, by the name of its mapping.
    pub fn kernel_file_id(&self, mapped_as: &[u8]) -> Option<FileId> {
        let name = str::from_utf8(mapped_as).ok()?.strip_prefix('[')?.strip_suffix(']')?;
        let notes = match name {
            "kernel.kallsyms" => self.bytes("/sys/kernel/notes"),
            _ if files::is_plain_name(name) => {
                self.bytes(&format!("/sys/module/{name}/notes/.note.gnu.build-id"))
            }
            _ => None,
        };
        FileId::new(&perfev_elf::build_id_in_notes(&notes?)?)
    }

    /// The loaded modules, unless their addresses are hidden from this user.
    pub fn modules(&self) -> Result<Vec<Module>> {
        procfs::modules(self)
    }

    /// Opens a cgroup's folder, given its path or its name below a cgroup mount.
    pub fn open_cgroup(&self, name: &str) -> Result<File> {
        cgroup::open(self, name)
    }

    /// Where tracefs is mounted, and whether it can be read.
    pub fn find_tracefs(&self) -> Option<(PathBuf, std::result::Result<(), Errno>)> {
        tracefs::find_mount(self).map(|mount| (mount.path, mount.access))
    }

    /// A file below tracefs's `events`, such as `sched/sched_switch/format` or `header_page`.
    pub fn trace_text(&self, name: &str) -> Option<String> {
        tracefs::text(self, name)
    }
}
