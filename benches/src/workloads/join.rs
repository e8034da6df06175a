//! fib(34), with a fork at every level.

use std::hint::black_box;

use asyncrt::DeviceRef;

use super::{Workload, fib};
use crate::measure::{Contestant, Field, timed};
use crate::{floor, pools};

pub const JOIN: Workload = Workload {
    name: "join",
    unit: "fork",
    peer: Contestant::Rayon,
    enter: against_rayon,
    ..Workload::USUAL
};

pub const CHILI: Workload = Workload {
    name: "join-chili",
    unit: "fork",
    peer: Contestant::Chili,
    enter: against_chili,
    ..Workload::USUAL
};

fn enter_ours(field: &mut Field) -> (u32, u64) {
    let (n, expected) = fib::size(field, 34);
    field.enter(Contestant::Asyncrt, pools::asyncrt, move |device| {
        timed(expected, || {
            pools::inside(device, move |device| on_asyncrt(device, n))
        })
    });
    (n, expected)
}

fn against_rayon(field: &mut Field) -> Result<(), String> {
    let (n, expected) = enter_ours(field);
    field.enter(Contestant::Rayon, pools::rayon, move |pool| {
        timed(expected, || pool.install(|| on_rayon(n)))
    });
    field.enter_alone(Contestant::Serial, move || {
        timed(expected, || serial(black_box(n)))
    });
    // The floor has one thread, and is credited with perfect scaling.
    let workers = field.workers as u32;
    field.enter_alone(Contestant::Floor, move || {
        timed(expected, || floor::join(n)) / workers
    });
    Ok(())
}

fn against_chili(field: &mut Field) -> Result<(), String> {
    let (n, expected) = enter_ours(field);
    field.enter(Contestant::Chili, pools::chili, move |pool| {
        let mut scope = pool.scope();
        timed(expected, || on_chili(&mut scope, n))
    });
    Ok(())
}

fn on_asyncrt(device: DeviceRef, n: u32) -> u64 {
    if n < 2 {
        return n.into();
    }
    let (a, b) = device.join(|| on_asyncrt(device, n - 1), || on_asyncrt(device, n - 2));
    a + b
}

fn on_rayon(n: u32) -> u64 {
    if n < 2 {
        return n.into();
    }
    let (a, b) = rayon::join(|| on_rayon(n - 1), || on_rayon(n - 2));
    a + b
}

fn on_chili(scope: &mut chili::Scope<'_>, n: u32) -> u64 {
    if n < 2 {
        return n.into();
    }
    let (a, b) = scope.join(
        |scope| on_chili(scope, n - 1),
        |scope| on_chili(scope, n - 2),
    );
    a + b
}

fn serial(n: u32) -> u64 {
    if n < 2 {
        n.into()
    } else {
        serial(n - 1) + serial(n - 2)
    }
}
