//! Folded stacks: one line for each, with its frames from the root on, and the sum of its periods. The heaviest
//! come first.

use super::{Profile, WHAT, merged, printable, write_failed};
use perfev_core::error::Result;
use perfev_core::memory;
use std::cmp::Reverse;
use std::io::Write;

pub fn write(profile: &Profile<'_>, out: &mut impl Write) -> Result<()> {
    let frames = merged::frames(profile)?;
    // The frames from a root down to the one at hand.
    let mut path: Vec<usize> = Vec::new();
    let mut parents: Vec<Option<usize>> = Vec::new();
    for (index, frame) in frames.iter().enumerate() {
        path.truncate(frame.depth);
        memory::push(&mut parents, path.last().copied(), WHAT)?;
        memory::push(&mut path, index, WHAT)?;
    }

    let mut sampled =
        memory::collect((0..frames.len()).filter(|&index| frames[index].own.samples != 0), WHAT)?;
    sampled.sort_unstable_by_key(|&index| (frames[index].event, Reverse(frames[index].own.period), index));
    for innermost in sampled {
        path.clear();
        path.extend(std::iter::successors(Some(innermost), |&index| parents[index]));
        for &index in path.iter().rev() {
            // A semicolon within a name would read as the start of another frame.
            let label = printable(frames[index].label).replace(';', ":");
            let end = if index == innermost { ' ' } else { ';' };
            write!(out, "{label}{end}").map_err(write_failed)?;
        }
        writeln!(out, "{}", frames[innermost].own.period).map_err(write_failed)?;
    }
    Ok(())
}
