//! Reads the options, the parts of the key, and the type of the value.

use proc_macro2::TokenStream;
use syn::ext::IdentExt;
use syn::parse::{ParseStream, Parser};
use syn::{Error, Expr, FnArg, Ident, ItemFn, PatType, Result, ReturnType, Token, Type};
use syn::{TypeReference, parse_quote};

use super::NAME;
use crate::support::{parse_function, reject};
use crate::types::{bare, is_static, success_type};

pub(super) struct Query {
    pub(super) options: Options,
    pub(super) function: ItemFn,
    /// Every parameter after the first.
    pub(super) key: Vec<KeyPart>,
    pub(super) value: Type,
    /// Whether the body returns `value` inside a `Result`.
    pub(super) fallible: bool,
}

#[derive(Default)]
pub(super) struct Options {
    pub(super) uncompared: bool,
    pub(super) on_cycle: Option<Expr>,
    pub(super) keep_at_most: Option<Expr>,
    pub(super) static_name: Option<Ident>,
}

pub(super) struct KeyPart {
    pub(super) written: PatType,
    /// Its type, if it is taken by reference. A `&'static T` is a key like any other value.
    pub(super) reference: Option<TypeReference>,
}

impl KeyPart {
    /// The type as written, less the reference.
    pub(super) fn referent(&self) -> &Type {
        bare(
            self.reference
                .as_ref()
                .map_or(&self.written.ty, |reference| &reference.elem),
        )
    }
}

pub(super) fn parse(options: TokenStream, item: TokenStream) -> Result<Query> {
    let options = parse_options.parse2(options)?;
    let function = parse_function(NAME, item)?;
    let key = function
        .sig
        .inputs
        .iter()
        .skip(1)
        .filter_map(key_part)
        .collect();
    let returned = match &function.sig.output {
        ReturnType::Default => parse_quote!(()),
        ReturnType::Type(_, ty) => bare(ty).clone(),
    };
    let success = success_type(&returned);
    Ok(Query {
        options,
        function,
        key,
        fallible: success.is_some(),
        value: success.unwrap_or(returned),
    })
}

fn key_part(argument: &FnArg) -> Option<KeyPart> {
    let FnArg::Typed(written) = argument else {
        return None;
    };
    let reference = match bare(&written.ty) {
        Type::Reference(reference) if !reference.lifetime.as_ref().is_some_and(is_static) => {
            Some(reference.clone())
        }
        _ => None,
    };
    let written = written.clone();
    Some(KeyPart { written, reference })
}

fn parse_options(input: ParseStream<'_>) -> Result<Options> {
    const USAGE: &str =
        "expected `uncompared`, `on_cycle = function`, `keep_at_most = N` or `static = NAME`";
    let (mut options, mut seen) = (Options::default(), Vec::new());
    while !input.is_empty() {
        let name = Ident::parse_any(input).map_err(|error| Error::new(error.span(), USAGE))?;
        if seen.contains(&name) {
            return reject(&name, format!("`{name}` is given twice: remove one"));
        }
        let value_follows = |example: &str| match input.parse::<Option<Token![=]>>()? {
            Some(_) => Ok(input),
            None => reject(
                &name,
                format!("this option needs a value: write `{name} = {example}`"),
            ),
        };
        match name.to_string().as_str() {
            "uncompared" => options.uncompared = true,
            "on_cycle" => options.on_cycle = Some(value_follows("function")?.parse()?),
            "keep_at_most" => options.keep_at_most = Some(value_follows("N")?.parse()?),
            "static" => options.static_name = Some(value_follows("NAME")?.parse()?),
            _ => return reject(&name, USAGE),
        }
        seen.push(name);
        if !input.is_empty() {
            input.parse::<Token![,]>()?;
        }
    }
    Ok(options)
}
