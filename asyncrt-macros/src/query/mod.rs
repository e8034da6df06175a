//! `#[query]`: a function becomes a static `Query`, and a function that gets its results.

mod emit;
mod parse;
mod validate;

use proc_macro2::TokenStream;

const NAME: &str = "#[query]";

pub(crate) fn expand(options: TokenStream, item: TokenStream) -> TokenStream {
    let query = parse::parse(options, item.clone());
    match query.and_then(|query| validate::validate(&query).map(|()| query)) {
        Ok(query) => emit::emit(query),
        // Keeping the item spares its users a second error, that it does not exist.
        Err(error) => TokenStream::from_iter([error.into_compile_error(), item]),
    }
}
