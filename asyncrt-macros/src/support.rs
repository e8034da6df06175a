//! What the macros have in common.

use proc_macro2::{Span, TokenStream};
use quote::ToTokens;
use syn::{Error, Ident, Item, ItemFn, PatType, Result, Safety, Signature};

/// Fails with `message`, pointing at `tokens`.
pub(crate) fn reject<T>(tokens: impl ToTokens, message: impl std::fmt::Display) -> Result<T> {
    Err(Error::new_spanned(tokens, message))
}

/// A local variable that the user's code can neither see nor shadow. Hygiene does not hide
/// constants and unit structs, which would turn the binding into a pattern; the prefix does.
pub(crate) fn local(name: &str) -> Ident {
    Ident::new(&format!("__asyncrt_{name}"), Span::mixed_site())
}

/// Reads the function that the attribute `name` is on.
pub(crate) fn parse_function(name: &str, item: TokenStream) -> Result<ItemFn> {
    match syn::parse2(item)? {
        Item::Fn(function) => Ok(function),
        other => reject(other, format!("`{name}` goes on a function with a body")),
    }
}

/// Rejects the qualifiers that no function wrapped by the attribute `name` can keep.
pub(crate) fn reject_qualifiers(name: &str, signature: &Signature) -> Result<()> {
    let message = |word| format!("a `{name}` function cannot be `{word}`: remove it");
    if let Some(token) = &signature.constness {
        return reject(token, message("const"));
    }
    if let Safety::Unsafe(token) = &signature.safety {
        return reject(token, message("unsafe"));
    }
    if let Some(token) = &signature.abi {
        return reject(token, message("extern"));
    }
    Ok(())
}

/// Rejects a parameter that may not be there.
pub(crate) fn reject_cfg(name: &str, parameter: &PatType) -> Result<()> {
    let mut attributes = parameter.attrs.iter();
    match attributes.find(|attribute| attribute.path().is_ident("cfg")) {
        Some(cfg) => reject(
            cfg,
            format!("a `{name}` parameter cannot be conditional: put `cfg` on the function"),
        ),
        None => Ok(()),
    }
}

/// As [`reject_qualifiers`], and `async` too, with advice on what to do `instead`.
pub(crate) fn require_plain(name: &str, signature: &Signature, instead: &str) -> Result<()> {
    reject_qualifiers(name, signature)?;
    match &signature.asyncness {
        Some(token) => reject(
            token,
            format!("a `{name}` function cannot be `async`: remove it, {instead}"),
        ),
        None => Ok(()),
    }
}
