//! The grammar: `value, { pattern: Type if guard => body, ..., _ => body }`.

use syn::parse::{Parse, ParseStream};
use syn::{Error, Expr, Pat, Result, Token, Type, braced, token};

use crate::support::reject;

const USAGE: &str = "expected `match_type!(value, { name: Type => .., _ => .. })`";

pub(super) struct Input {
    pub(super) value: Expr,
    pub(super) braces: token::Brace,
    pub(super) arms: Vec<Arm>,
}

pub(super) enum Arm {
    Typed(Box<TypedArm>),
    Otherwise(Token![_], Box<Expr>),
}

pub(super) struct TypedArm {
    pub(super) pattern: Pat,
    pub(super) ty: Type,
    pub(super) guard: Option<Expr>,
    pub(super) body: Expr,
}

impl Parse for Input {
    fn parse(input: ParseStream<'_>) -> Result<Self> {
        let value = Expr::parse_without_eager_brace(input)?;
        if !(input.peek(Token![,]) && input.peek2(token::Brace)) {
            return Err(Error::new(input.span(), USAGE));
        }
        input.parse::<Token![,]>()?;
        let content;
        let braces = braced!(content in input);
        input.parse::<Option<Token![,]>>()?;

        let mut arms = Vec::new();
        while !content.is_empty() {
            arms.push(content.parse()?);
        }
        Ok(Self {
            value,
            braces,
            arms,
        })
    }
}

impl Parse for Arm {
    fn parse(input: ParseStream<'_>) -> Result<Self> {
        if input.peek(Token![_]) && input.peek2(Token![=>]) {
            return Ok(Self::Otherwise(input.parse()?, Box::new(body(input)?)));
        }
        let pattern = Pat::parse_single(input)?;
        if input.parse::<Option<Token![:]>>()?.is_none() {
            return reject(
                pattern,
                "an arm names a binding and a type: write `name: Type => ..`",
            );
        }
        let ty = input.parse()?;
        let guard = match input.parse::<Option<Token![if]>>()? {
            Some(_) => Some(input.parse()?),
            None => None,
        };
        let body = body(input)?;
        Ok(Self::Typed(Box::new(TypedArm {
            pattern,
            ty,
            guard,
            body,
        })))
    }
}

/// Reads `=> body,`. As in `match`, a body that ends in a block needs no comma.
fn body(input: ParseStream<'_>) -> Result<Expr> {
    input.parse::<Token![=>]>()?;
    let body = Expr::parse_with_earlier_boundary_rule(input)?;
    let ends_in_block = matches!(
        body,
        Expr::Block(_)
            | Expr::Const(_)
            | Expr::ForLoop(_)
            | Expr::If(_)
            | Expr::Loop(_)
            | Expr::Match(_)
            | Expr::Unsafe(_)
            | Expr::While(_)
    );
    if input.peek(Token![,]) || !(ends_in_block || input.is_empty()) {
        input.parse::<Token![,]>()?;
    }
    Ok(body)
}
