// A reference to a payload is valid only while the handle or the call that gave it lasts.
use asyncrt::{AsyncValueRef, Available, DeviceRef};
use std::sync::mpsc::Sender;

fn from_get(value: AsyncValueRef<String>) {
    let text = value.get();
    drop(value);
    println!("{text}");
}

fn from_wait(device: DeviceRef, value: AsyncValueRef<String>) {
    let text = device.wait(&value).unwrap();
    drop(value);
    println!("{text}");
}

fn from_wait_on_references(device: DeviceRef, value: AsyncValueRef<String>) {
    let (text,) = device.wait(&(&value,)).unwrap();
    drop(value);
    println!("{text}");
}

fn from_payloads(device: DeviceRef, values: Vec<AsyncValueRef<String>>) {
    let text = device.wait(&values).unwrap().into_iter().next();
    drop(values);
    println!("{text:?}");
}

fn from_await(available: Available<String>) {
    let text: &String = &available;
    drop(available);
    println!("{text}");
}

fn from_waiter(value: AsyncValueRef<String>, out: Sender<&'static String>) {
    value.and_then_sync(move |text| out.send(text.unwrap()).unwrap());
}

fn from_map(value: AsyncValueRef<String>) {
    let _ = value.map(|text| text.as_str());
}

fn from_join(device: DeviceRef, value: AsyncValueRef<String>) {
    let _ = device.spawn_after(value, |text| text.as_str());
}

fn main() {}
