//! Scopes whose tasks do nothing but mark their own place in a borrowed slice.

use std::time::Duration;

use super::{Kind, Workload};
use crate::measure::{Contestant, Field, timed};
use crate::pools;

/// Each task spawns two more.
pub const TREE: Workload = Workload {
    name: "scope-tree",
    unit: "task",
    peer: Contestant::Rayon,
    enter: tree,
    ..Workload::USUAL
};

/// The body spawns them all.
pub const FLAT: Workload = Workload {
    name: "scope-flat",
    kind: Kind::Graph,
    enter: |field| flat(field, usize::MAX),
    ..TREE
};

/// Many scopes in a row, of four tasks each.
pub const SMALL: Workload = Workload {
    name: "small-scopes",
    enter: |field| flat(field, 4),
    ..TREE
};

/// Times `run`, which must add 1 to each of `tasks` marks.
fn marking(tasks: usize, run: impl FnOnce(&mut [u8])) -> Duration {
    let mut marks = vec![1; tasks];
    let elapsed = timed((), || run(&mut marks));
    assert!(
        marks.iter().all(|&mark| mark == 2),
        "a task did not run once"
    );
    elapsed
}

/// Marks the first place, and returns the halves of the rest that are not empty.
#[inline]
fn mark_and_halve(marks: &mut [u8]) -> impl Iterator<Item = &mut [u8]> {
    let (own, rest) = marks.split_first_mut().expect("a task has a mark");
    *own += 1;
    let halves: [_; 2] = rest.split_at_mut(rest.len() / 2).into();
    halves.into_iter().filter(|half| !half.is_empty())
}

fn tree(field: &mut Field) -> Result<(), String> {
    fn on_asyncrt<'s>(scope: &'s asyncrt::Scope<'s, '_>, marks: &'s mut [u8]) {
        mark_and_halve(marks).for_each(|half| scope.spawn(|| on_asyncrt(scope, half)));
    }
    fn on_rayon<'s>(scope: &rayon::Scope<'s>, marks: &'s mut [u8]) {
        mark_and_halve(marks).for_each(|half| scope.spawn(|scope| on_rayon(scope, half)));
    }

    let tasks = field.size((1 << 20) - 1);
    field.enter(Contestant::Asyncrt, pools::asyncrt, move |device| {
        marking(tasks, |marks| {
            device.scope(|scope| on_asyncrt(scope, marks))
        })
    });
    field.enter(Contestant::Rayon, pools::rayon, move |pool| {
        marking(tasks, |marks| pool.scope(|scope| on_rayon(scope, marks)))
    });
    Ok(())
}

fn flat(field: &mut Field, per_scope: usize) -> Result<(), String> {
    let tasks = field.size(1_000_000);
    field.enter(Contestant::Asyncrt, pools::asyncrt, move |device| {
        let run = |marks: &mut [u8]| {
            device.scope(|scope| marks.iter_mut().for_each(|mark| scope.spawn(|| *mark += 1)));
        };
        marking(tasks, |marks| {
            device.install(|| marks.chunks_mut(per_scope).for_each(run))
        })
    });
    field.enter(Contestant::Rayon, pools::rayon, move |pool| {
        let run = |marks: &mut [u8]| {
            rayon::scope(|scope| {
                marks
                    .iter_mut()
                    .for_each(|mark| scope.spawn(|_| *mark += 1))
            });
        };
        marking(tasks, |marks| {
            pool.install(|| marks.chunks_mut(per_scope).for_each(run))
        })
    });
    Ok(())
}
