//! What is left of a closed device does nothing to a newer one.

use asyncrt::{CpuDevice, Task, WorkQueue};
use asyncrt_tests::{Log, alone, single_threaded};

struct Keeps(Log<Task>, usize);

impl WorkQueue for Keeps {
    fn add_task(&self, task: Task) {
        self.0.push(task);
    }

    fn parallelism(&self) -> usize {
        self.1
    }
}

fn hosted(tasks: &Log<Task>, parallelism: usize) -> CpuDevice {
    let host = Keeps(tasks.clone(), parallelism);
    CpuDevice::builder().work_queue(host).build().unwrap()
}

#[test]
fn an_id_is_not_given_out_while_a_task_or_an_owner_has_it() {
    alone(|| {
        // With one slot free, its epochs come round in 256 opens.
        let _others: Vec<_> = (0..254).map(|_| single_threaded()).collect();
        let (kept, dropped) = (Log::new(), Log::new());
        let with_task = hosted(&kept, 1);
        let stale = with_task.handle();
        stale.add_task(|| ());
        drop(with_task);

        let closed_by_its_host = hosted(&dropped, 1);
        closed_by_its_host.add_task(|| ());
        drop(dropped.take());

        for _ in 0..600 {
            let newer = single_threaded().handle();
            assert!(newer != stale && newer != closed_by_its_host.handle());
        }
        let newer = single_threaded();
        drop((kept.take(), closed_by_its_host));
        assert!(newer.is_open());
        drop(newer);
        assert!((0..256).any(|_| single_threaded().handle() == stale));
    });
}

#[test]
fn absurd_numbers_are_limited_or_refused() {
    let device = hosted(&Log::new(), usize::MAX);
    assert_eq!(device.parallelism(), 32_768);
    assert!(device.allocate_buffer(usize::MAX, 1).is_err());
    // A 32-bit process has room for one.
    let halves = [(); 2].map(|()| device.allocate_buffer(isize::MAX as usize, 1));
    assert!(halves[usize::from(usize::BITS == 32)].is_err());
    assert!(CpuDevice::builder().threads(usize::MAX).build().is_err());
    #[cfg(all(target_os = "linux", target_pointer_width = "64"))]
    assert!(CpuDevice::builder().stack_size(usize::MAX).build().is_err());
}
