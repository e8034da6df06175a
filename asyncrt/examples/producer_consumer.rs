//! A consumer says what to do with a value before the producer has made it. No thread waits in
//! between, and the consumer hears of it if the producer fails or disappears.

use asyncrt::{AsyncValueRef, CpuDevice, ErrorKind, Result};

fn main() -> Result<()> {
    let device = CpuDevice::new()?;

    let (producer, text) = AsyncValueRef::<String>::promise(&device);
    let words = text.map(|text| text.split_whitespace().count());
    assert!(!words.is_ready());
    device.add_task(move || producer.emplace("written once and read by many".to_owned()));

    let (text, words) = device.wait(&(&text, &words))?;
    println!("{text:?} has {words} words");
    assert_eq!(*words, 6);

    // An error skips each step that depends on it, and comes out at the end.
    let (producer, text) = AsyncValueRef::<String>::promise(&device);
    let length = text.map(String::len);
    device.add_task(move || producer.set_to_error("the disk is full"));
    let error = device.wait(&length).unwrap_err();
    println!("a producer that fails: {error}");
    assert_eq!(error.message(), "the disk is full");

    // So does a broken promise, where a channel or a condition variable might leave a hang.
    let (producer, text) = AsyncValueRef::<String>::promise(&device);
    device.add_task(move || drop(producer));
    let error = device.wait(&text).unwrap_err();
    println!("a producer that gives up: {error}");
    assert_eq!(error.kind(), ErrorKind::Abandoned);
    Ok(())
}
