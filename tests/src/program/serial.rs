//! What a program must compute, worked out without the library.

use super::*;

/// The outcome of a node, and whether its body runs.
pub(super) type Expected = (Outcome, bool);

impl Program {
    /// For each node, the time of the last step that its value depends on.
    pub(super) fn due_times(&self) -> Vec<usize> {
        let mut due = Vec::new();
        for (index, node) in self.nodes.iter().enumerate() {
            let cancelled = self.cancel_time(node).unwrap_or(usize::MAX);
            due.push(start_time(node, &due).min(cancelled).max(index));
        }
        due
    }

    pub(super) fn cancel_time(&self, node: &Node) -> Option<usize> {
        let time = self.devices[node.device].cancel_group_at;
        time.filter(|_| matches!(node.apply, Apply::Member(_)))
    }

    /// A member that can start before its group is cancelled races with the `cancel`. For those
    /// nodes alone, `was_cancelled` says who won.
    pub(super) fn evaluate(&self, was_cancelled: impl Fn(usize) -> bool) -> Vec<Expected> {
        let due = self.due_times();
        let mut done: Vec<Expected> = Vec::new();
        for (index, node) in self.nodes.iter().enumerate() {
            let cancelled = self.cancel_time(node).is_some_and(|time| {
                time < start_time(node, &due).max(index) || was_cancelled(index)
            });
            done.push(match start(index, node, &done) {
                _ if cancelled => (Err((ErrorKind::Cancelled, None)), false),
                Err(error) => (Err(error), false),
                Ok(_) if matches!(node.apply, Apply::MapOwnedWhileShared) => {
                    (Err((ErrorKind::Shared, None)), false)
                }
                Ok(input) => (body(index, node.body, input), true),
            });
        }
        done
    }
}

fn start_time(node: &Node, due: &[usize]) -> usize {
    match node.start {
        Start::Source { at, .. } => at,
        _ => node.inputs().iter().map(|&i| due[i]).max().unwrap_or(0),
    }
}

fn start(index: usize, node: &Node, done: &[Expected]) -> Outcome {
    match &node.start {
        Start::Source { fate, .. } => match fate {
            Fate::Emplace => Ok(index as u64),
            Fate::Fail => Err((ErrorKind::Failed, Some(index))),
            Fate::Abandon => Err((ErrorKind::Abandoned, None)),
        },
        Start::Gather(_, inputs) => {
            let numbers: Result<Vec<_>, _> = inputs.iter().map(|&i| done[i].0).collect();
            numbers.map(digest)
        }
        Start::WrongCast => Err((ErrorKind::TypeMismatch, None)),
        Start::IndirectRing(_) | Start::MemoRing(_) => Err((ErrorKind::Cycle, None)),
    }
}

fn body(index: usize, body: Body, input: u64) -> Outcome {
    match body.ending {
        Ending::Succeed => Ok((0..body.items).map(|i| term(index, input, i)).sum()),
        Ending::Fail => Err((ErrorKind::Failed, Some(index))),
        Ending::Panic => Err((ErrorKind::Panicked, Some(index))),
    }
}

/// Small enough that a body's sum cannot overflow.
pub(super) fn term(node: usize, input: u64, item: usize) -> u64 {
    digest([node as u64, input, item as u64]) >> 16
}
