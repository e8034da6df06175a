//! `match_type!`: a `match` on the type of an erased value's payload.

mod emit;
mod parse;
mod validate;

use proc_macro2::TokenStream;

pub(crate) fn expand(input: TokenStream) -> TokenStream {
    syn::parse2(input)
        .and_then(validate::validate)
        .map_or_else(syn::Error::into_compile_error, emit::emit)
}
