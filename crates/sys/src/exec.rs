//! `execvp` in two halves, because `execvp` itself is not async-signal-safe.
//!
//! Before the fork, PATH is turned into the list of files to try. After it, the child only calls `execve`.

use crate::errno::{SysResult, errno};
use perfev_core::error::{Errno, Result};
use perfev_core::memory;
use std::ffi::{CStr, CString, c_char};
use std::marker::PhantomData;
use std::os::unix::ffi::OsStrExt;
use std::ptr;

unsafe extern "C" {
    static mut environ: *const *const c_char;
}

/// What this target's `execvp` searches if there is no PATH.
const DEFAULT_PATH: &[u8] = if cfg!(target_os = "android") {
    b"/product/bin:/apex/com.android.runtime/bin:/apex/com.android.art/bin:/system_ext/bin:/system/bin:\
      /system/xbin:/odm/bin:/vendor/bin:/vendor/xbin"
} else if cfg!(target_env = "gnu") {
    b"/bin:/usr/bin"
} else {
    b"/usr/local/bin:/bin:/usr/bin"
};

/// Runs an executable file that has no format that the kernel knows.
const SHELL: &CStr = if cfg!(target_os = "android") { c"/system/bin/sh" } else { c"/bin/sh" };

/// What there may be no memory for.
const WHAT: &str = "a command";

/// The arguments of every `execve` that a child may need. Each array of pointers ends with a null pointer.
pub(crate) struct Exec<'a> {
    /// The files to try, in order, each followed by a NUL. Relative paths stay relative, so that the child
    /// resolves them after its `chdir`.
    files: Vec<u8>,
    argv: Vec<*const c_char>,
    /// The shell, a slot for the file, and `argv` without its first entry.
    shell_argv: Vec<*const c_char>,
    /// `None` for this process's environment.
    envp: Option<Vec<*const c_char>>,
    /// The pointers borrow the caller's strings.
    strings: PhantomData<&'a CStr>,
}

impl<'a> Exec<'a> {
    /// Prepares to run `argv`, which is not empty. PATH is taken from `env` if that is given.
    pub fn new(argv: &'a [CString], env: Option<&'a [CString]>) -> SysResult<Self> {
        Self::build(argv, env).map_err(|_| libc::ENOMEM)
    }

    fn build(argv: &'a [CString], env: Option<&'a [CString]>) -> Result<Self> {
        let own_path = std::env::var_os("PATH");
        let path = match env {
            Some(env) => env.iter().find_map(|variable| variable.to_bytes().strip_prefix(b"PATH=")),
            None => own_path.as_deref().map(OsStrExt::as_bytes),
        };
        Ok(Self {
            files: files_to_try(argv[0].to_bytes(), path.unwrap_or(DEFAULT_PATH))?,
            argv: pointers(&[], argv)?,
            shell_argv: pointers(&[SHELL.as_ptr(), ptr::null()], &argv[1..])?,
            envp: env.map(|env| pointers(&[], env)).transpose()?,
            strings: PhantomData,
        })
    }

    /// Executes the first file that can be, or else returns the errno that `execvp` would set.
    /// It is async-signal-safe.
    ///
    /// # Safety
    /// No other thread may be changing the environment. That holds in the child of a fork.
    pub unsafe fn run(&mut self) -> Errno {
        let envp = match &self.envp {
            Some(envp) => envp.as_ptr(),
            // SAFETY: the caller's promise.
            None => unsafe { environ },
        };
        let mut last_errno = libc::ENOENT;
        let mut was_denied = false;
        for file in self.files.split_inclusive(|&byte| byte == 0) {
            let file = file.as_ptr().cast();
            // SAFETY: `file` ends with a NUL, and both arrays are of live C strings and end with a null pointer.
            unsafe { libc::execve(file, self.argv.as_ptr(), envp) };
            if errno() == libc::ENOEXEC {
                self.shell_argv[1] = file;
                // SAFETY: as above.
                unsafe { libc::execve(SHELL.as_ptr(), self.shell_argv.as_ptr(), envp) };
            }
            last_errno = errno();
            match last_errno {
                libc::EACCES => was_denied = true,
                // The file is not there. Some network file systems say so with the last three.
                libc::ENOENT | libc::ENOTDIR | libc::ESTALE | libc::ENODEV | libc::ETIMEDOUT => {}
                _ => return last_errno,
            }
        }
        if was_denied { libc::EACCES } else { last_errno }
    }
}

/// `first`, then a pointer to each string, then a null pointer.
fn pointers(first: &[*const c_char], strings: &[CString]) -> Result<Vec<*const c_char>> {
    let strings = strings.iter().map(|string| string.as_ptr());
    memory::collect(first.iter().copied().chain(strings).chain([ptr::null()]), WHAT)
}

/// `name` in each directory of `path`, each followed by a NUL. An empty entry is the working directory.
fn files_to_try(name: &[u8], path: &[u8]) -> Result<Vec<u8>> {
    // A name with a slash is used as it is. So is an empty one, which the kernel answers with ENOENT.
    let is_searched = !name.is_empty() && !name.contains(&b'/');
    let path = if is_searched { path } else { b"" };
    let mut files = Vec::new();
    for directory in path.split(|&byte| byte == b':') {
        if directory.len() >= libc::PATH_MAX as usize {
            continue;
        }
        let separator: &[u8] = if directory.is_empty() { b"" } else { b"/" };
        for piece in [directory, separator, name, b"\0"] {
            memory::extend(&mut files, piece, WHAT)?;
        }
    }
    Ok(files)
}
