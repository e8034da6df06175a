//! Which options and signatures an entry point may have.

use syn::{Expr, ExprLit, ItemFn, Lit, Result};

use super::Kind;
use super::parse::{Entry, Setting};
use crate::support::{reject, reject_qualifiers};

pub(super) fn validate(entry: &Entry) -> Result<()> {
    for (position, setting) in entry.settings.iter().enumerate() {
        check_setting(entry.kind, setting, &entry.settings[..position])?;
    }
    let name = entry.kind.name();
    let signature = &entry.function.sig;
    reject_qualifiers(name, signature)?;
    let message = format!("a `{name}` function takes `device: DeviceRef`, or nothing");
    if let Some(receiver) = signature.receiver() {
        return reject(receiver, message);
    }
    if let Some(extra) = signature.inputs.iter().nth(1) {
        return reject(extra, message);
    }
    match entry.kind {
        Kind::Main => Ok(()),
        Kind::Test => check_test(&entry.function),
    }
}

fn check_setting(kind: Kind, setting: &Setting, earlier: &[Setting]) -> Result<()> {
    let Setting { name, value } = setting;
    if !kind.options().iter().any(|option| name == option) {
        let known = kind.options().join("`, `");
        return reject(
            name,
            format!("unknown option `{name}`: `{}` takes `{known}`", kind.name()),
        );
    }
    if earlier.iter().any(|other| other.name == *name) {
        return reject(name, format!("`{name}` is set twice: remove one"));
    }
    let Expr::Lit(ExprLit { lit, .. }) = value else {
        return Ok(());
    };
    match lit {
        Lit::Int(number) if number.base10_digits() == "0" && name != "seeds" => {
            reject(value, format!("`{name}` must be at least 1"))
        }
        Lit::Int(_) => Ok(()),
        _ => reject(value, format!("`{name}` must be a whole number")),
    }
}

fn check_test(function: &ItemFn) -> Result<()> {
    let generics = &function.sig.generics;
    if !generics.params.is_empty() {
        return reject(
            generics,
            "nothing would choose a test's generic arguments: call a generic function from it",
        );
    }
    match function
        .attrs
        .iter()
        .find(|attribute| attribute.path().is_ident("test"))
    {
        Some(second) => reject(
            second,
            "`#[asyncrt::test]` already makes this a test: remove `#[test]`",
        ),
        None => Ok(()),
    }
}
