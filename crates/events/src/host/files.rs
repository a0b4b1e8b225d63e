//! Reading the small files and folders that a machine describes itself with.

use perfev_core::abi::PERFEV_REASON_HOST_FILE;
use perfev_core::error::{Errno, Error, OsError, Result, quote};
use std::ffi::OsString;
use std::fs::{File, OpenOptions};
use std::io::{self, Read};
use std::os::unix::fs::OpenOptionsExt;
use std::path::{Path, PathBuf};

/// Room for the largest that procfs has: the mappings of a process at its limit.
const MAX_FILE_BYTES: u64 = 64 << 20;
const USUAL_VALUE_BYTES: usize = 256;
const MAX_VALUE_BYTES: u64 = 64 << 10;

pub fn errno_of(error: io::Error) -> Errno {
    error.raw_os_error().unwrap_or(if error.kind() == io::ErrorKind::OutOfMemory {
        libc::ENOMEM
    } else {
        libc::EINVAL
    })
}

/// As `join` for each name, in one allocation. No name can make it absolute.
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

/// Does not wait if the path turns out to be a pipe.
pub fn open(path: &Path) -> io::Result<File> {
    OpenOptions::new().read(true).custom_flags(libc::O_NONBLOCK | libc::O_NOCTTY).open(path)
}

fn read_rest(file: File, mut bytes: Vec<u8>, limit: u64) -> std::result::Result<Vec<u8>, Errno> {
    file.take(limit).read_to_end(&mut bytes).map_err(errno_of)?;
    if bytes.len() as u64 >= limit { Err(libc::EFBIG) } else { Ok(bytes) }
}

pub fn read_all(path: &Path) -> std::result::Result<Vec<u8>, Errno> {
    read_rest(open(path).map_err(errno_of)?, Vec::with_capacity(4096), MAX_FILE_BYTES)
}

/// A file of one value, trimmed. Such a file comes whole in one read, which saves the second.
pub fn read_value(path: &Path) -> std::result::Result<String, Errno> {
    let mut file = open(path).map_err(errno_of)?;
    let mut start = [0; USUAL_VALUE_BYTES];
    let len = file.read(&mut start).map_err(errno_of)?;
    let text = |bytes: &[u8]| String::from_utf8_lossy(bytes.trim_ascii()).into_owned();
    Ok(if len < start.len() {
        text(&start[..len])
    } else {
        text(&read_rest(file, start.to_vec(), MAX_VALUE_BYTES)?)
    })
}

pub fn is_absent(errno: Errno) -> bool {
    matches!(errno, libc::ENOENT | libc::ENOTDIR | libc::ENAMETOOLONG)
}

/// As [`read_value`], but a file that is not there is no error.
pub fn optional_value(path: &Path) -> Result<Option<String>> {
    match read_value(path) {
        Ok(text) => Ok(Some(text)),
        Err(errno) if is_absent(errno) => Ok(None),
        Err(errno) => Err(unreadable(path, errno)),
    }
}

/// The names in a folder, with numbers in their natural order.
pub fn list(folder: &Path) -> std::result::Result<Vec<String>, Errno> {
    let mut names = Vec::new();
    for entry in std::fs::read_dir(folder).map_err(errno_of)? {
        perfev_core::memory::reserve(&mut names, 1, "a listing").map_err(|_| libc::ENOMEM)?;
        names.extend(entry.map_err(errno_of)?.file_name().into_string());
    }
    names.sort_unstable_by(|a, b| natural_key(a).cmp(&natural_key(b)));
    Ok(names)
}

fn natural_key(name: &str) -> (&str, usize, &str) {
    (name.trim_end_matches(|c: char| c.is_ascii_digit()), name.len(), name)
}

/// As [`list`], but a folder that is not there is empty.
pub fn optional_list(folder: &Path) -> Result<Vec<String>> {
    list(folder)
        .or_else(|errno| if is_absent(errno) { Ok(Vec::new()) } else { Err(unreadable(folder, errno)) })
}

pub fn name_of(path: &Path) -> String {
    quote(&path.to_string_lossy())
}

pub fn unreadable(path: &Path, errno: Errno) -> Error {
    match errno {
        libc::EMFILE | libc::ENFILE | libc::ENOMEM => {
            Error::system(errno, &format!("read {}", name_of(path)))
        }
        _ => Error::new(
            PERFEV_REASON_HOST_FILE,
            errno,
            format!("cannot read {}: {}", name_of(path), OsError(errno)),
        ),
    }
}

pub fn malformed(path: &Path, content: &str, expected: &str) -> Error {
    let message = format!("{} is malformed: it holds {}, not {expected}", name_of(path), quote(content));
    Error::new(PERFEV_REASON_HOST_FILE, libc::EINVAL, message)
}
