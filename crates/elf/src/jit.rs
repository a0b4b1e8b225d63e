//! The names that JIT compilers give their code: `/tmp/perf-PID.map`, and jitdump files.

use crate::image::{Image, unless_short};
use perfev_core::error::Result;
use std::fs::{self, File};
use std::io::{BufRead, BufReader, Read, Seek, SeekFrom};
use std::os::fd::AsRawFd;
use std::os::unix::fs::MetadataExt;
use std::path::{Path, PathBuf};

/// A longer line or name is cut.
const MAX_NAME_BYTES: u64 = 4096;

/// A piece of compiled code.
#[derive(Clone, Copy, Debug, PartialEq)]
pub struct Code<'a> {
    /// When it appeared, on `CLOCK_MONOTONIC`; 0 if unknown.
    pub time: u64,
    /// Its first address.
    pub start: u64,
    /// Its length in bytes.
    pub size: u64,
    /// Empty for code that has moved.
    pub name: &'a [u8],
    /// For code that has moved: where it was.
    pub moved_from: u64,
}

/// Takes each piece of code of a file.
pub type Visitor<'v> = &'v mut dyn FnMut(Code<'_>) -> Result<()>;

/// Where a process writes its `perf-PID.map`.
pub struct MapFile {
    path: PathBuf,
    /// For a container: its `/tmp`, which stays within reach after its last process has gone.
    folder: Option<File>,
    /// Whether the process has another `/tmp` or another pid than it has for us.
    pub is_contained: bool,
}

impl MapFile {
    /// For a process outside any container, under a folder that stands for `/`.
    pub fn under(root: &Path, pid: i32) -> Self {
        Self { path: root.join(format!("tmp/perf-{pid}.map")), folder: None, is_contained: false }
    }

    /// For a process that may still be running. With `may_hold`, it may keep one descriptor.
    pub fn of_live(pid: i32, may_hold: bool) -> Result<Self> {
        let status_path = PathBuf::from(format!("/proc/{pid}/status"));
        let status = unless_short(fs::read(&status_path), &status_path)?.unwrap_or_default();
        let status = String::from_utf8_lossy(&status);
        let pids = status.lines().find_map(|line| line.strip_prefix("NSpid:"));
        let own_pid = pids.and_then(|pids| pids.split_whitespace().next_back()?.parse().ok()).unwrap_or(pid);

        let mut file = Self::under(Path::new("/"), own_pid);
        file.is_contained = own_pid != pid;
        let theirs = PathBuf::from(format!("/proc/{pid}/root/tmp"));
        let place = |folder: &Path| folder.metadata().ok().map(|folder| (folder.dev(), folder.ino()));
        if place(&theirs).is_some_and(|theirs| Some(theirs) != place(Path::new("/tmp"))) {
            file.is_contained = true;
            file.folder = if may_hold { unless_short(File::open(theirs.join(".")), &theirs)? } else { None };
            let held =
                file.folder.as_ref().map(|folder| format!("/proc/thread-self/fd/{}", folder.as_raw_fd()));
            file.path = held.map_or(theirs, PathBuf::from).join(format!("perf-{own_pid}.map"));
        }
        Ok(file)
    }

    /// Whether it keeps a descriptor.
    pub fn holds_descriptor(&self) -> bool {
        self.folder.is_some()
    }

    /// `None` if the process has written none.
    pub fn open(&self) -> Result<Option<Image>> {
        Image::open_no_follow(&self.path)
    }
}

/// Whether a mapping of this path announces a jitdump file, which is called `jit-PID.dump`.
pub fn is_dump(path: &Path) -> bool {
    let name = path.file_name().and_then(|name| name.to_str()).unwrap_or_default();
    name.starts_with("jit-") && name.ends_with(".dump")
}

/// Reads lines of `START SIZE NAME` from an offset on. Returns the offset after the last whole line.
pub fn read_map(image: &Image, mut offset: u64, visit: Visitor<'_>) -> Result<u64> {
    let Some(rest) = image.size().checked_sub(offset).and_then(|len| image.part(offset, len)) else {
        return Ok(offset);
    };
    let mut reader = BufReader::with_capacity(32 << 10, rest.cursor());
    let mut line = Vec::new();
    while let Ok(len @ 1..) = reader.by_ref().take(MAX_NAME_BYTES).read_until(b'\n', &mut line) {
        let skipped = if line.ends_with(b"\n") { 0 } else { reader.skip_until(b'\n').unwrap_or(0) };
        // A last line without its end may still be growing, so the next call reads it again.
        if line.ends_with(b"\n") || skipped != 0 {
            offset += (len + skipped) as u64;
        }
        if let Some(code) = parse_line(&line) {
            visit(code)?;
        }
        line.clear();
    }
    Ok(offset)
}

fn parse_line(line: &[u8]) -> Option<Code<'_>> {
    let mut rest = line.trim_ascii();
    let mut number = || {
        let word = rest.split_off(..rest.iter().position(u8::is_ascii_whitespace)?)?;
        rest = rest.trim_ascii_start();
        let digits = str::from_utf8(word).ok()?;
        u64::from_str_radix(digits.strip_prefix("0x").or(digits.strip_prefix("0X")).unwrap_or(digits), 16)
            .ok()
    };
    let (start, size) = (number()?, number()?);
    Some(Code { time: 0, start, size, name: rest.split(|&byte| byte == 0).next()?, moved_from: 0 })
}

/// Reads the records of a jitdump file from an offset on, which is 0 at first. Returns the offset after the last
/// whole record.
pub fn read_dump(image: &Image, mut offset: u64, visit: Visitor<'_>) -> Result<u64> {
    const MAGIC: u32 = 0x4a69_5444;
    const HEADER_BYTES: u64 = 40;
    const HAS_ARCH_TIMESTAMPS: u64 = 1;
    const CODE_LOAD: u32 = 0;
    const CODE_MOVE: u32 = 1;
    /// A record's id, size and time, and then a pid, a tid and four words.
    const FIXED_BYTES: usize = 56;
    let word = |bytes: &[u8], index: usize| {
        bytes.as_chunks().0.get(index).map_or(0, |&word| u64::from_le_bytes(word))
    };

    let header = image.read(0, HEADER_BYTES)?.unwrap_or_default();
    if word(&header, 0) as u32 != MAGIC {
        return Ok(offset);
    }
    let has_times = word(&header, 4) & HAS_ARCH_TIMESTAMPS == 0;
    offset = offset.max((word(&header, 1) as u32).into());
    let mut reader = BufReader::with_capacity(32 << 10, image.cursor());
    let mut record = Vec::new();
    let mut head = [0; 8];
    let mut positioned = reader.seek(SeekFrom::Start(offset)).map(drop);
    while positioned.is_ok() && reader.read_exact(&mut head).is_ok() {
        let (id, size) = (word(&head, 0) as u32, word(&head, 0) >> 32);
        if size < 16 || offset + size > image.size() {
            break;
        }
        record.clear();
        record.extend(head);
        record.resize(size.min(FIXED_BYTES as u64 + MAX_NAME_BYTES) as usize, 0);
        positioned = reader
            .read_exact(&mut record[head.len()..])
            .and_then(|()| reader.seek_relative((size - record.len() as u64) as i64));
        offset += size;
        let time = if has_times { word(&record, 1) } else { 0 };
        let name = record.get(FIXED_BYTES..).and_then(|rest| rest.split(|&byte| byte == 0).next());
        match (id, name) {
            (CODE_LOAD, Some(name)) => {
                visit(Code { time, start: word(&record, 4), size: word(&record, 5), name, moved_from: 0 })?;
            }
            (CODE_MOVE, Some(_)) => {
                let moved_from = word(&record, 4);
                visit(Code { time, start: word(&record, 5), size: word(&record, 6), name: b"", moved_from })?;
            }
            _ => {}
        }
    }
    Ok(offset)
}

#[test]
fn a_map_is_read_as_people_write_it() {
    let image = Image::of(b"10 4 plain\r\n\n  0x20\t0X8   with  blanks \nnonsense\n30 4\n40 4 last".to_vec());
    let mut found = Vec::new();
    let mut note = |code: Code<'_>| {
        found.push((code.start, code.size, String::from_utf8_lossy(code.name).into_owned()));
        Ok(())
    };
    assert_eq!(read_map(&image, 0, &mut note).unwrap(), image.size() - "40 4 last".len() as u64);
    assert_eq!(
        found,
        [(0x10, 4, "plain".into()), (0x20, 8, "with  blanks".into()), (0x40, 4, "last".into())]
    );
}
