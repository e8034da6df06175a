//! Each contestant's pool, with default settings but for the number of workers.

use asyncrt::{CpuDevice, DeviceRef};

pub fn asyncrt(workers: usize) -> CpuDevice {
    CpuDevice::builder()
        .threads(workers)
        .build()
        .expect("cannot start a device")
}

/// Runs `root` on one of the device's workers, as rayon's `install` does.
pub fn inside<R: Send + Sync + 'static>(
    device: &CpuDevice,
    root: impl FnOnce(DeviceRef) -> R + Send + 'static,
) -> R {
    let device = device.handle();
    device
        .wait_owned(device.spawn(move || root(device)))
        .expect("the root task failed")
}

pub fn rayon(workers: usize) -> rayon::ThreadPool {
    rayon::ThreadPoolBuilder::new()
        .num_threads(workers)
        .build()
        .expect("cannot start a rayon pool")
}

pub fn tokio(workers: usize) -> tokio::runtime::Runtime {
    tokio::runtime::Builder::new_multi_thread()
        .worker_threads(workers)
        .build()
        .expect("cannot start a tokio runtime")
}

/// The thread that opens a scope counts as a worker. The heartbeat thread sleeps while no scope is open.
pub fn chili(workers: usize) -> chili::ThreadPool {
    chili::ThreadPool::with_config(chili::Config {
        thread_count: workers.try_into().ok(),
        ..Default::default()
    })
}
