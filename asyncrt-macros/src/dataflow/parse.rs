//! Sorts a function's parameters into inputs and captures, and finds the type of its result.

use proc_macro2::TokenStream;
use syn::{FnArg, ItemFn, PatType, Result, ReturnType, Type};
use syn::{TypeReference, parse_quote};

use super::NAME;
use crate::support::{parse_function, reject};
use crate::types::{bare, is_static, success_type};

pub(super) struct Node {
    pub(super) function: ItemFn,
    /// Every parameter but `self`.
    pub(super) parameters: Vec<Parameter>,
    /// The payload of the value that callers get.
    pub(super) output: Type,
    /// Whether the body returns `output` inside a `Result`.
    pub(super) fallible: bool,
}

pub(super) struct Parameter {
    pub(super) written: PatType,
    /// The `&T` of an input. Anything else is moved into the task.
    pub(super) input: Option<TypeReference>,
}

impl Parameter {
    /// The type that goes to another thread: an input's payload, or the capture itself.
    pub(super) fn sent_type(&self) -> &Type {
        bare(
            self.input
                .as_ref()
                .map_or(&self.written.ty, |input| &input.elem),
        )
    }
}

pub(super) fn parse(options: TokenStream, item: TokenStream) -> Result<Node> {
    if !options.is_empty() {
        return reject(options, format!("`{NAME}` takes no options"));
    }
    let function = parse_function(NAME, item)?;
    let parameters = function.sig.inputs.iter().filter_map(parameter).collect();
    let returned = match &function.sig.output {
        ReturnType::Default => parse_quote!(()),
        ReturnType::Type(_, ty) => bare(ty).clone(),
    };
    let success = success_type(&returned);
    Ok(Node {
        function,
        parameters,
        fallible: success.is_some(),
        output: success.unwrap_or(returned),
    })
}

fn parameter(argument: &FnArg) -> Option<Parameter> {
    let FnArg::Typed(written) = argument else {
        return None;
    };
    let input = match bare(&written.ty) {
        // A payload is never lent for `'static`, but such a reference can be captured.
        Type::Reference(reference) if !reference.lifetime.as_ref().is_some_and(is_static) => {
            Some(reference.clone())
        }
        _ => None,
    };
    Some(Parameter {
        written: written.clone(),
        input,
    })
}
