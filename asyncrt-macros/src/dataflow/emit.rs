//! Rewrites the signature, and wraps the body in a `spawn_after`.
//!
//! The body becomes a closure rather than an inner function, so it still sees `Self` and the
//! generic parameters of an enclosing `impl`.

use proc_macro2::{Span, TokenStream};
use quote::{ToTokens, quote, quote_spanned};
use syn::spanned::Spanned;
use syn::{Block, FnArg, Generics, Ident, Pat, PatType, Type, parse_quote};

use super::parse::{Node, Parameter};
use crate::support::local;
use crate::types::first_impl_trait;

/// The longest tuple that is `Inputs`.
const MAX_TUPLE: usize = 8;

pub(super) fn emit(node: Node) -> TokenStream {
    let names: Vec<Ident> = node.parameters.iter().enumerate().map(outer_name).collect();
    let body = body(&node, &names);

    let mut function = node.function;
    let signature = &mut function.sig;
    let generics = &mut signature.generics;
    let parameters = node.parameters.iter().zip(&names);
    signature.inputs = parameters
        .map(|(parameter, name)| outer_parameter(parameter, name, generics))
        .collect();
    let output = bounded(&node.output, true, generics);
    signature.output = parse_quote!(-> ::asyncrt::AsyncValueRef<#output>);
    *function.block = body;
    function.into_token_stream()
}

/// What the new signature calls a parameter: the user's own name where there is one, for rustdoc
/// and editors, but out of the body's sight.
fn outer_name((position, parameter): (usize, &Parameter)) -> Ident {
    match &*parameter.written.pat {
        Pat::Ident(pattern) => {
            let mut name = pattern.ident.clone();
            name.set_span(name.span().resolved_at(Span::mixed_site()));
            name
        }
        _ => local(&format!("argument{position}")),
    }
}

fn outer_parameter(parameter: &Parameter, name: &Ident, generics: &mut Generics) -> FnArg {
    let ty = bounded(parameter.sent_type(), parameter.input.is_some(), generics);
    match &parameter.input {
        Some(input) => {
            let lifetime = &input.lifetime;
            parse_quote!(#name: &#lifetime ::asyncrt::AsyncValueRef<#ty>)
        }
        None => parse_quote!(#name: #ty),
    }
}

/// Requires that `ty` can go to another thread, and if `shared` be read from several. Generic
/// functions then need not spell this out, and a type that fails it is blamed where it is written.
fn bounded(ty: &Type, shared: bool, generics: &mut Generics) -> TokenStream {
    let sync = shared.then(|| quote!(+ ::core::marker::Sync));
    let bounds = respan(quote!(::core::marker::Send #sync + 'static), ty);
    if let Type::ImplTrait(_) = ty {
        return quote!(#ty + #bounds);
    }
    // A `where` clause cannot name an `impl Trait`, so one inside another type is left as it is.
    if first_impl_trait(ty).is_none() {
        generics
            .make_where_clause()
            .predicates
            .push(parse_quote!(#ty: #bounds));
    }
    ty.to_token_stream()
}

/// Makes errors about `tokens` point at `ty`, while lints still see them as generated code.
fn respan(tokens: TokenStream, ty: &Type) -> TokenStream {
    let span = Span::call_site().located_at(ty.span());
    let moved = tokens.into_iter().map(|mut token| {
        token.set_span(span);
        token
    });
    moved.collect()
}

fn body(node: &Node, names: &[Ident]) -> Block {
    let parameters = || node.parameters.iter().zip(names);
    let inputs: Vec<&Ident> = parameters()
        .filter(|(parameter, _)| parameter.input.is_some())
        .map(|(_, name)| name)
        .collect();
    let first = inputs[0];
    let clone = |name| quote!(::core::clone::Clone::clone(#name));
    let handles = nest(inputs.iter().map(clone).collect());
    let payloads = nest(inputs.iter().map(ToTokens::to_token_stream).collect());
    let bindings = parameters().map(|(parameter, name)| {
        let PatType { attrs, pat, .. } = &parameter.written;
        // A closure captures only what a pattern binds. Moving the whole argument first keeps a
        // guard passed as `_` alive until the body has run, as in a plain function.
        quote!(let #name = #name; #(#attrs)* let #pat = #name;)
    });

    let returns = match &node.function.sig.output {
        syn::ReturnType::Default => quote!(-> ()),
        written => written.to_token_stream(),
    };
    let spawn = if node.fallible {
        quote_spanned!(returns.span()=> ::asyncrt::__private::try_spawn_after)
    } else {
        quote!(::asyncrt::DeviceRef::spawn_after)
    };
    let statements = &node.function.block.stmts;
    parse_quote!({
        #spawn(::asyncrt::AsyncValueRef::device(#first), #handles, move |#payloads| #returns {
            #(#bindings)*
            #(#statements)*
        })
    })
}

/// One item as itself, and several as a tuple, nested where a flat one would be too long.
fn nest(mut items: Vec<TokenStream>) -> TokenStream {
    while items.len() > 1 {
        let tuple = |group: &[TokenStream]| match group {
            [only] => only.clone(),
            _ => quote!((#(#group),*)),
        };
        items = items.chunks(MAX_TUPLE).map(tuple).collect();
    }
    items.into_iter().collect()
}
