//! Random programs, and what one of their functions does on any engine.

use std::panic::resume_unwind;

use asyncrt::{Diagnostic, Result};
use proptest::prelude::*;

pub const FUNCTIONS: u8 = 12;
pub const INPUTS: u8 = 4;

/// Functions of each of these kinds take turns, so that a program has all of them.
#[derive(Clone, Copy, PartialEq)]
pub enum Kind {
    Plain,
    OnCycle,
    KeepOne,
    Uncompared,
}

impl Kind {
    pub fn of(function: u8) -> Self {
        [
            Self::Plain,
            Self::OnCycle,
            Self::Plain,
            Self::KeepOne,
            Self::Plain,
            Self::Uncompared,
        ][usize::from(function % 6)]
    }

    pub fn name(self) -> &'static str {
        ["plain", "on_cycle", "keep_one", "uncompared"][self as usize]
    }
}

pub fn fallback(function: u8, cycle: &str) -> u8 {
    function + (cycle.len() % 7) as u8
}

/// A step, which works on a small running total. Totals repeat often, so reruns are often cut off.
#[derive(Clone, Debug)]
pub enum Step {
    Input(u8),
    Get { function: u8, swallow: bool },
    Branch(Vec<Step>, Vec<Step>),
    Map(Vec<Vec<Step>>),
    Join(Vec<Step>, Vec<Step>),
    Report,
    FailAt(u8),
    PanicAt(u8),
}

#[derive(Clone, Debug)]
pub struct Program {
    pub functions: Vec<Vec<Step>>,
    /// If not, each function gets only later ones.
    pub may_cycle: bool,
}

pub fn program() -> impl Strategy<Value = Program> {
    let leaf = prop_oneof![
        6 => (0..INPUTS).prop_map(Step::Input),
        10 => (0..FUNCTIONS, prop::bool::weighted(0.7)).prop_map(|(function, swallow)| Step::Get { function, swallow }),
        2 => Just(Step::Report),
        1 => (0..5u8).prop_map(Step::FailAt),
        1 => (0..5u8).prop_map(Step::PanicAt),
    ];
    let step = leaf.prop_recursive(2, 8, 3, |step| {
        let steps = || prop::collection::vec(step.clone(), 0..3);
        prop_oneof![
            (steps(), steps()).prop_map(|(even, odd)| Step::Branch(even, odd)),
            prop::collection::vec(steps(), 0..4).prop_map(Step::Map),
            (steps(), steps()).prop_map(|(a, b)| Step::Join(a, b)),
        ]
    });
    let functions =
        prop::collection::vec(prop::collection::vec(step, 0..4), usize::from(FUNCTIONS));
    (functions, any::<bool>()).prop_map(|(functions, may_cycle)| Program {
        functions,
        may_cycle,
    })
}

pub type Part<'a> = &'a (dyn Fn(&dyn Engine, &[Step]) -> Result<u8> + Sync);

/// What a function can ask for.
pub trait Engine {
    fn input(&self, input: u8) -> Option<u8>;
    fn get(&self, function: u8) -> Result<u8>;
    fn report(&self, report: Diagnostic);
    fn map(&self, parts: &[Vec<Step>], run: Part<'_>) -> Vec<Result<u8>>;
    fn join(&self, a: &[Step], b: &[Step], run: Part<'_>) -> Vec<Result<u8>>;
}

impl Program {
    pub fn run(&self, engine: &dyn Engine, function: u8) -> Result<u8> {
        self.run_steps(engine, function, &self.functions[usize::from(function)], 0)
    }

    fn run_steps(&self, engine: &dyn Engine, own: u8, steps: &[Step], mut total: u8) -> Result<u8> {
        for step in steps {
            let part =
                |engine: &dyn Engine, steps: &[Step]| self.run_steps(engine, own, steps, total);
            let addend = match *step {
                Step::Input(input) => engine.input(input).unwrap_or(3),
                Step::Get { function, swallow } => {
                    match self.callee(own, function).map(|it| engine.get(it)) {
                        Some(Err(error)) if swallow => (error.message().len() % 3) as u8,
                        Some(result) => result?,
                        None => 0,
                    }
                }
                Step::Branch(ref even, ref odd) => {
                    part(engine, if total.is_multiple_of(2) { even } else { odd })?
                }
                Step::Map(ref parts) => engine.map(parts, &part).into_iter().sum::<Result<u8>>()?,
                Step::Join(ref a, ref b) => {
                    engine.join(a, b, &part).into_iter().sum::<Result<u8>>()?
                }
                Step::Report => {
                    engine.report(Diagnostic::new(format!("{own} has {total}")));
                    0
                }
                Step::FailAt(at) if at == total => {
                    return Err(format!("{own} fails at {at}").into());
                }
                // This skips the panic hook, and so prints nothing.
                Step::PanicAt(at) if at == total => {
                    resume_unwind(Box::new(format!("{own} panics at {at}")))
                }
                Step::FailAt(_) | Step::PanicAt(_) => 0,
            };
            total = (total + addend) % 5;
        }
        Ok(total)
    }

    fn callee(&self, own: u8, function: u8) -> Option<u8> {
        let later = function
            .checked_rem(FUNCTIONS - 1 - own)
            .map(|offset| own + 1 + offset);
        if self.may_cycle && function % 3 != 1 {
            Some(function)
        } else {
            later
        }
    }
}
