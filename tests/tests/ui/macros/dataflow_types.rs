use asyncrt::dataflow;

#[dataflow]
fn unshareable(_: &std::cell::Cell<u8>) {}

#[dataflow]
fn unsendable(_: &u8, _: *const u8) {}

fn main() {}
