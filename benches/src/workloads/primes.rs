//! An uneven loop: counting the primes below a million by trial division.

use std::hint::black_box;

use rayon::prelude::*;

use super::Workload;
use crate::measure::{Contestant, Field, timed};
use crate::pools;

pub const PRIMES: Workload = Workload {
    name: "primes",
    unit: "number",
    peer: Contestant::Rayon,
    enter,
    ..Workload::USUAL
};

fn enter(field: &mut Field) -> Result<(), String> {
    let limit = field.size(1_000_000);
    let expected = sieve(limit);

    field.enter(Contestant::Asyncrt, pools::asyncrt, move |device| {
        timed(expected, || {
            pools::inside(device, move |device| {
                device.parallel_reduce(0..limit, || 0, |n| usize::from(is_prime(n)), |a, b| a + b)
            })
        })
    });
    field.enter(Contestant::Rayon, pools::rayon, move |pool| {
        timed(expected, || {
            pool.install(|| (0..limit).into_par_iter().filter(|&n| is_prime(n)).count())
        })
    });
    field.enter_alone(Contestant::Serial, move || {
        timed(expected, || {
            (0..black_box(limit)).filter(|&n| is_prime(n)).count()
        })
    });
    Ok(())
}

/// Never inlined, so that every contestant runs the same machine code.
#[inline(never)]
fn is_prime(n: usize) -> bool {
    if n < 4 || n.is_multiple_of(2) {
        return n == 2 || n == 3;
    }
    (3..)
        .step_by(2)
        .take_while(|d| d * d <= n)
        .all(|d| !n.is_multiple_of(d))
}

fn sieve(limit: usize) -> usize {
    let mut composite = vec![false; limit];
    let mut primes = 0;
    for n in 2..limit {
        if !composite[n] {
            primes += 1;
            for multiple in (n * n..limit).step_by(n) {
                composite[multiple] = true;
            }
        }
    }
    primes
}
