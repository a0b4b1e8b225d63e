//! Fake machines for tests: small sysfs trees in temporary folders.

use super::machine::Host;
use std::fs::Permissions;
use std::os::unix::fs::PermissionsExt;
use std::path::PathBuf;
use std::sync::atomic::{AtomicUsize, Ordering::Relaxed};

/// The folder of PMUs, relative to the root.
pub const PMUS: &str = "sys/bus/event_source/devices";

/// Two core types, two memory controllers, and a package-wide energy counter, on CPUs 0 to 3.
pub const HYBRID: &str = "
    /sys/devices/system/cpu/online 0-3
    /sys/devices/system/cpu/present 0-3
    cpu_core/type 4
    cpu_core/cpus 0-1
    cpu_core/format/event config:0-7,32-35
    cpu_core/format/umask config:8-15
    cpu_core/format/edge config:18
    cpu_core/format/ldlat config1:0-15
    cpu_core/format/wide config3:0-63
    cpu_core/events/mem-loads event=0xcd,umask=0x1,ldlat=3
    cpu_core/events/mem-loads-aux event=0x03,umask=0x82
    cpu_core/events/mem-stores event=0xcd,umask=0x2
    cpu_core/events/inst.any event=192
    cpu_atom/type 10
    cpu_atom/cpus 2-3
    cpu_atom/format/event config:0-7
    cpu_atom/format/umask config:8-15
    cpu_atom/format/ldlat config1:0-15
    cpu_atom/events/mem-loads event=0xd0,umask=0x5,ldlat=3
    cpu_atom/events/mem-stores event=0xd0,umask=0x6
    uncore_imc_0/type 20
    uncore_imc_0/cpumask 0,2
    uncore_imc_0/format/event config:0-7
    uncore_imc_0/events/reads event=4
    uncore_imc_1/type 21
    uncore_imc_1/cpumask 0,2
    uncore_imc_1/format/event config:0-7
    uncore_imc_1/events/reads event=4
    power/type 30
    power/cpumask 0
    power/format/event config:0-7
    power/format/chip config1:0-3
    power/events/energy-pkg event=2
    power/events/energy-pkg.scale 2.3283064365386962890625e-10
    power/events/energy-pkg.unit Joules
    power/events/heat event=3,chip=?
    power/events/heat.snapshot 1
    msr/type 9
    msr/format/event config:0-63
    msr/events/tsc event=0x00
";

/// What a process may do in the folder of PMUs, by its SELinux domain.
#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Sysfs {
    /// Everything.
    Readable,
    /// Android's `shell` lists folders, and may look at no file.
    ListsOnly,
    /// OpenHarmony's `hiperf` reads files, and may list no folder.
    FilesOnly,
    /// Android's `runas_app` does neither.
    Hidden,
}

/// A machine's files in a temporary folder, which is removed when this is dropped.
pub struct Tree {
    root: PathBuf,
}

impl Tree {
    /// Creates the folder with these files, given as for [`Tree::write`].
    pub fn new(files: &str) -> Self {
        static NEXT: AtomicUsize = AtomicUsize::new(0);
        let name = format!("perfev-{}-{}", std::process::id(), NEXT.fetch_add(1, Relaxed));
        let tree = Self { root: std::env::temp_dir().join(name) };
        std::fs::create_dir_all(tree.root.join(PMUS)).unwrap();
        tree.write(files);
        tree
    }

    /// Adds or replaces files, one `path content` a line. A relative path starts at the folder of PMUs.
    pub fn write(&self, files: &str) {
        for (path, content) in files.lines().filter_map(|line| line.trim_start().split_once(' ')) {
            let path = match path.strip_prefix('/') {
                Some(from_root) => self.root.join(from_root),
                None => self.root.join(PMUS).join(path),
            };
            std::fs::create_dir_all(path.parent().unwrap()).unwrap();
            // Another thread may be reading the file, so it is replaced in one step.
            let temporary = self.root.join("new");
            std::fs::write(&temporary, format!("{content}\n")).unwrap();
            std::fs::rename(temporary, path).unwrap();
        }
    }

    /// Sets the folders' modes, which bind root only under `WithoutFileRights`.
    pub fn restrict(&self, access: Sysfs) {
        let (of_all, of_each) = match access {
            Sysfs::Readable => (0o755, 0o755),
            Sysfs::ListsOnly => (0o555, 0o444),
            Sysfs::FilesOnly => (0o111, 0o111),
            Sysfs::Hidden => (0, 0),
        };
        let set_mode = |folder: PathBuf, mode: u32| {
            std::fs::set_permissions(folder, Permissions::from_mode(mode)).unwrap()
        };
        set_mode(self.root.join(PMUS), 0o755);
        for pmu in std::fs::read_dir(self.root.join(PMUS)).unwrap() {
            set_mode(pmu.unwrap().path(), of_each);
        }
        set_mode(self.root.join(PMUS), of_all);
    }

    /// The same, with the event tables in its folder `/tables`.
    pub fn host_with_tables(&self, cpu_id: Option<&str>) -> Host {
        Host {
            event_tables: Some(self.root.join("tables")),
            cpu_id: cpu_id.map(str::to_owned),
            ..self.host()
        }
    }

    /// The machine that has these files.
    pub fn host(&self) -> Host {
        Host { root: Some(self.root.clone()), ..Host::default() }
    }
}

impl Drop for Tree {
    fn drop(&mut self) {
        self.restrict(Sysfs::Readable);
        std::fs::remove_dir_all(&self.root).unwrap();
    }
}
