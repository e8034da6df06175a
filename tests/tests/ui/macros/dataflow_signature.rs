use asyncrt::dataflow;

#[dataflow(threads = 2)]
fn with_options(_: &u8) {}

#[dataflow]
struct NotAFunction;

#[dataflow]
fn no_input(_: u8) {}

#[dataflow]
async fn is_async(_: &u8) {}

#[dataflow]
const fn is_const(_: &u8) {}

#[dataflow]
unsafe fn is_unsafe(_: &u8) {}

#[dataflow]
extern "C" fn is_extern(_: &u8) {}

impl NotAFunction {
    #[dataflow]
    fn method(&self, _: &u8) {}
}

#[dataflow]
fn borrowed_result(text: &String) -> &str {
    text
}

#[dataflow]
fn opaque_result(n: &u8) -> impl Copy {
    *n
}

fn main() {}
