//! What the integration tests share: the checkout, its build, and running programs.

#![allow(dead_code, reason = "each test binary uses some of it")]

use std::io::Write;
use std::path::{Path, PathBuf};
use std::process::Command;

pub fn root() -> &'static Path {
    Path::new(env!("CARGO_MANIFEST_DIR"))
}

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

/// Says that a test cannot run, past the capture of its output. `PERFEV_MAY_SKIP` lists the needs that may go
/// unmet; if it is not set, any may.
pub fn skip(need: &str, why: &str) {
    let test = std::thread::current().name().unwrap_or_default().to_owned();
    writeln!(std::io::stderr(), "skip {test}: [{need}] {why}").unwrap();
    let allowed = std::env::var("PERFEV_MAY_SKIP").map(|list| list.split(',').any(|one| one == need));
    assert!(allowed.unwrap_or(true), "this skip is not expected here");
}

/// Skips unless all of these programs are installed.
pub fn has_tools(tools: &[&str]) -> bool {
    let is_missing = |tool: &&&str| {
        !Command::new("sh").args(["-c", &format!("command -v {tool}")]).output().unwrap().status.success()
    };
    tools.iter().find(is_missing).map(|tool| skip("tool", &format!("{tool} is not installed"))).is_none()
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
