use asyncrt::{AnyAsyncValueRef, match_type};

fn misuse(value: AnyAsyncValueRef) {
    match_type!(value, { _: u8 => 1 });
    match_type!(value, { _ => 0, _: u8 => 1 });
    match_type!(value, { _: u8 => 1, _: u8 => 2, _ => 0 });
    match_type!(value, { n => 1, _ => 0 });
    match_type!(value { _ => 0 });
    match_type!(7u8, { _ => 0 });
}

fn main() {}
