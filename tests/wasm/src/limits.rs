//! What cannot work gets an error that names the cause.

use std::fmt::Debug;
use std::hint::black_box;

use asyncrt::query::{Database, Db};
use asyncrt::{AsyncValueRef, CpuDevice, DeviceRef, ErrorKind, OnceMap, Result};

#[track_caller]
pub fn assert_limit(result: Result<impl Debug>, cause: &str) {
    let error = result.unwrap_err();
    assert_eq!(error.kind(), ErrorKind::Limit, "{error}");
    assert!(error.to_string().contains(cause), "{error}");
}

pub fn threads_are_refused() {
    for builder in [
        CpuDevice::builder().threads(2),
        CpuDevice::builder().seeded(1),
    ] {
        let error = builder.build().unwrap_err();
        assert!(format!("{error:?}").contains("no threads"), "{error:?}");
    }
    assert!(
        rayon::ThreadPoolBuilder::new()
            .num_threads(2)
            .build()
            .is_err()
    );
}

pub fn a_wait_that_cannot_end_fails() {
    let device = DeviceRef::global();
    let never = AsyncValueRef::<u8>::allocate(device);
    assert_limit(device.wait(&never), "no threads");

    let input = never.clone();
    let beneath = device.try_spawn(move || device.wait(&input).copied());
    assert_limit(device.wait(&beneath), "no threads");

    device.scope(|scope| {
        let (_kept, value) = scope.promise::<u8>();
        assert_limit(scope.wait(value), "no threads");
    });

    // The failures have done no harm.
    device.add_task({
        let never = never.clone();
        move || never.emplace(1)
    });
    assert_eq!(*device.wait(&never).unwrap(), 1);
}

#[asyncrt::query]
fn round(db: &Db, n: &u32) -> Result<u32> {
    round(db, &((n + 1) % 3)).copied()
}

pub fn a_cycle_is_an_error() {
    let database = Database::new(DeviceRef::global());
    let error = database.read(|db| round(db, &0).copied()).unwrap_err();
    assert_eq!(error.kind(), ErrorKind::Cycle);
}

/// Just within the documented limit.
const DEEP: u32 = if cfg!(debug_assertions) { 95 } else { 595 };
const TOO_DEEP: u32 = 100_000;

#[asyncrt::query]
fn chain(db: &Db, n: &u32) -> Result<u32> {
    Ok(if *n == 0 { 0 } else { chain(db, &(n - 1))? + 1 })
}

pub fn deep_queries_fail() {
    let database = Database::new(DeviceRef::global());
    let ask = |n| database.read(|db| chain(db, &n).copied());
    assert_limit(ask(TOO_DEEP), "WebAssembly");
    // In steps, any depth can be reached.
    for n in (0..20).map(|step| step * DEEP) {
        assert_eq!(ask(n).unwrap(), n);
    }
}

pub fn deep_waits_fail() {
    type Block = fn(DeviceRef, AsyncValueRef<u32>) -> Result<u32>;
    fn recurse(n: u32, block: Block) -> Result<u32> {
        let device = DeviceRef::global();
        match n {
            0 => Ok(0),
            _ => Ok(block(device, device.try_spawn(move || recurse(n - 1, block)))? + 1),
        }
    }
    let runs_in_place: Block = |device, value| device.wait_owned(value);
    let blocks: Block = |device, value| device.wait(&value.map(|n| *n)).copied();
    for block in [runs_in_place, blocks] {
        assert_limit(recurse(TOO_DEEP, block), "WebAssembly");
        assert_eq!(recurse(DEEP, block).unwrap(), DEEP);
    }
}

pub fn deep_once_maps_fail() {
    fn depth(table: &OnceMap<u32, u32>, n: u32) -> Result<u32> {
        let compute = || Ok(if n == 0 { 0 } else { depth(table, n - 1)? + 1 });
        table.get_or_compute(&n, compute).copied()
    }
    let table = OnceMap::new("depth");
    assert_limit(depth(&table, TOO_DEEP), "WebAssembly");
    assert_eq!(depth(&table, DEEP).unwrap(), DEEP);
}

#[asyncrt::query]
fn large(db: &Db, n: &u32) -> Result<u32> {
    let frame = [0_u8; 16 << 10];
    Ok(large(db, &(n + 1))? + u32::from(black_box(&frame)[0]))
}

pub fn large_frames_fail() {
    let database = Database::new(DeviceRef::global());
    assert_limit(database.read(|db| large(db, &0).copied()), "stack-size");
}

pub fn block_on_panics_with_cannot_end() {
    DeviceRef::global().block_on(std::future::pending::<()>());
}

pub fn a_scope_ends_without_an_input_that_cannot_come() {
    let never = AsyncValueRef::<u8>::allocate(DeviceRef::global());
    DeviceRef::global().scope(|scope| {
        scope.compute_after(never.clone(), |_| unreachable!("its input has failed"));
    });
    assert!(!never.is_ready());
}

pub fn too_many_pools_are_refused() {
    let pools: Vec<_> = (0..256)
        .map(|_| rayon::ThreadPoolBuilder::new().build())
        .collect();
    assert!(pools[..255].iter().all(|pool| pool.is_ok()) && pools[255].is_err());
}
