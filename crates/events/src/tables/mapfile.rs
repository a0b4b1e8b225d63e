//! Choosing a CPU's files, in each of the published layouts.

use super::cpu_id::CpuId;
use super::entries::bad_table;
use super::folder::{Folder, join};
use perfev_core::error::{Result, quote};
use std::sync::Arc;

const MAPFILE: &str = "mapfile.csv";
/// These are JSON too, and hold neither events nor metrics.
const OTHER_JSON: [&str; 3] = ["metricgroups.json", "counter.json", "pmu-schema.json"];

/// One file to read.
pub struct Choice {
    pub path: String,
    /// The PMU of its core events, where the mapfile tells and the file does not.
    pub core_pmu: Option<&'static str>,
    /// The files that its `ArchStdEvent`s refer to.
    pub standard_files: Arc<[String]>,
}

/// The files for a CPU; none if it has no table. The top folder may be one source, or hold several.
pub fn of_cpu(top: &Folder, id: &CpuId) -> Result<Vec<Choice>> {
    let sources = sources(top)?;
    for source in &sources {
        let chosen = by_mapfile(top, source, id)?;
        if !chosen.is_empty() {
            return Ok(chosen);
        }
    }
    if top.has(MAPFILE) {
        return Ok(Vec::new());
    }
    by_content(top, id)
}

/// The files in the `sys` folders, whose entries name their devices by `Compat`.
pub fn of_devices(top: &Folder) -> Result<Vec<Choice>> {
    let mut chosen = Vec::new();
    for source in sources(top)? {
        let standard_files: Arc<[String]> = json_files(top, &source)?.into();
        for vendor in subfolders(top, &source)? {
            for soc in subfolders(top, &vendor)? {
                chosen.extend(choices(json_files(top, &join(&soc, "sys"))?, None, &standard_files));
            }
        }
    }
    Ok(chosen)
}

/// The folders that have a mapfile: the top one, or else those in it.
fn sources(top: &Folder) -> Result<Vec<String>> {
    if top.has(MAPFILE) {
        return Ok(vec![String::new()]);
    }
    Ok(subfolders(top, "")?.into_iter().filter(|folder| top.has(&join(folder, MAPFILE))).collect())
}

fn subfolders(top: &Folder, folder: &str) -> Result<Vec<String>> {
    let is_table = |name: &String| name.ends_with(".json") || name.ends_with(".csv");
    Ok(top.list(folder)?.into_iter().filter(|name| !is_table(name)).map(|name| join(folder, &name)).collect())
}

fn json_files(top: &Folder, folder: &str) -> Result<Vec<String>> {
    let is_table = |name: &String| name.ends_with(".json") && !OTHER_JSON.contains(&name.as_str());
    Ok(top.list(folder)?.into_iter().filter(is_table).map(|name| join(folder, &name)).collect())
}

fn choices(
    paths: Vec<String>,
    core_pmu: Option<&'static str>,
    standard_files: &Arc<[String]>,
) -> Vec<Choice> {
    paths
        .into_iter()
        .map(|path| Choice { path, core_pmu, standard_files: Arc::clone(standard_files) })
        .collect()
}

/// In perf's mapfile a row names a folder, and the first that matches wins. In Intel's, each names a file.
fn by_mapfile(top: &Folder, source: &str, id: &CpuId) -> Result<Vec<Choice>> {
    let mapfile = join(source, MAPFILE);
    let bytes = top.read(&mapfile)?;
    let mut chosen = Vec::new();
    for (index, line) in String::from_utf8_lossy(&bytes).lines().enumerate() {
        let cells: Vec<&str> = line.split(',').map(|cell| cell.trim().trim_matches('"')).collect();
        if cells.iter().all(|cell| cell.is_empty()) || cells[0].starts_with('#') {
            continue;
        }
        let refusal =
            |problem: String| bad_table(&top.describe(&mapfile), &format!("line {}", index + 1), &problem);
        let [pattern, _version, path, rest @ ..] = &cells[..] else {
            return Err(refusal(
                "it needs a CPU, a version, a path and a type, with commas between".to_owned(),
            ));
        };
        if !id
            .matches(pattern)
            .ok_or_else(|| refusal(format!("{} is no regular expression", quote(pattern))))?
        {
            continue;
        }
        let path = join(source, path);
        if path.ends_with(".json") {
            chosen.extend(of_intel_row(top, path, rest));
            continue;
        }
        let paths = json_files(top, &path)?;
        if paths.is_empty() {
            return Err(refusal(format!("there is no JSON file in {}", top.describe(&path))));
        }
        return Ok(choices(paths, None, &json_files(top, source)?.into()));
    }
    Ok(chosen)
}

/// `cells` are the type, the core type, the native model and the core's role.
fn of_intel_row(top: &Folder, path: String, cells: &[&str]) -> Option<Choice> {
    let core_pmu = match cells.get(3).copied() {
        Some("Core") => Some("cpu_core"),
        Some("Atom") => Some("cpu_atom"),
        Some("LowPower_Atom") => Some("cpu_lowpower"),
        _ => None,
    };
    let path = match cells.first().copied().unwrap_or("core") {
        "core" | "hybridcore" | "uncore" | "uncore experimental" => path,
        // Intel publishes some of its metrics in perf's language too, in a folder beside its own.
        "metrics" => {
            let (folder, name) = path.rsplit_once('/')?;
            Some(format!("{folder}/perf/{}_perf.json", name.strip_suffix(".json")?))
                .filter(|path| top.has(path))?
        }
        _ => return None,
    };
    Some(Choice { path, core_pmu, standard_files: Arc::new([]) })
}

/// Without a mapfile: Arm's file with this CPU's `cpuid`, or else a folder that holds one CPU's files.
fn by_content(top: &Folder, id: &CpuId) -> Result<Vec<Choice>> {
    /// The `cpuid` comes before the events.
    const HEAD_BYTES: usize = 1024;
    let mut folders = vec![String::new(), "pmu".to_owned()];
    folders.extend(subfolders(top, "")?.iter().map(|folder| join(folder, "pmu")));
    let wanted = id.arm_part().map(|part| format!("\"{part}\""));
    let mut has_arms_files = false;
    for folder in folders {
        for path in json_files(top, &folder)? {
            let bytes = top.read(&path)?;
            let head = String::from_utf8_lossy(&bytes[..bytes.len().min(HEAD_BYTES)]).to_lowercase();
            has_arms_files |= head.contains("\"cpuid\"");
            if wanted.as_ref().is_some_and(|wanted| head.contains(wanted)) {
                return Ok(vec![Choice { path, core_pmu: None, standard_files: Arc::new([]) }]);
            }
        }
    }
    let paths = if has_arms_files { Vec::new() } else { json_files(top, "")? };
    Ok(choices(paths, None, &Arc::from([])))
}
