//! What the integration tests share: the checkout, its build, and running programs.

#![allow(dead_code, reason = "each test binary uses some of it")]

#[allow(unused_imports, reason = "each test binary uses some of it")]
pub use perfev_sys::fake::{has_perf_events, skip};
use std::path::{Path, PathBuf};
use std::process::Command;

/// The top folder of the checkout.
pub fn root() -> &'static Path {
    Path::new(env!("CARGO_MANIFEST_DIR"))
}

/// The text of a file in the checkout.
pub fn read(path: &str) -> String {
    std::fs::read_to_string(root().join(path)).unwrap_or_else(|error| panic!("{path}: {error}"))
}

/// Returns the standard output, and panics with all output on failure.
pub fn run(command: &mut Command) -> String {
    let output = command.output().unwrap_or_else(|error| panic!("{command:?}: {error}"));
    let [stdout, stderr] =
        [&output.stdout, &output.stderr].map(|bytes| String::from_utf8_lossy(bytes).into_owned());
    assert!(output.status.success(), "{command:?}: {}\n{stdout}{stderr}", output.status);
    stdout
}

/// Runs a script in the checkout, as [`run`] does.
pub fn shell(script: &str) -> String {
    run(Command::new("sh").args(["-ec", script]).current_dir(root()))
}

/// Makes a target, and returns the folder that it is built in.
pub fn make(target: &str) -> PathBuf {
    static ONE_AT_A_TIME: std::sync::Mutex<()> = std::sync::Mutex::new(());
    let _turn = ONE_AT_A_TIME.lock();
    run(Command::new("make").args(["-s", "-j2", target]).current_dir(root()));
    root().join("build")
}

/// An empty folder for one test.
pub fn scratch(name: &str) -> PathBuf {
    let folder = Path::new(env!("CARGO_TARGET_TMPDIR")).join(name);
    std::fs::remove_dir_all(&folder).ok();
    std::fs::create_dir_all(&folder).unwrap();
    folder
}

/// Skips unless all of these programs are installed.
pub fn has_tools(tools: &[&str]) -> bool {
    for tool in tools {
        let lookup = Command::new("sh").args(["-c", &format!("command -v {tool}")]).output().unwrap();
        if !lookup.status.success() {
            skip("tool", &format!("{tool} is not installed"));
            return false;
        }
    }
    true
}

/// The names of the functions that the header declares.
pub fn declared_functions() -> Vec<String> {
    let header = read("include/perfev.h");
    let declarations =
        header.lines().filter(|line| !line.starts_with(['/', ' ', '#']) && !line.starts_with("typedef"));
    let mut names: Vec<String> = declarations
        .filter_map(|line| Some(line.split_once('(')?.0.rsplit([' ', '*']).next()?.to_owned()))
        .collect();
    names.sort();
    names
}

/// Skips unless this user is root.
pub fn is_root() -> bool {
    let is_root = shell("id -u").trim() == "0";
    if !is_root {
        skip("root", "it needs root");
    }
    is_root
}

/// A folder with the test workload in it, in which scripts find the built `perfev` on their PATH.
pub struct Desk(pub PathBuf);

impl Desk {
    /// In Cargo's folder for tests, where it stays afterwards.
    pub fn new(name: &str) -> Self {
        Self::at(scratch(name))
    }

    /// Outside the checkout, and removed afterwards.
    pub fn outside(name: &str) -> Self {
        let folder = std::env::temp_dir().join(format!("perfev-{}-{name}", std::process::id()));
        std::fs::create_dir(&folder).unwrap();
        Self::at(folder)
    }

    fn at(folder: PathBuf) -> Self {
        let desk = Self(folder);
        make("all");
        desk.run("cc -O1 -fno-omit-frame-pointer -Wl,--build-id -o workload \"$ROOT/tests/workload.c\"");
        desk
    }

    fn command(&self, script: &str) -> Command {
        let mut command = Command::new("sh");
        let path = format!("{}:{}", root().join("build/bin").display(), std::env::var("PATH").unwrap());
        command
            .args(["-ec", script])
            .current_dir(&self.0)
            .env("PATH", path)
            .env("ROOT", root())
            .env("LC_ALL", "C");
        command.env("PERF_BUILDID_DIR", self.0.join("debug")).stdin(std::process::Stdio::null());
        command
    }

    /// Runs a script in the folder, as [`run`] does. `$ROOT` is the checkout.
    pub fn run(&self, script: &str) -> String {
        run(&mut self.command(script))
    }

    /// With tracefs mounted, in a namespace of its own.
    pub fn run_traced(&self, script: &str) -> String {
        let mount = "[ -d /sys/kernel/tracing/events ] || mount -t tracefs none /sys/kernel/tracing";
        run(self.command(&format!("unshare -m sh -ec '{mount}; eval \"$SCRIPT\"'")).env("SCRIPT", script))
    }

    /// The exit status and the standard error.
    pub fn fail(&self, script: &str) -> (i32, String) {
        let output = self.command(script).output().unwrap();
        (output.status.code().unwrap(), String::from_utf8_lossy(&output.stderr).into_owned())
    }

    /// Runs a script that prints one JSON value a line.
    pub fn json(&self, script: &str) -> Vec<serde_json::Value> {
        self.run(script)
            .lines()
            .map(|line| serde_json::from_str(line).unwrap_or_else(|error| panic!("{line}: {error}")))
            .collect()
    }
}

impl Drop for Desk {
    fn drop(&mut self) {
        if !self.0.starts_with(env!("CARGO_TARGET_TMPDIR")) {
            std::fs::remove_dir_all(&self.0).ok();
        }
    }
}

/// The first column of the line that has `name`.
pub fn column(csv: &str, name: &str) -> f64 {
    csv.lines()
        .find(|line| line.contains(name))
        .and_then(|line| line.split(',').next()?.parse().ok())
        .unwrap_or_else(|| panic!("no {name} in {csv}"))
}
