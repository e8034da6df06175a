//! Writes the static, with the user's function inside it, and the function that callers see.

use proc_macro2::{Span, TokenStream};
use quote::{format_ident, quote, quote_spanned};
use syn::ext::IdentExt;
use syn::spanned::Spanned;
use syn::{Attribute, FnArg, Ident, Index, Lifetime, Pat, PatType, Type};

use super::parse::{KeyPart, Query};
use crate::support::local;

pub(super) fn emit(query: Query) -> TokenStream {
    let name = &query.function.sig.ident;
    let upper = || Ident::new(&name.unraw().to_string().to_uppercase(), name.span());
    let static_name = query.options.static_name.clone().unwrap_or_else(upper);
    let (definition, getter) = (
        definition(&query, &static_name),
        getter(&query, &static_name),
    );
    quote!(#definition #getter)
}

fn is_one_of(attribute: &Attribute, names: &[&str]) -> bool {
    names.iter().any(|name| attribute.path().is_ident(name))
}

/// The attributes that are about calls, and so move to the function that callers see.
const FOR_CALLERS: &[&str] = &["doc", "deprecated", "must_use"];

/// The type in which the database keeps a part of the key.
fn owned_type(part: &KeyPart) -> TokenStream {
    let ty = part.referent();
    let is_borrowed_form = match ty {
        Type::Slice(_) => true,
        // A program may have a sized `Path` of its own, which `ToOwned` leaves as it is.
        Type::Path(path) => (path.path.segments.last()).is_some_and(|name| {
            ["str", "Path", "OsStr", "CStr"]
                .iter()
                .any(|known| name.ident == known)
        }),
        _ => false,
    };
    match is_borrowed_form {
        true => quote_spanned!(ty.span()=> <#ty as ::std::borrow::ToOwned>::Owned),
        false => quote!(#ty),
    }
}

/// One part stands for itself, and any other number for a tuple.
fn tuple(parts: impl Iterator<Item = TokenStream>) -> TokenStream {
    let parts: Vec<_> = parts.collect();
    match &parts[..] {
        [only] => only.clone(),
        _ => quote!((#(#parts),*)),
    }
}

/// A reference to each part of the stored `key`, in its borrowed form.
fn stored_parts<'a>(query: &'a Query, key: &'a Ident) -> impl Iterator<Item = TokenStream> + 'a {
    query.key.iter().enumerate().map(move |(index, part)| {
        let (index, ty) = (Index::from(index), part.referent());
        let stored = if query.key.len() == 1 {
            quote!(#key)
        } else {
            quote!(&#key.#index)
        };
        quote!(::core::borrow::Borrow::<#ty>::borrow(#stored))
    })
}

fn definition(query: &Query, static_name: &Ident) -> TokenStream {
    let Query {
        options,
        function,
        value,
        ..
    } = query;
    let (db, key) = (local("db"), local("key"));
    let mut body = function.clone();
    body.sig.ident = format_ident!("__asyncrt_{}", function.sig.ident);
    body.vis = syn::Visibility::Inherited;
    body.attrs
        .retain(|attribute| !is_one_of(attribute, FOR_CALLERS));

    let arguments = query.key.iter().zip(stored_parts(query, &key));
    let arguments = arguments.map(|(part, stored)| match part.reference {
        Some(_) => stored,
        None => quote_spanned!(part.referent().span()=> ::core::clone::Clone::clone(#stored)),
    });
    let callee = &body.sig.ident;
    let call = quote!(#callee(#db, #(#arguments),*));
    let result = match query.fallible {
        true => {
            quote_spanned!(function.sig.output.span()=> ::core::result::Result::map_err(#call, ::core::convert::Into::into))
        }
        false => quote!(::core::result::Result::Ok(#call)),
    };

    let key_type = tuple(query.key.iter().map(owned_type));
    let (visibility, name) = (&function.vis, function.sig.ident.unraw().to_string());
    let constructor = Ident::new(
        if options.uncompared {
            "uncompared"
        } else {
            "new"
        },
        value.span(),
    );
    let made = quote_spanned! {value.span()=>
        ::asyncrt::query::Query::<#key_type, #value>::#constructor(#name, |#db, #key| #result)
    };
    let (on_cycle, keep_at_most) = (options.on_cycle.iter(), options.keep_at_most.iter());
    let doc = format!("The query that `{name}` gets.");
    quote! {
        #[doc = #doc]
        #[allow(clippy::type_complexity)]
        #visibility static #static_name: ::asyncrt::query::Query<#key_type, #value> = {
            #[allow(clippy::ptr_arg, clippy::unnecessary_wraps)]
            #body
            #made #(.on_cycle(#on_cycle))* #(.keep_at_most(#keep_at_most))*
        };
    }
}

/// The user's name for a parameter, where it has a plain one, since documentation shows it.
fn parameter_name(written: &PatType, index: usize) -> Ident {
    match &*written.pat {
        Pat::Ident(pattern) if !pattern.ident.to_string().starts_with('_') => pattern.ident.clone(),
        _ => local(&format!("parameter_{index}")),
    }
}

fn getter(query: &Query, static_name: &Ident) -> TokenStream {
    let Query {
        function, value, ..
    } = query;
    let (visibility, name) = (&function.vis, &function.sig.ident);
    let is_kept = |attribute: &&Attribute| {
        is_one_of(attribute, FOR_CALLERS) || is_one_of(attribute, &["allow"])
    };
    let attributes = function.attrs.iter().filter(is_kept);
    let db = match function.sig.inputs.first() {
        Some(FnArg::Typed(first)) => parameter_name(first, 0),
        _ => local("db"),
    };
    let lifetime = Lifetime::new("'db", Span::call_site());

    let names: Vec<_> = (query.key.iter().zip(1..))
        .map(|(part, index)| parameter_name(&part.written, index))
        .collect();
    let types = query.key.iter().map(|part| {
        let (ty, reference) = (
            part.referent(),
            part.reference.as_ref().map(|it| it.and_token),
        );
        quote!(#reference #ty)
    });
    let given: Vec<_> = (query.key.iter().zip(&names))
        .map(|(part, name)| {
            if part.reference.is_some() {
                quote!(#name)
            } else {
                quote!(&#name)
            }
        })
        .collect();
    let key = local("key");
    let stored = stored_parts(query, &key);
    let borrowed = tuple(given.iter().cloned());
    let owned = tuple(query.key.iter().zip(&given).map(|(part, given)| {
        let ty = part.referent();
        quote_spanned!(ty.span()=> <#ty as ::std::borrow::ToOwned>::to_owned(#given))
    }));
    quote! {
        #(#attributes)*
        #[inline]
        #[allow(clippy::ptr_arg, clippy::needless_lifetimes, clippy::needless_pass_by_value)]
        #visibility fn #name<#lifetime>(
            #db: &::asyncrt::query::Db<#lifetime>,
            #(#names: #types),*
        ) -> ::asyncrt::Result<&#lifetime #value> {
            #db.get_by(&#static_name, &#borrowed, |#key| true #(&& ::core::cmp::PartialEq::eq(#stored, #given))*, || #owned)
        }
    }
}
