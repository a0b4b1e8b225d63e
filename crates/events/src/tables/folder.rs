//! Where the tables are: in a folder on disk, or inside the library.

use crate::host::files;
use crate::host::machine::Host;
use perfev_core::error::{Error, Result, need_feature, quote};
use perfev_sys::process;
use std::path::PathBuf;

/// The environment's name for the folder.
pub const VARIABLE: &str = "PERFEV_EVENT_TABLES";
/// The folder when nothing names another.
pub const USUAL_FOLDER: &str = "/usr/share/perfev/events";

/// Each path and its deflated content, in the order of the paths. `build.rs` makes the list.
static EMBEDDED: &[(&str, &[u8])] = include!(concat!(env!("OUT_DIR"), "/embedded_tables.rs"));

/// The top folder of the tables. Paths below it are relative, and the empty one is itself.
pub enum Folder {
    Disk(PathBuf),
    Embedded,
}

/// `name` below `folder`, both relative.
pub fn join(folder: &str, name: &str) -> String {
    let name = name.trim_matches('/');
    if folder.is_empty() { name.to_owned() } else { format!("{folder}/{name}") }
}

impl Folder {
    /// `None` if there are no tables. A folder that somebody has named must exist.
    pub fn find(host: &Host) -> Result<Option<Self>> {
        // The environment of a set-user-ID program is its caller's.
        let variable = || std::env::var_os(VARIABLE).filter(|path| !path.is_empty() && !process::is_secure());
        if let Some(named) = host.event_tables.clone().or_else(|| variable().map(PathBuf::from)) {
            need_feature(cfg!(feature = "tables"), "tables")?;
            files::open_folder(&named).map_err(|errno| {
                files::unreadable(&named, errno).with_hint("it should be the folder of the event tables")
            })?;
            return Ok(Some(Self::Disk(named)));
        }
        if !EMBEDDED.is_empty() {
            return Ok(Some(Self::Embedded));
        }
        let usual = PathBuf::from(USUAL_FOLDER);
        Ok((cfg!(feature = "tables") && usual.is_dir()).then_some(Self::Disk(usual)))
    }

    /// The names in a folder, in order. Empty for a file, and for what is not there.
    pub fn list(&self, folder: &str) -> Result<Vec<String>> {
        let Self::Disk(top) = self else {
            let prefix = if folder.is_empty() { String::new() } else { format!("{folder}/") };
            let below = EMBEDDED.iter().filter_map(|(path, _)| path.strip_prefix(&prefix)?.split('/').next());
            let mut names: Vec<String> = below.map(str::to_owned).collect();
            names.dedup();
            return Ok(names);
        };
        let mut names = files::optional_list(&top.join(folder))?;
        // Editors and archivers leave such files beside the real ones.
        names.retain(|name| !name.starts_with('.'));
        Ok(names)
    }

    /// Whether there is such a file.
    pub fn has(&self, path: &str) -> bool {
        match self {
            Self::Disk(top) => top.join(path).is_file(),
            Self::Embedded => EMBEDDED.iter().any(|(known, _)| *known == path),
        }
    }

    /// A file's content, without a byte order mark.
    pub fn read(&self, path: &str) -> Result<Vec<u8>> {
        let mut bytes = match self {
            Self::Disk(top) => {
                let path = top.join(path);
                files::read_all(&path).map_err(|errno| files::unreadable(&path, errno))?
            }
            Self::Embedded => {
                let found = EMBEDDED.iter().find(|(known, _)| *known == path);
                inflate(found.ok_or_else(|| files::unreadable(path.as_ref(), libc::ENOENT))?.1)?
            }
        };
        if bytes.starts_with("\u{feff}".as_bytes()) {
            bytes.drain(..'\u{feff}'.len_utf8());
        }
        Ok(bytes)
    }

    /// How a message refers to a file.
    pub fn describe(&self, path: &str) -> String {
        match self {
            Self::Disk(top) => files::quote_path(&top.join(path)),
            Self::Embedded if path.is_empty() => "this build of libperfev".to_owned(),
            Self::Embedded => format!("the embedded {}", quote(path)),
        }
    }
}

#[cfg(feature = "tables")]
fn inflate(deflated: &[u8]) -> Result<Vec<u8>> {
    let mut bytes = Vec::new();
    let mut decoder = flate2::bufread::DeflateDecoder::new(deflated);
    std::io::Read::read_to_end(&mut decoder, &mut bytes).map_err(|_| Error::no_memory("an event table"))?;
    Ok(bytes)
}

#[cfg(not(feature = "tables"))]
fn inflate(_: &[u8]) -> Result<Vec<u8>> {
    Err(Error::left_out("tables"))
}
