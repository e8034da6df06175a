//! Nests the user's function in one of the same name that takes nothing, and that hands it to the
//! library.

use proc_macro2::{Span, TokenStream};
use quote::{ToTokens, quote, quote_spanned};
use syn::spanned::Spanned;
use syn::{FnArg, GenericParam, ItemFn, ReturnType, Signature, parse_quote};

use super::Kind;
use super::parse::Entry;
use crate::support::local;

pub(super) fn emit(entry: Entry) -> TokenStream {
    let Entry {
        kind,
        settings,
        mut function,
    } = entry;
    let options = kind.options().iter().map(|option| {
        match settings.iter().find(|setting| setting.name == option) {
            Some(setting) => {
                let value = &setting.value;
                quote!(::core::option::Option::Some(#value))
            }
            None => quote!(::core::option::Option::None),
        }
    });
    let (signature, block) = (&function.sig, &function.block);
    let closure = closure(signature);
    let run = match kind {
        Kind::Main => quote!(::asyncrt::__private::run_main),
        Kind::Test => quote!(::asyncrt::__private::run_test),
    };
    *function.block = parse_quote!({
        #signature #block
        #run(#(#options,)* #closure)
    });

    function.sig.asyncness = None;
    function.sig.inputs.clear();
    if kind == Kind::Test {
        function.sig.output = ReturnType::Default;
        function
            .attrs
            .insert(0, parse_quote!(#[::core::prelude::v1::test]));
    }
    function.into_token_stream()
}

/// A closure from a device to the function's result.
fn closure(signature: &Signature) -> TokenStream {
    let name = &signature.ident;
    let device = local("device");
    // A parameter of the wrong type is blamed on that type.
    let argument = signature.inputs.first().map(|parameter| {
        let mut argument = device.clone();
        if let FnArg::Typed(typed) = parameter {
            argument.set_span(device.span().located_at(typed.ty.span()));
        }
        argument
    });
    let generics = signature
        .generics
        .params
        .iter()
        .filter_map(|parameter| match parameter {
            GenericParam::Type(parameter) => Some(&parameter.ident),
            GenericParam::Const(parameter) => Some(&parameter.ident),
            GenericParam::Lifetime(_) => None,
        });
    let mut call = quote!(#name::<#(#generics),*>(#argument));
    if signature.asyncness.is_some() {
        call = quote!(::asyncrt::DeviceRef::block_on(#device, #call));
    }
    // And a result that a test cannot have, on the return type.
    let span = match &signature.output {
        ReturnType::Type(_, ty) => Span::call_site().located_at(ty.span()),
        ReturnType::Default => Span::call_site(),
    };
    quote_spanned!(span=> |#device| #call)
}

/// What to leave beside an error, so that the compiler does not also report a missing `main`.
pub(super) fn stand_in(item: TokenStream) -> TokenStream {
    match syn::parse2::<ItemFn>(item.clone()) {
        Ok(function) if function.sig.ident == "main" => quote!(
            fn main() {}
        ),
        Ok(_) => TokenStream::new(),
        Err(_) => item,
    }
}
