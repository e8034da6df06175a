//! `#[dataflow]`: a function of payloads becomes a function of async values.

mod emit;
mod parse;
mod validate;

use proc_macro2::TokenStream;

const NAME: &str = "#[dataflow]";

pub(crate) fn expand(options: TokenStream, item: TokenStream) -> TokenStream {
    let node = parse::parse(options, item.clone());
    match node.and_then(|node| validate::validate(&node).map(|()| node)) {
        Ok(node) => emit::emit(node),
        // Keeping the item spares its users a second error, that it does not exist.
        Err(error) => TokenStream::from_iter([error.into_compile_error(), item]),
    }
}
