//! The grammar: `name = expression, ...` on a function.

use proc_macro2::TokenStream;
use syn::parse::{Parse, ParseStream, Parser};
use syn::punctuated::Punctuated;
use syn::{Error, Expr, Ident, ItemFn, Result, Token};

use super::Kind;
use crate::support::{parse_function, reject};

pub(super) struct Entry {
    pub(super) kind: Kind,
    pub(super) settings: Vec<Setting>,
    pub(super) function: ItemFn,
}

pub(super) struct Setting {
    pub(super) name: Ident,
    pub(super) value: Expr,
}

impl Parse for Setting {
    fn parse(input: ParseStream<'_>) -> Result<Self> {
        let usage =
            |error: Error| Error::new(error.span(), "expected an option, such as `threads = 4`");
        let name: Ident = input.parse().map_err(usage)?;
        if input.parse::<Option<Token![=]>>()?.is_none() {
            return reject(
                &name,
                format!("an option needs a value: write `{name} = N`"),
            );
        }
        Ok(Self {
            name,
            value: input.parse()?,
        })
    }
}

pub(super) fn parse(kind: Kind, options: TokenStream, item: TokenStream) -> Result<Entry> {
    let settings = Punctuated::<Setting, Token![,]>::parse_terminated.parse2(options)?;
    Ok(Entry {
        kind,
        settings: settings.into_iter().collect(),
        function: parse_function(kind.name(), item)?,
    })
}
