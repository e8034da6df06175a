use asyncrt::dataflow;

#[dataflow]
fn mutable(_: &mut u8) {}

#[dataflow]
fn text(_: &str) {}

#[dataflow]
fn slice(_: &[u8]) {}

#[dataflow]
fn object(_: &dyn Send) {}

#[dataflow]
fn borrowing_payload(_: &Vec<&u8>) {}

#[dataflow]
fn borrowing_capture(_: &u8, _: std::borrow::Cow<'_, str>) {}

#[dataflow]
fn conditional(_: &u8, #[cfg(unix)] _: u8) {}

fn main() {}
