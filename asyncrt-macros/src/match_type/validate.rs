//! Every arm must be reachable, and some arm must always match.

use syn::{Error, Expr, Pat, Result};

use super::parse::{Arm, Input, TypedArm};
use crate::support::reject;

pub(super) struct Dispatch {
    pub(super) value: Expr,
    pub(super) arms: Vec<TypedArm>,
    pub(super) otherwise: Expr,
}

pub(super) fn validate(input: Input) -> Result<Dispatch> {
    let mut arms = Vec::<TypedArm>::new();
    let mut rest = input.arms.into_iter();
    while let Some(arm) = rest.next() {
        match arm {
            Arm::Typed(arm) => {
                let hides = |earlier: &TypedArm| {
                    takes_every_payload(earlier) && type_text(earlier) == type_text(&arm)
                };
                if arms.iter().any(hides) {
                    return reject(arm.ty, "an earlier arm already takes this type");
                }
                arms.push(*arm);
            }
            Arm::Otherwise(underscore, _) if rest.len() > 0 => {
                return reject(underscore, "the `_` arm matches everything: put it last");
            }
            Arm::Otherwise(_, body) => {
                return Ok(Dispatch {
                    value: input.value,
                    arms,
                    otherwise: *body,
                });
            }
        }
    }
    Err(Error::new(
        input.braces.span.close(),
        "add a last arm `_ => ..`: the value may be pending, an error, or of another type",
    ))
}

fn type_text(arm: &TypedArm) -> String {
    quote::ToTokens::to_token_stream(&arm.ty).to_string()
}

fn takes_every_payload(arm: &TypedArm) -> bool {
    let irrefutable = match &arm.pattern {
        Pat::Wild(_) => true,
        // A capital marks a constant or a variant, such as `None`.
        Pat::Ident(name) => {
            name.subpat.is_none() && !name.ident.to_string().starts_with(char::is_uppercase)
        }
        _ => false,
    };
    irrefutable && arm.guard.is_none()
}
