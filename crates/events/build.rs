//! Embeds the event tables of the folder that `PERFEV_EMBED_TABLES` names, for devices that have no place for them.

use std::path::PathBuf;

fn main() {
    println!("cargo::rerun-if-env-changed=PERFEV_EMBED_TABLES");
    let out = PathBuf::from(std::env::var_os("OUT_DIR").expect("Cargo sets it"));
    let list = match std::env::var("PERFEV_EMBED_TABLES").ok().filter(|folder| !folder.is_empty()) {
        #[cfg(feature = "tables")]
        Some(folder) => embed::list(folder.as_ref(), &out),
        #[cfg(not(feature = "tables"))]
        Some(_) => panic!("PERFEV_EMBED_TABLES needs the Cargo feature 'tables'"),
        None => String::new(),
    };
    std::fs::write(out.join("embedded_tables.rs"), format!("&[{list}]")).expect("OUT_DIR is writable");
}

#[cfg(feature = "tables")]
mod embed {
    use flate2::Compression;
    use flate2::write::DeflateEncoder;
    use std::fs::File;
    use std::io::{self, Write};
    use std::path::{Path, PathBuf};

    /// Deflates each table into `out`, and returns the elements of an array of their paths and bytes.
    pub fn list(folder: &Path, out: &Path) -> String {
        println!("cargo::rerun-if-changed={}", folder.display());
        let mut paths = Vec::new();
        collect(folder, &mut paths)
            .unwrap_or_else(|error| panic!("cannot read {}: {error}", folder.display()));
        assert!(!paths.is_empty(), "there is no event table in {}", folder.display());
        paths.sort();
        let element = |(index, path): (usize, &PathBuf)| {
            let deflated = out.join(format!("table-{index}"));
            deflate(path, &deflated)
                .unwrap_or_else(|error| panic!("cannot embed {}: {error}", path.display()));
            format!("({:?}, include_bytes!({deflated:?})),", path.strip_prefix(folder).expect("it is below"))
        };
        paths.iter().enumerate().map(element).collect()
    }

    fn collect(folder: &Path, paths: &mut Vec<PathBuf>) -> io::Result<()> {
        for entry in std::fs::read_dir(folder)? {
            let path = entry?.path();
            if path.is_dir() {
                collect(&path, paths)?;
            } else if path.extension().is_some_and(|end| end == "json") || path.ends_with("mapfile.csv") {
                paths.push(path);
            }
        }
        Ok(())
    }

    fn deflate(path: &Path, deflated: &Path) -> io::Result<()> {
        let mut encoder = DeflateEncoder::new(File::create(deflated)?, Compression::best());
        encoder.write_all(&std::fs::read(path)?)?;
        encoder.finish().map(drop)
    }
}
