//! What cannot become a query.

use syn::{Error, FnArg, GenericParam, Result, Signature, Type};

use super::NAME;
use super::parse::{KeyPart, Query};
use crate::support::{reject, reject_cfg, require_plain};
use crate::types::{bare, first_borrow, first_impl_trait};

pub(super) fn validate(query: &Query) -> Result<()> {
    check_signature(&query.function.sig)?;
    check_db(&query.function.sig)?;
    query.key.iter().try_for_each(check_key_part)?;
    if let Some(borrow) = first_borrow(&query.value) {
        return reject(
            borrow,
            "the database keeps the result, so it cannot borrow: return an owned value, and callers get a reference to it",
        );
    }
    match first_impl_trait(&query.value) {
        Some(opaque) => reject(
            opaque,
            format!(
                "a `{NAME}` function must name its result's type: use a concrete type or a `Box`"
            ),
        ),
        None => Ok(()),
    }
}

fn check_signature(signature: &Signature) -> Result<()> {
    require_plain(NAME, signature, "since other queries are plain calls")?;
    let mut parameters = signature.generics.params.iter();
    match parameters.find(|parameter| !matches!(parameter, GenericParam::Lifetime(_))) {
        Some(generic) => reject(
            generic,
            format!(
                "a `{NAME}` function is one static, so it cannot be generic: write one for each type"
            ),
        ),
        None => Ok(()),
    }
}

fn check_db(signature: &Signature) -> Result<()> {
    let message = format!("the first parameter of a `{NAME}` function must be `db: &Db`");
    let is_db = |ty: &Type| match bare(ty) {
        Type::Reference(reference) if reference.mutability.is_none() => match bare(&reference.elem)
        {
            Type::Path(path) => path
                .path
                .segments
                .last()
                .is_some_and(|name| name.ident == "Db"),
            _ => false,
        },
        _ => false,
    };
    match signature.inputs.first() {
        Some(FnArg::Typed(first)) if is_db(&first.ty) => Ok(()),
        Some(other) => reject(other, message),
        None => Err(Error::new(signature.paren_token.span.join(), message)),
    }
}

fn check_key_part(part: &KeyPart) -> Result<()> {
    reject_cfg(NAME, &part.written)?;
    if let Some(reference) = part.reference.as_ref().filter(|it| it.mutability.is_some()) {
        return reject(
            reference,
            "the database keeps the key, so it cannot be `&mut`: take `&T` or `T`",
        );
    }
    if let Some(opaque) = first_impl_trait(part.referent()) {
        return reject(
            opaque,
            "a key has one type, so it cannot be `impl Trait`: name the type",
        );
    }
    match first_borrow(part.referent()) {
        Some(borrow) => reject(
            borrow,
            "the database keeps the key, so it cannot hold a borrow: use an owned type",
        ),
        None => Ok(()),
    }
}
