//! A compiled expression: steps that each use only earlier ones, so that one pass gives its value.

use super::syntax::Operator;
use perfev_core::abi::{
    PERFEV_COUNT_EXACT, PERFEV_COUNT_INCOMPLETE, PERFEV_COUNT_NEVER_RAN, PERFEV_COUNT_NOT_OPENED,
    PERFEV_COUNT_SCALED,
};
use std::time::Duration;

/// What `duration_time`, `user_time` and `system_time` stand for.
#[derive(Clone, Copy, Debug, Default)]
pub struct Times {
    /// The wall-clock time that the counts cover. Zero if it is unknown.
    pub elapsed: Duration,
    /// The CPU time in user mode.
    pub user: Option<Duration>,
    /// The CPU time in the kernel.
    pub system: Option<Duration>,
}

/// One of the [`Times`].
#[derive(Clone, Copy, Debug)]
pub enum Time {
    Elapsed,
    User,
    System,
}

/// One step. Its operands are the indices of earlier steps.
#[derive(Clone, Copy, Debug)]
pub enum Step {
    Constant(f64),
    /// The count of the event with this index.
    Count(usize),
    Seconds(Time),
    Apply(Operator, usize, usize),
    Choose {
        condition: usize,
        then: usize,
        otherwise: usize,
    },
}

/// The last step is the result.
#[derive(Clone, Debug)]
pub struct Formula {
    pub steps: Vec<Step>,
}

/// A value, and how far it can be trusted.
#[derive(Clone, Copy)]
pub struct Reading {
    pub value: f64,
    /// `PERFEV_COUNT_*`.
    pub status: u32,
}

impl Reading {
    /// No value, for this reason.
    pub fn none(status: u32) -> Self {
        Self { value: f64::NAN, status }
    }

    fn exact(value: f64) -> Self {
        Self { value, status: PERFEV_COUNT_EXACT }
    }
}

fn seconds(time: Option<Duration>) -> Reading {
    time.map_or(Reading::none(PERFEV_COUNT_NEVER_RAN), |time| Reading::exact(time.as_secs_f64()))
}

/// The status that says less.
pub fn worse(a: u32, b: u32) -> u32 {
    const FROM_BEST: [u32; 5] = [
        PERFEV_COUNT_EXACT,
        PERFEV_COUNT_SCALED,
        PERFEV_COUNT_INCOMPLETE,
        PERFEV_COUNT_NEVER_RAN,
        PERFEV_COUNT_NOT_OPENED,
    ];
    std::cmp::max_by_key(a, b, |status| {
        FROM_BEST.iter().position(|known| known == status).unwrap_or(usize::MAX)
    })
}

/// NaN stands for an unknown value, and spreads unless the other operand settles the result.
pub fn apply(operator: Operator, a: f64, b: f64) -> f64 {
    let is_true = |value: f64| value != 0.0 && !value.is_nan();
    match operator {
        Operator::Or if is_true(a) || is_true(b) => 1.0,
        Operator::And if a == 0.0 || b == 0.0 => 0.0,
        Operator::Ratio if b == 0.0 => 0.0,
        _ if a.is_nan() || b.is_nan() => f64::NAN,
        Operator::Or => 0.0,
        Operator::And => 1.0,
        Operator::Xor => (is_true(a) != is_true(b)).into(),
        Operator::Less => (a < b).into(),
        Operator::Greater => (a > b).into(),
        Operator::Add => a + b,
        Operator::Subtract => a - b,
        Operator::Multiply => a * b,
        Operator::Divide if b == 0.0 => f64::NAN,
        Operator::Divide | Operator::Ratio => a / b,
        Operator::Remainder => a.trunc() % b.trunc(),
        Operator::Min => a.min(b),
        Operator::Max => a.max(b),
    }
}

impl Formula {
    /// The event of each step that reads one.
    pub fn events(&self) -> impl Iterator<Item = usize> {
        self.steps.iter().filter_map(|step| if let Step::Count(event) = step { Some(*event) } else { None })
    }

    /// Gives each event another index.
    pub fn renumber(&mut self, new_index: impl Fn(usize) -> usize) {
        for step in &mut self.steps {
            if let Step::Count(event) = step {
                *event = new_index(*event);
            }
        }
    }

    /// Its value, given each event's count.
    pub fn evaluate(&self, read: impl Fn(usize) -> Reading, times: Times) -> Reading {
        let mut done: Vec<Reading> = Vec::with_capacity(self.steps.len());
        for step in &self.steps {
            done.push(match *step {
                Step::Constant(value) => Reading::exact(value),
                Step::Count(event) => read(event),
                Step::Seconds(Time::Elapsed) => seconds(Some(times.elapsed).filter(|time| !time.is_zero())),
                Step::Seconds(Time::User) => seconds(times.user),
                Step::Seconds(Time::System) => seconds(times.system),
                Step::Apply(operator, a, b) => Reading {
                    value: apply(operator, done[a].value, done[b].value),
                    status: worse(done[a].status, done[b].status),
                },
                Step::Choose { condition, .. } if done[condition].value.is_nan() => done[condition],
                Step::Choose { condition, then, otherwise } => {
                    let chosen = done[if done[condition].value != 0.0 { then } else { otherwise }];
                    Reading { status: worse(chosen.status, done[condition].status), ..chosen }
                }
            });
        }
        match done.last() {
            Some(result) if matches!(result.status, PERFEV_COUNT_NOT_OPENED | PERFEV_COUNT_NEVER_RAN) => {
                Reading::none(result.status)
            }
            result => result.copied().unwrap_or(Reading::none(PERFEV_COUNT_NOT_OPENED)),
        }
    }
}
