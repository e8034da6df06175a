use crate::{occupy, spawn_on, this_thread};
use asyncrt::{AsyncValueRef, CpuDevice, ErrorKind};
use asyncrt_tests::{error_kind, in_task, on_each_device, pool, watchdog};

#[test]
fn donating_gives_what_wait_gives() {
    on_each_device(|device| {
        let (a, b) = (device.spawn(|| 1).map(|n| n + 1), device.spawn(|| "b"));
        assert_eq!(device.donate_until(&(&a, &b)).unwrap(), (&2, &"b"));
        let failed = device.try_spawn::<()>(|| Err("failed".into()));
        assert_eq!(error_kind(device.donate_until(&failed)), ErrorKind::Failed);
    });
}

#[test]
fn a_donor_runs_any_task_but_a_pinned_one_and_has_no_index() {
    watchdog(|| {
        let owner = pool(2);
        let (device, release) = (owner.handle(), occupy(&owner));
        let pinned = spawn_on(device, 0, move || device.worker_index());
        let unrelated = device.spawn(this_thread);
        let awaited = unrelated.map(move |_| (this_thread(), device.worker_index()));
        assert_eq!(
            *device.donate_until(&awaited).unwrap(),
            (this_thread(), None)
        );
        assert_eq!(*unrelated.get(), this_thread());
        assert!(!pinned.is_ready());
        release.open();
        assert_eq!(*device.donate_until(&pinned).unwrap(), Some(0));
    });
}

#[test]
fn a_donating_worker_needs_no_spare_and_runs_its_own_pinned_tasks() {
    watchdog(|| {
        let owner = CpuDevice::builder()
            .threads(1)
            .max_spare_threads(0)
            .build()
            .unwrap();
        let device = owner.handle();
        let same_thread = in_task(device, move || {
            let pinned = spawn_on(device, 0, this_thread);
            *device.donate_until(&pinned).unwrap() == this_thread()
        });
        assert!(same_thread);
    });
}

#[test]
fn work_that_a_donor_leaves_behind_still_runs() {
    watchdog(|| {
        let owner = pool(1);
        let (device, release) = (owner.handle(), occupy(&owner));
        let parent = device.spawn(move || device.spawn(|| 4));
        let child = device.donate_until(&parent).unwrap();
        release.open();
        assert_eq!(*device.wait(child).unwrap(), 4);
    });
}

#[test]
fn a_donor_that_would_hang_gets_the_kept_panic() {
    on_each_device(|device| {
        let never = AsyncValueRef::<()>::allocate(device);
        device.add_task(|| panic!("kept"));
        assert_eq!(error_kind(device.donate_until(&never)), ErrorKind::Panicked);
    });
}
