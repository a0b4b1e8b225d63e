//! The report that callers see: records go in, and ranked rows come out.

use crate::baseline::Baseline;
use crate::export::{self, Timeline};
use crate::input::{Change, Mode, Sample};
use crate::options::ReportOptions;
use crate::places::{Location, LocationId};
use crate::symbolizer::{Frame, Symbolizer};
use crate::totals::call_tree::{CallTree, NodeId};
use crate::totals::filter::Filter;
use crate::totals::keys::{SortKeys, Value, thread_name};
use crate::totals::ranking::Ranking;
use crate::totals::rows::{Row, Sum, Totals};
use crate::totals::subtree::{Direction, Subtree};
use crate::trace_text::TraceTexts;
use perfev_core::abi::{
    PERFEV_REPORT_CHILDREN, PERFEV_REPORT_INLINE, PERFEV_REPORT_LINES, PERFEV_REPORT_STACKS,
    PERFEV_REPORT_TIMELINE,
};
use perfev_core::error::{Error, Result, need_feature, unknown_bits};
use perfev_core::memory;
use perfev_data::file::Source;
use perfev_events::SharedEvents;
use std::ffi::{CStr, CString};
use std::io::Write;
use std::ops::RangeInclusive;
use std::sync::Arc;

const KEEPS_STACKS: u32 = PERFEV_REPORT_STACKS | PERFEV_REPORT_CHILDREN | PERFEV_REPORT_TIMELINE;
const NEEDS_DWARF: u32 = PERFEV_REPORT_INLINE | PERFEV_REPORT_LINES;

/// Address maps, symbols, and totals by sort keys and by stack.
pub struct Report {
    /// What names its samples.
    pub symbolizer: Symbolizer,
    flags: u32,
    /// For the events' names.
    events: Arc<SharedEvents>,
    times: Option<RangeInclusive<u64>>,
    filter: Filter,
    keys: SortKeys,
    totals: Totals,
    tree: CallTree,
    timeline: Timeline,
    baseline: Option<Baseline>,
    /// `None` after any change.
    ranking: Option<Ranking>,
    trace_texts: TraceTexts,
}

/// One function of a row's tree.
pub struct TreeNode<'a> {
    /// 0 where the tree starts.
    pub depth: u32,
    /// It has no address.
    pub frame: Frame<'a>,
    /// The samples whose stacks lead through it.
    pub sum: Sum,
    /// Their share of the event.
    pub share: f64,
}

impl Report {
    /// Makes an empty one.
    pub fn new(source: Source, options: ReportOptions<'_>) -> Result<Self> {
        unknown_bits("perfev_report_opts.flags", (options.flags & !(KEEPS_STACKS | NEEDS_DWARF)).into())?;
        let keys = SortKeys::parse(options.keys)?;
        let flags = options.flags | if keys.needs_lines() { PERFEV_REPORT_LINES } else { 0 };
        need_feature(cfg!(feature = "lines") || flags & NEEDS_DWARF == 0, "lines")?;
        Ok(Self {
            flags,
            events: Arc::clone(&source.events),
            filter: Filter::new(&options)?,
            times: options.times,
            symbolizer: Symbolizer::new(source, options.host, flags),
            keys,
            totals: Totals::default(),
            tree: CallTree::default(),
            timeline: Timeline::default(),
            baseline: None,
            ranking: None,
            trace_texts: TraceTexts::default(),
        })
    }

    /// Follows a record that is not a sample.
    pub fn apply(&mut self, change: &Change<'_>) -> Result<()> {
        self.symbolizer.apply(change)
    }

    /// Adds a sample to its row and its stack. Returns false if a filter has left it out.
    pub fn add_sample(&mut self, sample: &Sample<'_>) -> Result<bool> {
        let record = sample.record;
        let machine = &mut self.symbolizer.places.machine;
        machine.time = record.time;
        machine.processes.note_activity(record.pid, record.tid)?;
        if self.times.as_ref().is_some_and(|times| !times.contains(&record.time)) {
            return Ok(false);
        }
        self.ranking = None;
        self.totals.count(record)?;
        let keeps_stacks = self.flags & KEEPS_STACKS != 0;
        let needs_location = keeps_stacks || self.keys.needs_location() || self.filter.needs_location();
        let leaf = if needs_location { Some(self.locate_ip(sample)?) } else { None };
        let places = &mut self.symbolizer.places;
        let at = leaf.map_or(Location::default(), |leaf| places.locations[leaf as usize]);
        let comm = thread_name(record.tid, &mut places.machine)?;
        if !self.filter.passes(record, comm, &at, &places.machine) {
            return Ok(false);
        }
        if self.keys.count() == 0 && !keeps_stacks {
            return Ok(true);
        }
        if keeps_stacks || self.keys.needs_stack() {
            self.symbolizer.walk(sample)?;
        }
        self.keys.start(record, comm, &mut self.symbolizer)?;
        if let Some(leaf) = leaf.filter(|_| keeps_stacks) {
            let root = self.tree.root(&self.keys.values, record.event, comm)?;
            let node = self.add_stack(root, leaf)?;
            self.tree.nodes[node as usize].own.add(Sum::of(record));
            if self.flags & PERFEV_REPORT_TIMELINE != 0 {
                self.timeline.add(record, node)?;
            }
            self.timeline.note_time(record.time);
        }
        if self.keys.count() != 0 {
            self.totals.add(self.keys.finish(&at, &self.symbolizer.places.machine), record)?;
        }
        Ok(true)
    }

    fn locate_ip(&mut self, sample: &Sample<'_>) -> Result<LocationId> {
        let (record, places) = (sample.record, &mut self.symbolizer.places);
        match places.find(places.spaces_of(record.pid), Mode::of(record.misc), record.ip)? {
            Some(place) => places.name(place).map(|()| places.locations_of(place)[0]),
            None => places.intern(Location { position: record.ip, ..Location::default() }),
        }
    }

    /// Adds the current stack below a root, and returns its last node.
    fn add_stack(&mut self, root: NodeId, leaf: LocationId) -> Result<NodeId> {
        let Symbolizer { places, stacks } = &mut self.symbolizer;
        let mut node = root;
        for (index, link) in stacks.links.iter().enumerate().rev() {
            if let Some(place) = link.place {
                for &location in places.locations_of(place).iter().rev() {
                    node = self.tree.child(node, location)?;
                }
            } else if index != 0 {
                node = self.tree.child(node, places.intern(Location::default())?)?;
            }
        }
        // A precise sample's ip need not be the one that its chain starts with.
        if node != root && self.tree.get(node).item == leaf { Ok(node) } else { self.tree.child(node, leaf) }
    }

    fn rank(&mut self) -> Result<&Ranking> {
        if self.ranking.is_none() {
            let counts_callees = self.flags & PERFEV_REPORT_CHILDREN != 0;
            let empty = CallTree::default();
            let tree = if self.keys.count() == 0 { &empty } else { &self.tree };
            let mut ranking =
                Ranking::new(&self.totals, tree, &self.keys, &self.symbolizer.places, counts_callees)?;
            if let Some(baseline) = &self.baseline {
                baseline.apply(
                    &mut ranking,
                    &self.keys,
                    &mut self.symbolizer.places.machine.names,
                    &self.events.lock(),
                )?;
            }
            ranking.sort(self.baseline.is_some());
            self.ranking = Some(ranking);
        }
        Ok(self.ranking.get_or_insert_default())
    }

    /// How many rows there are.
    pub fn count(&mut self) -> Result<usize> {
        let has_only_own_rows = self.flags & PERFEV_REPORT_CHILDREN == 0 && self.baseline.is_none();
        if has_only_own_rows { Ok(self.totals.rows.len()) } else { Ok(self.rank()?.rows.len()) }
    }

    /// A row and one text for each key. Rows come event by event, by falling share; `None` past the last.
    pub fn row(&mut self, rank: usize) -> Result<Option<(Row, Vec<CString>)>> {
        let Some(ranked) = self.rank()?.rows.get(rank) else { return Ok(None) };
        let (row, values): (Row, Arc<[Value]>) = (ranked.row, Arc::clone(&ranked.values));
        Ok(Some((row, self.keys.texts(&values, &self.symbolizer.places.machine.names, &self.events.lock())?)))
    }

    /// The rows as they are now, for another report to compare itself with.
    pub fn as_baseline(&mut self) -> Result<Baseline> {
        let mut baseline = Baseline::new(&self.keys, &self.events.lock())?;
        for rank in 0..self.count()? {
            if let Some((row, texts)) = self.row(rank)? {
                baseline.add(&row, texts)?;
            }
        }
        Ok(baseline)
    }

    /// Gives each row its share in the baseline, and ranks by the change.
    pub fn compare_with(&mut self, baseline: Baseline) -> Result<()> {
        baseline.check_keys(&self.keys)?;
        self.baseline = Some(baseline);
        self.ranking = None;
        let ranked = self.rank().map(drop);
        ranked.inspect_err(|_| self.baseline = None)
    }

    fn need_stacks(&self) -> Result<()> {
        if self.flags & KEEPS_STACKS != 0 {
            return Ok(());
        }
        Err(Error::state(libc::EINVAL, "the report has kept no stacks")
            .with_hint("open it with PERFEV_REPORT_STACKS"))
    }

    /// A row's tree, depth first, without the branches whose share is below the least.
    pub fn tree(&mut self, rank: usize, direction: Direction, least_share: f64) -> Result<Vec<TreeNode<'_>>> {
        self.need_stacks()?;
        self.rank()?;
        let Some((ranking, ranked)) = self.ranking.as_ref().and_then(|all| Some((all, all.rows.get(rank)?)))
        else {
            return Err(Error::argument(format!("the report has no row {rank}")));
        };
        let share_of = |sum: Sum| self.totals.share_of(ranked.row.event, sum);
        let counts_callees = self.flags & PERFEV_REPORT_CHILDREN != 0;
        let subtree =
            Subtree { tree: &self.tree, ranking, places: &self.symbolizer.places, counts_callees, direction };
        let branches = subtree.branches(ranked.first_node, |sum| share_of(sum) >= least_share)?;
        let nodes = branches.iter().map(|branch| TreeNode {
            depth: branch.depth,
            frame: self.symbolizer.frame_of(&branch.function),
            sum: branch.sum,
            share: share_of(branch.sum),
        });
        memory::collect(nodes, "a call tree")
    }

    /// Writes the stacks in one of the `PERFEV_FORMAT_*`.
    pub fn write(&mut self, format: u32, out: &mut dyn Write) -> Result<()> {
        self.need_stacks()?;
        let profile = export::Profile {
            tree: &self.tree,
            places: &self.symbolizer.places,
            events: export::describe(&self.events.lock())?,
            timeline: &self.timeline,
            has_timeline: self.flags & PERFEV_REPORT_TIMELINE != 0,
        };
        export::write(&profile, format, out)
    }

    /// A tracepoint's payload by its own format; empty for any other sample.
    pub fn trace_text(&mut self, sample: &Sample<'_>) -> Result<&CStr> {
        self.trace_texts.text_of(sample, &self.events, &mut self.symbolizer)
    }
}
