//! Folded stacks: one line for each, with its frames from the root on, and the sum of its periods.

use super::{Profile, WHAT, merged, printable, write_failed};
use perfev_core::error::{Error, Result};
use std::io::Write;

pub fn write(profile: &Profile<'_>, out: &mut impl Write) -> Result<()> {
    let mut line = String::new();
    // Where each frame of the line ends.
    let mut ends = Vec::new();
    for frame in merged::frames(profile)? {
        ends.truncate(frame.depth);
        line.truncate(ends.last().copied().unwrap_or(0));
        // A semicolon within a name would read as the start of another frame.
        let label = printable(frame.label).replace(';', ":");
        line.try_reserve(label.len() + 1).map_err(|_| Error::no_memory(WHAT))?;
        line.push_str(if ends.is_empty() { "" } else { ";" });
        line.push_str(&label);
        ends.push(line.len());
        if frame.own.samples != 0 {
            writeln!(out, "{line} {}", frame.own.period).map_err(write_failed)?;
        }
    }
    Ok(())
}
