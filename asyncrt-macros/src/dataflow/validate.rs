//! What cannot become a task.

use syn::{Error, Result, Signature};

use super::NAME;
use super::parse::{Node, Parameter};
use crate::support::{reject, reject_cfg, require_plain};
use crate::types::{first_borrow, first_impl_trait, sized_alternative};

pub(super) fn validate(node: &Node) -> Result<()> {
    let signature = &node.function.sig;
    check_signature(signature)?;
    node.parameters.iter().try_for_each(check_parameter)?;
    if node
        .parameters
        .iter()
        .all(|parameter| parameter.input.is_none())
    {
        return Err(Error::new(
            signature.paren_token.span.join(),
            format!(
                "a `{NAME}` function runs on the device of its first input, and this one has \
                 none: add a `&T` parameter, or use `device.spawn`"
            ),
        ));
    }
    if let Some(borrow) = first_borrow(&node.output) {
        return reject(
            borrow,
            "the result outlives the inputs, so it cannot borrow: return an owned value",
        );
    }
    if let Some(opaque) = first_impl_trait(&node.output) {
        return reject(
            opaque,
            format!(
                "a `{NAME}` function must name its result's type: use a concrete type or a `Box`"
            ),
        );
    }
    Ok(())
}

fn check_signature(signature: &Signature) -> Result<()> {
    require_plain(NAME, signature, "or use `device.spawn_future`")?;
    if let Some(receiver) = signature.receiver() {
        return reject(
            receiver,
            format!("a `{NAME}` function cannot take `self`: take `this: &Self` as an input"),
        );
    }
    Ok(())
}

fn check_parameter(parameter: &Parameter) -> Result<()> {
    reject_cfg(NAME, &parameter.written)?;
    if let Some(input) = &parameter.input {
        if input.mutability.is_some() {
            return reject(
                input,
                "an input is shared with other readers, so it cannot be `&mut`: take `&T`, or use `map_owned`",
            );
        }
        if let Some(owned) = sized_alternative(&input.elem) {
            return reject(
                &input.elem,
                format!(
                    "an input is the payload of an `AsyncValueRef`, so it must be sized: take `&{owned}`"
                ),
            );
        }
    }
    match first_borrow(parameter.sent_type()) {
        Some(borrow) => reject(
            borrow,
            "the task may run after the call returns, so it cannot keep a borrow: use an owned type",
        ),
        None => Ok(()),
    }
}
