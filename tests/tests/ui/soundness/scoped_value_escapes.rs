// A scope drops its payloads when it ends, so nothing that leads to one may outlive it.
use asyncrt::{DeviceRef, Plan, SpawnOrder};

fn the_value(device: DeviceRef) {
    device.scope(|s| s.compute(|| 1));
}

fn a_reference_to_its_payload(device: DeviceRef) {
    device.scope(|s| s.wait(s.compute(|| 1)).unwrap());
}

fn the_promise(device: DeviceRef) {
    let mut kept = None;
    device.scope(|s| kept = Some(s.promise::<u8>().0));
}

fn a_payload_that_points_at_another(device: DeviceRef) {
    device.scope(|s| {
        let text = s.compute(|| String::from("text"));
        s.compute_after(text, |text| text.as_str());
    });
}

fn a_closure_that_borrows_from_the_body(device: DeviceRef) {
    device.scope(|s| {
        let local = 1;
        s.compute(|| local + 1);
    });
}

fn the_spawner(device: DeviceRef) {
    device.scope_in_place(SpawnOrder::Lifo, |spawner| spawner);
}

fn a_spawned_task_that_borrows_from_the_body(device: DeviceRef) {
    device.scope_in_place(SpawnOrder::Lifo, |spawner| {
        let local = 1;
        spawner.spawn(|_| println!("{local}"));
    });
}

fn an_input_of_a_plan_s_node(device: DeviceRef, plan: Plan) {
    let kept = std::sync::Mutex::new(None);
    plan.run::<u8>(device, |_, mut done| {
        *kept.lock().unwrap() = done.next();
        1
    });
}

fn a_result_that_outlives_its_item(device: DeviceRef) -> Vec<&'static str> {
    let texts = vec![String::new()];
    device.parallel_map(&texts, |text| text.as_str())
}

fn main() {}
