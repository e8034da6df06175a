#[asyncrt::main]
fn main(_: asyncrt::DeviceRef, _: Vec<String>) {}

#[asyncrt::main]
struct NotAFunction;

impl NotAFunction {
    #[asyncrt::main]
    fn method(self) {}
}

#[asyncrt::main]
fn wrong_parameter(_: u32) {}

#[asyncrt::test]
unsafe fn is_unsafe() {}

#[asyncrt::test]
fn generic<T>() {}

#[asyncrt::test]
#[test]
fn marked_twice() {}
