//! From a metric's expression to a formula over resolved events, for one machine.

use super::catalog::{Candidate, Catalog};
use super::formula::{Formula, Step, Time, apply};
use super::literals;
use super::syntax::{self, Expression, Operator};
use crate::event::Event;
use crate::host::pmu::PmuKind;
use crate::resolve::errors::is_out_of_memory;
use crate::resolve::groups;
use crate::resolve::resolver::Resolver;
use crate::spec::parser;
use crate::tables::entries::{Definition, bad_table};
use perfev_core::abi::{PERFEV_REASON_ABSENT_EVENT, PERFEV_REASON_SYNTAX, PERFEV_REASON_UNKNOWN_EVENT};
use perfev_core::error::{Error, Result, quote};
use perfev_core::memory;
use std::collections::BTreeMap;

/// How deep an expression may be, with the metrics that it names put in their places.
const MAX_DEPTH: usize = 128;
const WHAT: &str = "a metric's formula";

/// A formula whose event indices are into `events`.
pub struct Compiled {
    pub formula: Formula,
    pub events: Vec<Event>,
}

/// One formula in the making.
struct Compiler<'a, 'h> {
    resolver: &'a mut Resolver<'h>,
    catalog: &'a Catalog,
    metric: &'a Candidate,
    /// `PERFEV_METRICS_*`.
    flags: u32,
    steps: Vec<Step>,
    events: Vec<Event>,
    /// The step of each name, in lower case if it is a metric's. `None` while that metric is being compiled.
    known: BTreeMap<String, Option<usize>>,
    depth: usize,
}

/// Compiles `text`, which is a metric's expression or its threshold.
pub fn compile(
    resolver: &mut Resolver<'_>,
    catalog: &Catalog,
    metric: &Candidate,
    text: &str,
    flags: u32,
) -> Result<Compiled> {
    let mut compiler = Compiler {
        resolver,
        catalog,
        metric,
        flags,
        steps: Vec::new(),
        events: Vec::new(),
        known: BTreeMap::new(),
        depth: 0,
    };
    let result = compiler.step_for(&parse_in(&metric.definition, text)?)?;
    // A name that was seen before is not the last step.
    if result + 1 != compiler.steps.len() {
        compiler.push(Step::Apply(Operator::Max, result, result))?;
    }
    Ok(Compiled { formula: Formula { steps: compiler.steps }, events: compiler.events })
}

/// A fault in a table's expression is the table's.
fn parse_in(definition: &Definition, text: &str) -> Result<Expression> {
    syntax::parse(text).map_err(|error| {
        if definition.place.is_empty() || error.reason != PERFEV_REASON_SYNTAX {
            return error;
        }
        let place = format!("byte {} of the metric {}", error.span.start, quote(&definition.name));
        bad_table(&definition.place, &place, &error.message)
    })
}

/// A copy of the error that points at no text, since its own is not the user's.
pub fn unplaced(error: &Error) -> Error {
    Error::new(error.reason, error.errno, error.message.clone()).with_hint(error.hint.clone())
}

impl Compiler<'_, '_> {
    fn push(&mut self, step: Step) -> Result<usize> {
        memory::push(&mut self.steps, step, WHAT).map(|()| self.steps.len() - 1)
    }

    fn constant(&self, step: usize) -> Option<f64> {
        if let Step::Constant(value) = self.steps[step] { Some(value) } else { None }
    }

    fn apply(&mut self, operator: Operator, a: usize, b: usize) -> Result<usize> {
        let folded =
            self.constant(a).zip(self.constant(b)).map(|(a, b)| Step::Constant(apply(operator, a, b)));
        self.push(folded.unwrap_or(Step::Apply(operator, a, b)))
    }

    fn step_for(&mut self, expression: &Expression) -> Result<usize> {
        if self.depth == MAX_DEPTH {
            return Err(Error::limit(format!(
                "metrics and their expressions nest more than {MAX_DEPTH} deep"
            )));
        }
        self.depth += 1;
        let step = match expression {
            Expression::Name(name) => self.named(name)?,
            Expression::Chain(first, others) => {
                let mut so_far = self.step_for(first)?;
                for (operator, operand) in others {
                    let operand = self.step_for(operand)?;
                    so_far = self.apply(*operator, so_far, operand)?;
                }
                so_far
            }
            Expression::Choice(parts) => self.choice(parts)?,
            other => self.value_of(other).and_then(|value| self.push(Step::Constant(value)))?,
        };
        self.depth -= 1;
        Ok(step)
    }

    /// Under a constant condition the other branch is never looked at: its events may not exist here.
    fn choice(&mut self, [then, condition, otherwise]: &[Expression; 3]) -> Result<usize> {
        let condition = self.step_for(condition)?;
        if let Some(value) = self.constant(condition) {
            return self.step_for(if value != 0.0 { then } else { otherwise });
        }
        let step =
            Step::Choose { condition, then: self.step_for(then)?, otherwise: self.step_for(otherwise)? };
        self.push(step)
    }

    /// The value of what does not depend on any count.
    fn value_of(&mut self, expression: &Expression) -> Result<f64> {
        let core = match &self.metric.core {
            Some(core) => Some(core.clone()),
            None => self.resolver.cores().ok().and_then(|cores| cores.first().cloned()),
        };
        Ok(match expression {
            &Expression::Number(number) => number,
            Expression::Literal(name) => {
                literals::value(name, self.resolver.host, core.as_deref(), self.flags)?
            }
            Expression::HasEvent(name) => match self.resolve(name) {
                Err(error) if is_out_of_memory(&error) => return Err(error),
                events => events.is_ok().into(),
            },
            Expression::SourceCount(name) => {
                self.resolve(name)?.iter().map(|event| event.parts.len() as f64).sum()
            }
            Expression::IsCpu(row) => {
                self.resolver.cpu_id(core.as_deref()).is_some_and(|id| id.matches(row) == Some(true)).into()
            }
            Expression::Name(_) | Expression::Chain(..) | Expression::Choice(_) => f64::NAN,
        })
    }

    fn named(&mut self, name: &str) -> Result<usize> {
        let definition = self.catalog.referred_to(name, self.metric);
        let key = if definition.is_some() { name.to_ascii_lowercase() } else { name.to_owned() };
        if let Some(known) = self.known.get(&key) {
            return known.ok_or_else(|| {
                let place = definition.map_or("", |definition| &definition.place);
                bad_table(place, &format!("the metric {}", quote(name)), "it is defined in terms of itself")
            });
        }
        self.known.insert(key.clone(), None);
        let step = match (definition, name.to_ascii_lowercase().as_str()) {
            (Some(definition), _) => self.step_for(&parse_in(definition, &definition.expression)?)?,
            (None, "duration_time") => self.push(Step::Seconds(Time::Elapsed))?,
            (None, "user_time") => self.push(Step::Seconds(Time::User))?,
            (None, "system_time") => self.push(Step::Seconds(Time::System))?,
            (None, _) => self.count_of(name)?,
        };
        self.known.insert(key, Some(step));
        Ok(step)
    }

    /// A name that unlike PMUs share stands for the sum of their events.
    fn count_of(&mut self, name: &str) -> Result<usize> {
        let mut sum = None;
        for event in self.resolve(name)? {
            memory::push(&mut self.events, event, WHAT)?;
            let count = self.push(Step::Count(self.events.len() - 1))?;
            sum = Some(sum.map_or(Ok(count), |sum| self.apply(Operator::Add, sum, count))?);
        }
        sum.map_or_else(|| self.push(Step::Constant(0.0)), Ok)
    }

    /// The events of a name, on the metric's own core type if it has one.
    fn resolve(&mut self, name: &str) -> Result<Vec<Event>> {
        let absent = |why: &str| {
            Error::new(PERFEV_REASON_ABSENT_EVENT, libc::ENOENT, format!("{} {why}", quote(name)))
        };
        if name.ends_with("@R") || name.ends_with(":R") {
            return Err(absent("is a retirement latency, which only sampling can measure"));
        }
        if name.contains('?') {
            return Err(absent("needs the number of a chip or a core"));
        }
        let text = name.replace('@', "/");
        if let Some(core) = self.metric.core.clone().filter(|_| !text.contains('/') && self.catalog.is_hybrid)
        {
            let (event, modifiers) = text.split_once(':').unwrap_or((&text, ""));
            if let Ok(events) = self.resolve_string(&format!("{}/{event}/{modifiers}", core.name)) {
                return Ok(events);
            }
        }
        let mut events = self.resolve_string(&text).map_err(|error| self.explain(name, &error))?;
        if let Some(core) =
            self.metric.core.as_ref().filter(|_| !text.contains('/') && self.catalog.is_hybrid)
        {
            events.iter_mut().for_each(|event| {
                event.parts.retain(|part| part.kind != PmuKind::Core || part.pmu == core.name)
            });
        }
        if events.iter().any(|event| event.parts.is_empty()) {
            Err(absent("is another core type's"))
        } else {
            Ok(events)
        }
    }

    fn resolve_string(&mut self, text: &str) -> Result<Vec<Event>> {
        let mut events = Vec::new();
        for group in parser::parse(text)? {
            groups::append(self.resolver, &group, false, 0, &mut events)?;
        }
        Ok(events)
    }

    /// An unknown name in the user's own expression may be a misspelt metric.
    fn explain(&self, name: &str, error: &Error) -> Error {
        let suggestion = self.catalog.suggest(name).filter(|_| error.reason == PERFEV_REASON_UNKNOWN_EVENT);
        match suggestion.filter(|_| self.metric.is_users) {
            Some(hint) => unplaced(error).with_hint(hint),
            None => unplaced(error),
        }
    }
}
