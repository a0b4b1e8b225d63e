//! Reading the small files and folders of sysfs, procfs and tracefs.

use perfev_core::abi::PERFEV_REASON_HOST_FILE;
use perfev_core::error::{Errno, Error, OsError, Result, quote};
use perfev_core::memory;
use std::cmp::Ordering;
use std::ffi::OsString;
use std::fs::{File, OpenOptions};
use std::io::{self, Read};
use std::os::unix::fs::OpenOptionsExt;
use std::path::{Path, PathBuf};

/// Enough for the largest file that procfs has: the mappings of a process at its limit.
const MAX_FILE_BYTES: u64 = 64 << 20;
const USUAL_FILE_BYTES: usize = 4096;
const MAX_VALUE_BYTES: u64 = 64 << 10;
const USUAL_VALUE_BYTES: usize = 256;

/// A result whose error is only an errno, for the caller to judge and to word.
pub type OsResult<T> = std::result::Result<T, Errno>;

/// The errno of an I/O error, also of one that no system call gave.
pub fn errno_of(error: io::Error) -> Errno {
    match error.raw_os_error() {
        Some(errno) => errno,
        None if error.kind() == io::ErrorKind::OutOfMemory => libc::ENOMEM,
        None => libc::EINVAL,
    }
}

/// Whether the errno says that there is no such file.
pub fn is_absent(errno: Errno) -> bool {
    matches!(errno, libc::ENOENT | libc::ENOTDIR | libc::ENAMETOOLONG)
}

/// Whether a user's word can be a file's name, and cannot lead out of its folder.
pub fn is_plain_name(name: &str) -> bool {
    !name.is_empty() && !name.starts_with('.') && !name.contains('/')
}

/// As `join` for each name, in one allocation. A name that starts with a slash does not replace the folder.
pub fn below(folder: &Path, names: &[&str]) -> PathBuf {
    let len = folder.as_os_str().len() + names.iter().map(|name| name.len() + 1).sum::<usize>();
    let mut path = OsString::with_capacity(len);
    path.push(folder);
    for name in names {
        path.push("/");
        path.push(name);
    }
    path.into()
}

/// Opens a file for reading. It does not wait if the path turns out to be a pipe.
pub fn open(path: &Path) -> io::Result<File> {
    OpenOptions::new().read(true).custom_flags(libc::O_NONBLOCK | libc::O_NOCTTY).open(path)
}

/// As [`open`], but only a lack of descriptors or memory is an error.
pub fn open_unless_short(path: &Path) -> Result<Option<File>> {
    unless_short(open(path).map_err(errno_of), path)
}

/// Opens a folder, and fails for anything else.
pub fn open_folder(path: &Path) -> OsResult<File> {
    open(&path.join(".")).map_err(errno_of)
}

/// Appends the rest of the file to `bytes`, which must stay shorter than `limit`.
fn read_rest(file: File, mut bytes: Vec<u8>, limit: u64) -> OsResult<Vec<u8>> {
    file.take(limit).read_to_end(&mut bytes).map_err(errno_of)?;
    if bytes.len() as u64 >= limit { Err(libc::EFBIG) } else { Ok(bytes) }
}

/// The whole of a file.
pub fn read_all(path: &Path) -> OsResult<Vec<u8>> {
    let file = open(path).map_err(errno_of)?;
    read_rest(file, Vec::with_capacity(USUAL_FILE_BYTES), MAX_FILE_BYTES)
}

/// The trimmed text of a file that holds one value.
pub fn read_value(path: &Path) -> OsResult<String> {
    let trimmed = |bytes: &[u8]| String::from_utf8_lossy(bytes.trim_ascii()).into_owned();
    let mut file = open(path).map_err(errno_of)?;
    let mut start = [0; USUAL_VALUE_BYTES];
    let len = file.read(&mut start).map_err(errno_of)?;
    // Such a file comes whole in one read, so a short read needs no second one to find the end.
    if len < start.len() {
        return Ok(trimmed(&start[..len]));
    }
    Ok(trimmed(&read_rest(file, start.to_vec(), MAX_VALUE_BYTES)?))
}

/// As [`read_value`], but a file that is not there is no error.
pub fn optional_value(path: &Path) -> Result<Option<String>> {
    match read_value(path) {
        Ok(text) => Ok(Some(text)),
        Err(errno) if is_absent(errno) => Ok(None),
        Err(errno) => Err(unreadable(path, errno)),
    }
}

/// The names in a folder that are UTF-8, in natural order.
pub fn list(folder: &Path) -> OsResult<Vec<String>> {
    let mut names = Vec::new();
    for entry in std::fs::read_dir(folder).map_err(errno_of)? {
        if let Ok(name) = entry.map_err(errno_of)?.file_name().into_string() {
            memory::push(&mut names, name, "a listing").map_err(|_| libc::ENOMEM)?;
        }
    }
    names.sort_unstable_by(|a, b| natural_order(a, b));
    Ok(names)
}

/// Compares trailing digits as numbers, so that `imc_2` comes before `imc_10`.
fn natural_order(a: &str, b: &str) -> Ordering {
    fn stem(name: &str) -> &str {
        name.trim_end_matches(|c: char| c.is_ascii_digit())
    }
    stem(a).cmp(stem(b)).then(a.len().cmp(&b.len())).then_with(|| a.cmp(b))
}

/// As [`list`], but a folder that is not there is empty.
pub fn optional_list(folder: &Path) -> Result<Vec<String>> {
    match list(folder) {
        Ok(names) => Ok(names),
        Err(errno) if is_absent(errno) => Ok(Vec::new()),
        Err(errno) => Err(unreadable(folder, errno)),
    }
}

/// A path in quotes, for a message.
pub fn quote_path(path: &Path) -> String {
    quote(&path.to_string_lossy())
}

fn is_shortage(errno: Errno) -> bool {
    matches!(errno, libc::EMFILE | libc::ENFILE | libc::ENOMEM)
}

/// `None` for a file that is gone or forbidden, but an error for a lack of descriptors or memory.
pub fn unless_short<T>(content: OsResult<T>, path: &Path) -> Result<Option<T>> {
    match content {
        Err(errno) if is_shortage(errno) => Err(unreadable(path, errno)),
        content => Ok(content.ok()),
    }
}

/// The error for a file that cannot be read. A lack of descriptors or memory is not blamed on the file.
pub fn unreadable(path: &Path, errno: Errno) -> Error {
    let path = quote_path(path);
    if is_shortage(errno) {
        return Error::system(errno, &format!("read {path}"));
    }
    Error::new(PERFEV_REASON_HOST_FILE, errno, format!("cannot read {path}: {}", OsError(errno)))
}

/// The error for a file whose content does not parse.
pub fn malformed(path: &Path, content: &str, expected: &str) -> Error {
    let message = format!("{} is malformed: it holds {}, not {expected}", quote_path(path), quote(content));
    Error::new(PERFEV_REASON_HOST_FILE, libc::EINVAL, message)
}
