//! Parsing `/proc/PID/maps`.

/// One mapping: a line of `/proc/PID/maps`.
#[derive(Debug, Default, PartialEq)]
pub struct Region<'a> {
    /// Its first address.
    pub start: u64,
    /// Its length in bytes.
    pub len: u64,
    /// The offset of `start` in the file.
    pub offset: u64,
    /// The major and the minor number of the file's device.
    pub device: (i32, i32),
    /// The file's inode.
    pub inode: u64,
    /// `PROT_*`.
    pub prot: i32,
    /// Whether it is `MAP_SHARED`.
    pub shared: bool,
    /// The file's path. Without one it is `//anon`, as in the kernel's MMAP records.
    pub path: &'a [u8],
}

/// The mappings in the content of `/proc/PID/maps`. Lines that do not parse are skipped.
pub fn regions(maps: &[u8]) -> impl Iterator<Item = Region<'_>> {
    maps.split(|&byte| byte == b'\n').filter_map(parse_line)
}

/// `7f00-7f80 r-xp 00001000 fd:01 1234   /usr/lib/libc.so`
fn parse_line(line: &[u8]) -> Option<Region<'_>> {
    /// The last one is the path, which may hold blanks.
    const COLUMNS: usize = 6;
    let mut columns = line.splitn(COLUMNS, |&byte| byte == b' ');
    let mut next_text = || std::str::from_utf8(columns.next()?).ok();
    let (start, end) = next_text()?.split_once('-')?;
    let permissions = next_text()?;
    let offset = next_text()?;
    let (major, minor) = next_text()?.split_once(':')?;
    let inode = next_text()?;
    let path = columns.next().unwrap_or_default().trim_ascii_start();

    let hex = |digits: &str| u64::from_str_radix(digits, 16).ok();
    let prot_if = |letter: char, prot: i32| if permissions.contains(letter) { prot } else { 0 };
    let start = hex(start)?;
    Some(Region {
        start,
        len: hex(end)?.checked_sub(start)?,
        offset: hex(offset)?,
        device: (hex(major)? as i32, hex(minor)? as i32),
        inode: inode.parse().ok()?,
        prot: prot_if('r', libc::PROT_READ) | prot_if('w', libc::PROT_WRITE) | prot_if('x', libc::PROT_EXEC),
        shared: permissions.contains('s'),
        path: if path.is_empty() { b"//anon" } else { path },
    })
}
