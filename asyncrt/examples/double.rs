//! An operation whose result type depends on its input's, as in an interpreter or a graph executor.
//! It returns an indirect value at once, and decides what that stands for when the input arrives.

use asyncrt::{AnyAsyncValueRef, CpuDevice, Result, match_type};

/// Doubles an integer or repeats a string.
fn double(input: &AnyAsyncValueRef) -> AnyAsyncValueRef {
    let device = input.device();
    let output = AnyAsyncValueRef::create_indirect(device);
    let result = output.clone();
    input.and_then_sync(move |input| {
        if let Some(error) = input.diagnostic() {
            return result.set_to_error(error.clone());
        }
        match_type!(input, {
            number: i64 => result.emplace(number * 2),
            text: String => {
                // The result can also be another value, which need not be ready yet.
                let text = text.clone();
                result.resolve_indirect(device.spawn(move || text.repeat(2)));
            },
            _ => result.set_to_error("only an integer or a string can be doubled"),
        })
    });
    output
}

fn main() -> Result<()> {
    let device = CpuDevice::new()?;

    // Neither of these has a type yet.
    let input = AnyAsyncValueRef::create_indirect(&device);
    let number = double(&double(&input));
    assert!(number.payload_type().is_none());
    input.emplace(10_i64);
    let number = device.wait(&number)?.get::<i64>();
    println!("10 doubled twice: {number}");
    assert_eq!(*number, 40);

    let text = double(&AnyAsyncValueRef::create_ready(&device, "ab".to_owned()));
    let text = device.wait(&text)?.get::<String>();
    println!("\"ab\" doubled: {text:?}");
    assert_eq!(text, "abab");

    let flag = double(&double(&AnyAsyncValueRef::create_ready(&device, true)));
    println!("true doubled twice: {}", device.wait(&flag).unwrap_err());
    Ok(())
}
