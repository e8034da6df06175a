//! The macros of `asyncrt`. Use them through that crate, which documents them.
//!
//! Each macro has three steps, a file each: `parse` reads the tokens, `validate` rejects misuse
//! at the user's own token, and `emit` writes code that calls ordinary functions in `asyncrt`.

mod dataflow;
mod entry;
mod match_type;
mod query;
mod support;
mod types;

use proc_macro::TokenStream;

/// Defined in `asyncrt-macros`; the expansion needs the library to be named `asyncrt`.
#[proc_macro_attribute]
pub fn dataflow(options: TokenStream, item: TokenStream) -> TokenStream {
    dataflow::expand(options.into(), item.into()).into()
}

/// Defined in `asyncrt-macros`; the expansion needs the library to be named `asyncrt`.
#[proc_macro_attribute]
pub fn main(options: TokenStream, item: TokenStream) -> TokenStream {
    entry::expand(entry::Kind::Main, options.into(), item.into()).into()
}

/// Defined in `asyncrt-macros`; the expansion needs the library to be named `asyncrt`.
#[proc_macro_attribute]
pub fn query(options: TokenStream, item: TokenStream) -> TokenStream {
    query::expand(options.into(), item.into()).into()
}

/// Defined in `asyncrt-macros`; the expansion needs the library to be named `asyncrt`.
#[proc_macro_attribute]
pub fn test(options: TokenStream, item: TokenStream) -> TokenStream {
    entry::expand(entry::Kind::Test, options.into(), item.into()).into()
}

/// Defined in `asyncrt-macros`; the expansion needs the library to be named `asyncrt`.
#[proc_macro]
pub fn match_type(input: TokenStream) -> TokenStream {
    match_type::expand(input.into()).into()
}
