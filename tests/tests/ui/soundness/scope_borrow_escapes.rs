// A scope's tasks may run until the scope ends, and none may be added after that.
use asyncrt::DeviceRef;

fn borrows_from_the_body(device: DeviceRef) {
    device.scope(|s| {
        let local = 1;
        s.spawn(|| println!("{local}"));
    });
}

fn borrows_from_another_task(device: DeviceRef) {
    device.scope(|s| {
        s.spawn(|| {
            let local = 1;
            s.spawn(|| println!("{local}"));
        });
    });
}

fn outlives_its_call(device: DeviceRef) {
    let mut kept = None;
    device.scope(|s| kept = Some(s));
    kept.unwrap().spawn(|| ());
}

fn two_tasks_write_one_place(device: DeviceRef, mut total: u32) {
    device.scope(|s| {
        s.spawn(|| total += 1);
        s.spawn(|| total += 2);
    });
}

fn main() {}
