//! Stacks with names, as the Rust API gives them.

use crate::monitor::Monitor;
use perfev_core::abi;
use perfev_core::error::{Error, Result};
use perfev_data::record::Record;
use perfev_events::host::Host;
use perfev_profile::{Change, Frame, Sample};
use std::ffi::CStr;
use std::path::PathBuf;

/// How to name stacks. Start from `SymbolOptions::default()`.
#[derive(Clone, Debug, Default)]
#[non_exhaustive]
pub struct SymbolOptions {
    /// An inlined function is a frame of its own.
    pub inlined: bool,
    /// A frame has its source file and line.
    pub lines: bool,
    /// Files are looked for under this folder.
    pub root: Option<PathBuf>,
    /// perf's build-id cache.
    pub build_id_dir: Option<PathBuf>,
}

/// Why a stack ends.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub enum StackEnd {
    /// It is the chain that the sample carries, which does not tell.
    Recorded,
    /// It was unwound up to its thread's first function.
    Root,
    /// The copy of the stack is too short.
    Short,
    /// The last frame's code has no unwind information that leads on, and no frame pointer.
    NoRule,
    /// The last frame's file cannot be had.
    NoFile,
    /// It has reached the limit of 1024 unwound frames.
    Deep,
}

/// Unwinds samples and names their frames. It needs every record in time order, and [`crate::Flags::SYNTHESIZE`].
///
/// ```no_run
/// use perfev_monitor::{Drained, Monitor, SymbolOptions, Symbolizer};
/// use std::ops::ControlFlow;
/// use std::os::fd::AsFd;
///
/// let file = std::fs::File::open("perf.data").unwrap();
/// let monitor = Monitor::open_file(file.as_fd(), &Default::default())?;
/// let mut symbolizer = Symbolizer::new(&monitor, &SymbolOptions::default())?;
/// let mut print = |record: perfev_monitor::Record<'_>| {
///     if let Ok(Some(end)) = symbolizer.add(record) {
///         let names: Vec<_> = symbolizer.frames().map(|frame| frame.symbol).collect();
///         println!("{names:?} {end:?}");
///     }
///     ControlFlow::Continue(())
/// };
/// while monitor.drain(None, &mut print)? != Drained::Ended {}
/// # Ok::<(), perfev_monitor::Error>(())
/// ```
pub struct Symbolizer {
    inner: perfev_profile::Symbolizer,
}

impl Symbolizer {
    /// For a monitor's records, live or replayed.
    pub fn new(monitor: &Monitor, options: &SymbolOptions) -> Result<Self> {
        if (options.inlined || options.lines) && !cfg!(feature = "lines") {
            return Err(Error::left_out("lines"));
        }
        let host = Host {
            root: options.root.clone(),
            build_id_dir: options.build_id_dir.clone(),
            ..Host::default()
        };
        host.check()?;
        let flags = if options.inlined { abi::PERFEV_REPORT_INLINE } else { 0 }
            | if options.lines { abi::PERFEV_REPORT_LINES } else { 0 };
        Ok(Self { inner: perfev_profile::Symbolizer::new(monitor.source()?, host, flags) })
    }

    /// Takes the next record. For a sample, it returns why its stack ends, and [`Symbolizer::frames`] has that stack.
    pub fn add(&mut self, record: Record<'_>) -> Result<Option<StackEnd>> {
        let Some(sample) = Sample::of(record) else {
            return Change::of(record).map_or(Ok(()), |change| self.inner.apply(&change)).map(|()| None);
        };
        Ok(Some(match self.inner.walk(&sample)? {
            abi::PERFEV_STACK_ROOT => StackEnd::Root,
            abi::PERFEV_STACK_SHORT => StackEnd::Short,
            abi::PERFEV_STACK_NO_RULE => StackEnd::NoRule,
            abi::PERFEV_STACK_NO_FILE => StackEnd::NoFile,
            abi::PERFEV_STACK_DEEP => StackEnd::Deep,
            _ => StackEnd::Recorded,
        }))
    }

    /// The last sample's stack, innermost first.
    pub fn frames(&self) -> impl Iterator<Item = Frame<'_>> {
        self.inner.frames()
    }

    /// What a code or data address of a process belongs to.
    pub fn resolve(&mut self, pid: i32, address: u64) -> Result<Frame<'_>> {
        self.inner.resolve(pid, address)
    }

    /// A thread's name; empty if it is unknown.
    pub fn thread_name(&self, tid: i32) -> &CStr {
        self.inner.name_of_thread(tid)
    }

    /// Why names are missing, with one line for each file.
    pub fn warnings(&self) -> impl Iterator<Item = &CStr> {
        (0..).map_while(|index| self.inner.warning(index))
    }
}
