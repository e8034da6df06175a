//! One `try_get` for each arm, in order.

use proc_macro2::TokenStream;
use quote::quote;
use syn::spanned::Spanned;

use super::parse::TypedArm;
use super::validate::Dispatch;
use crate::support::local;

pub(super) fn emit(dispatch: Dispatch) -> TokenStream {
    let Dispatch {
        value,
        arms,
        otherwise,
    } = dispatch;
    let erased = local("value");
    let chain = arms.iter().rev().fold(quote!(#otherwise), |rest, arm| {
        let TypedArm {
            pattern,
            ty,
            guard,
            body,
        } = arm;
        let guard = guard.iter();
        quote! {
            match ::asyncrt::AnyAsyncValueRef::try_get::<#ty>(#erased) {
                ::core::option::Option::Some(#pattern) #(if #guard)* => #body,
                _ => #rest,
            }
        }
    });
    // A value of the wrong type is blamed on the user's expression.
    let mut borrowed = local("borrowed");
    borrowed.set_span(borrowed.span().located_at(value.span()));
    // A `match`, unlike a `let`, keeps the expression's temporaries alive through the arms.
    quote! {
        match &(#value) {
            #borrowed => {
                let #erased: &::asyncrt::AnyAsyncValueRef = #borrowed;
                #chain
            }
        }
    }
}
