//! Questions about types that their syntax can answer.

use proc_macro2::TokenStream;
use quote::ToTokens;
use syn::visit::{self, Visit};
use syn::{GenericArgument, PathArguments, parse_quote};
use syn::{Lifetime, ParenthesizedGenericArguments, TraitBound, Type};
use syn::{TypeFnPtr, TypeImplTrait, TypeReference};

/// `ty` without parentheses, or the invisible ones that `macro_rules!` puts around a `$ty`.
pub(crate) fn bare(ty: &Type) -> &Type {
    match ty {
        Type::Paren(inner) => bare(&inner.elem),
        Type::Group(inner) => bare(&inner.elem),
        _ => ty,
    }
}

pub(crate) fn is_static(lifetime: &Lifetime) -> bool {
    lifetime.ident == "static"
}

/// The owned type to suggest in place of `ty`, if `ty` is plainly unsized.
pub(crate) fn sized_alternative(ty: &Type) -> Option<&'static str> {
    match bare(ty) {
        Type::Slice(_) => Some("Vec<T>"),
        Type::TraitObject(_) => Some("Box<dyn Trait + Send + Sync>"),
        Type::Path(path) if path.path.is_ident("str") => Some("String"),
        _ => None,
    }
}

/// The first reference or lifetime in `ty` that keeps it from being `'static`.
pub(crate) fn first_borrow(ty: &Type) -> Option<TokenStream> {
    struct Search(Option<TokenStream>);
    impl Visit<'_> for Search {
        fn visit_lifetime(&mut self, lifetime: &Lifetime) {
            if !is_static(lifetime) {
                self.0.get_or_insert_with(|| lifetime.to_token_stream());
            }
        }
        fn visit_type_reference(&mut self, reference: &TypeReference) {
            if reference.lifetime.is_none() {
                self.0.get_or_insert_with(|| reference.to_token_stream());
            }
            visit::visit_type_reference(self, reference);
        }
        // `fn(&T)`, `Fn(&T)` and `for<'a> Trait<'a>` bind lifetimes of their own.
        fn visit_type_fn_ptr(&mut self, _: &TypeFnPtr) {}
        fn visit_parenthesized_generic_arguments(&mut self, _: &ParenthesizedGenericArguments) {}
        fn visit_trait_bound(&mut self, bound: &TraitBound) {
            if bound.lifetimes.is_none() {
                visit::visit_trait_bound(self, bound);
            }
        }
    }
    let mut search = Search(None);
    search.visit_type(ty);
    search.0
}

/// The first `impl Trait` in `ty`.
pub(crate) fn first_impl_trait(ty: &Type) -> Option<&TypeImplTrait> {
    struct Search<'a>(Option<&'a TypeImplTrait>);
    impl<'a> Visit<'a> for Search<'a> {
        fn visit_type_impl_trait(&mut self, found: &'a TypeImplTrait) {
            self.0.get_or_insert(found);
        }
    }
    let mut search = Search(None);
    search.visit_type(ty);
    search.0
}

/// The `T` of a type named `Result`. An alias without arguments is taken to hold `()`.
pub(crate) fn success_type(returned: &Type) -> Option<Type> {
    let Type::Path(path) = returned else {
        return None;
    };
    let name = path
        .path
        .segments
        .last()
        .filter(|name| name.ident == "Result")?;
    let PathArguments::AngleBracketed(arguments) = &name.arguments else {
        return Some(parse_quote!(()));
    };
    arguments.args.iter().find_map(|argument| match argument {
        GenericArgument::Type(ty) => Some(ty.clone()),
        _ => None,
    })
}
