//! A held child finds its program as `execvp` would, and keeps its socket off the standard descriptors.

use perfev_sys::command::Command;
use perfev_sys::{Deadline, Program};
use std::ffi::CString;
use std::fs;
use std::os::unix::fs::PermissionsExt;

fn c_strings(strings: &[&str]) -> Vec<CString> {
    strings.iter().map(|&string| CString::new(string).unwrap()).collect()
}

/// The program's exit status, or the errno of its exec.
fn run(program: &Program) -> Result<i32, i32> {
    let command = Command::spawn(program).unwrap();
    command.start().map_err(|error| error.errno)?;
    Ok(libc::WEXITSTATUS(command.wait(Deadline::NEVER).unwrap().unwrap()))
}

fn the_program_is_found_as_by_execvp() {
    let dir = std::env::temp_dir().join(format!("perfev-command-{}", std::process::id()));
    // The scripts have no `#!` line, so the kernel refuses them with ENOEXEC.
    for (file, mode, script) in
        [("tool", 0o755, "exit 3"), ("bin/tool", 0o755, "exit $1"), ("denied/tool", 0o644, "exit 5")]
    {
        let file = dir.join(file);
        fs::create_dir_all(file.parent().unwrap()).unwrap();
        fs::write(&file, script).unwrap();
        fs::set_permissions(&file, fs::Permissions::from_mode(mode)).unwrap();
    }
    let run_in_dir = |argv: &[&str], variable: &str| {
        run(&Program {
            argv: c_strings(argv),
            env: Some(c_strings(&[variable])),
            dir: Some(CString::new(dir.to_str().unwrap()).unwrap()),
            ..Program::default()
        })
    };
    assert_eq!(run_in_dir(&["tool", "4"], "PATH=missing:tool:denied:bin"), Ok(4));
    assert_eq!(run_in_dir(&["tool", "4"], "PATH=missing::bin"), Ok(3));
    assert_eq!(run_in_dir(&["bin/tool", "6"], "PATH=missing"), Ok(6));
    assert_eq!(run_in_dir(&["sh", "-c", "exit $STATUS"], "STATUS=7"), Ok(7));
    assert_eq!(run_in_dir(&["tool"], "PATH=denied:missing"), Err(libc::EACCES));
    assert_eq!(run_in_dir(&["sh"], "PATH=missing"), Err(libc::ENOENT));
    assert_eq!(run_in_dir(&[""], "PATH=bin"), Err(libc::ENOENT));
    fs::remove_dir_all(dir).unwrap();
}

fn closed_standard_descriptors_stay_closed() {
    // SAFETY: no other thread uses the standard descriptors, and they are restored below.
    let saved = [0, 1, 2].map(|fd| unsafe {
        let copy = libc::fcntl(fd, libc::F_DUPFD_CLOEXEC, 3);
        libc::close(fd);
        copy
    });
    let command = Command::spawn(&Program { argv: c_strings(&["true"]), ..Program::default() });
    // SAFETY: F_GETFD takes no argument.
    let is_open = [0, 1, 2].map(|fd| unsafe { libc::fcntl(fd, libc::F_GETFD) } >= 0);
    let started = command.and_then(|command| command.start());
    for (fd, copy) in (0..).zip(saved) {
        // SAFETY: nothing owns `fd`.
        unsafe { libc::dup2(copy, fd) };
    }
    assert_eq!(is_open, [false; 3]);
    started.unwrap();
}

/// One test, because nothing else may run while the standard descriptors are closed.
#[test]
fn a_held_child_execs() {
    the_program_is_found_as_by_execvp();
    closed_standard_descriptors_stay_closed();
}
