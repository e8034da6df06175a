//! The evaluator that defines the answers: recursive, on one thread, and from nothing each time.

use std::cell::RefCell;
use std::collections::{BTreeMap, BTreeSet};
use std::panic::{AssertUnwindSafe, catch_unwind, resume_unwind};

use asyncrt::{Diagnostic, Result};

use super::language::{Engine, Kind, Part, Program, Step, fallback};

/// A value, or an error's text.
pub type Answer = Result<u8, String>;

#[derive(Default)]
struct Run {
    result: Option<Result<u8>>,
    reads: Vec<u8>,
    reports: Vec<String>,
}

pub struct Plain<'a> {
    program: &'a Program,
    inputs: &'a BTreeMap<u8, u8>,
    runs: RefCell<BTreeMap<u8, Run>>,
    stack: RefCell<Vec<u8>>,
}

fn label(function: u8) -> String {
    format!("{}({function})", Kind::of(function).name())
}

impl<'a> Plain<'a> {
    pub fn new(program: &'a Program, inputs: &'a BTreeMap<u8, u8>) -> Self {
        Self {
            program,
            inputs,
            runs: RefCell::default(),
            stack: RefCell::default(),
        }
    }

    pub fn answer(&self, function: u8) -> Answer {
        self.get(function).map_err(|error| error.to_string())
    }

    pub fn reports(&self, function: u8) -> Vec<String> {
        _ = self.get(function);
        let (runs, mut seen, mut pending) = (self.runs.borrow(), BTreeSet::new(), vec![function]);
        while let Some(function) = pending.pop() {
            if seen.insert(function) {
                pending.extend(&runs[&function].reads);
            }
        }
        let reports = seen
            .iter()
            .flat_map(|function| runs[function].reports.clone());
        reports.collect::<BTreeSet<_>>().into_iter().collect()
    }

    pub fn has_run(&self, function: u8) -> bool {
        self.runs.borrow().contains_key(&function)
    }

    /// Changes the run on top of the stack, unless a cycle has ended it.
    fn note(&self, change: impl FnOnce(&mut Run)) -> Result<()> {
        let Some(&own) = self.stack.borrow().last() else {
            return Ok(());
        };
        let mut runs = self.runs.borrow_mut();
        let run = runs.get_mut(&own).filter(|run| run.result.is_none());
        run.map(change).ok_or_else(|| "the run has ended".into())
    }

    fn end_cycle(&self, members: &[u8]) {
        let mut labels: Vec<_> = members.iter().map(|&member| label(member)).collect();
        let first = (0..labels.len()).min_by_key(|&at| &labels[at]).unwrap();
        labels.rotate_left(first);
        let text = format!("dependency cycle: {} -> {}", labels.join(" -> "), labels[0]);
        for &member in members {
            self.runs.borrow_mut().get_mut(&member).unwrap().result =
                Some(match Kind::of(member) {
                    Kind::OnCycle => Ok(fallback(member, &text)),
                    _ => Err(Diagnostic::new(&text)),
                });
        }
    }

    fn compute(&self, function: u8) {
        self.runs.borrow_mut().insert(function, Run::default());
        self.stack.borrow_mut().push(function);
        let result = catch_unwind(AssertUnwindSafe(|| self.program.run(self, function)));
        let result = result.unwrap_or_else(|panic| {
            let text = panic.downcast::<String>().unwrap();
            Err(format!(
                "a task panicked: {text} (while computing {})",
                label(function)
            )
            .into())
        });
        _ = self.note(|run| run.result = Some(result));
        self.stack.borrow_mut().pop();
    }

    fn in_order<'s>(
        &self,
        parts: impl Iterator<Item = &'s [Step]>,
        run: Part<'_>,
    ) -> Vec<Result<u8>> {
        let results: Vec<_> = parts
            .map(|part| catch_unwind(AssertUnwindSafe(|| run(self, part))))
            .collect();
        results
            .into_iter()
            .map(|result| result.unwrap_or_else(|panic| resume_unwind(panic)))
            .collect()
    }
}

impl Engine for Plain<'_> {
    fn input(&self, input: u8) -> Option<u8> {
        self.inputs.get(&input).copied()
    }

    fn get(&self, function: u8) -> Result<u8> {
        self.note(|run| run.reads.push(function))?;
        let result = || self.runs.borrow()[&function].result.clone();
        if !self.has_run(function) {
            self.compute(function);
        } else if result().is_none() {
            let stack = self.stack.borrow();
            self.end_cycle(&stack[stack.iter().position(|&it| it == function).unwrap()..]);
        }
        result().unwrap()
    }

    fn report(&self, report: Diagnostic) {
        _ = self.note(|run| run.reports.push(report.to_string()));
    }

    fn map(&self, parts: &[Vec<Step>], run: Part<'_>) -> Vec<Result<u8>> {
        self.in_order(parts.iter().map(Vec::as_slice), run)
    }

    fn join(&self, a: &[Step], b: &[Step], run: Part<'_>) -> Vec<Result<u8>> {
        self.in_order([a, b].into_iter(), run)
    }
}
