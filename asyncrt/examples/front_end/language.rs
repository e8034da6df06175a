//! Files of definitions such as `area = width * (height + 1);`, which may use those of any file.

use std::collections::HashMap;

use asyncrt::{Diagnostic, Result};
use bumpalo_herd::Member;

const DEEPEST: usize = 100;

/// Like every part of the tree, it borrows its arena and its source for `'a`.
#[derive(Clone, Copy)]
pub struct Definition<'a> {
    pub name: &'a str,
    body: Expression<'a>,
}

#[derive(Clone, Copy)]
enum Expression<'a> {
    Number(u64),
    Name(&'a str),
    Sum(&'a [Expression<'a>]),
    Product(&'a [Expression<'a>]),
}

pub fn parse<'a>(arena: &Member<'a>, source: &'a str) -> Result<&'a [Definition<'a>]> {
    let mut parser = Parser {
        arena,
        rest: source.trim_start(),
    };
    let mut definitions = Vec::new();
    while !parser.rest.is_empty() {
        let name = parser.word()?;
        parser.expect('=')?;
        let body = parser.sum(0)?;
        parser.expect(';')?;
        definitions.push(Definition { name, body });
    }
    Ok(arena.alloc_slice_copy(&definitions))
}

struct Parser<'p, 'a> {
    arena: &'p Member<'a>,
    rest: &'a str,
}

impl<'a> Parser<'_, 'a> {
    fn sum(&mut self, depth: usize) -> Result<Expression<'a>> {
        let product = |parser: &mut Self| {
            Ok(Expression::Product(
                parser.list('*', |parser| parser.factor(depth))?,
            ))
        };
        Ok(Expression::Sum(self.list('+', product)?))
    }

    fn list(
        &mut self,
        separator: char,
        part: impl Fn(&mut Self) -> Result<Expression<'a>>,
    ) -> Result<&'a [Expression<'a>]> {
        let mut parts = vec![part(self)?];
        while self.eat(separator) {
            parts.push(part(self)?);
        }
        Ok(self.arena.alloc_slice_copy(&parts))
    }

    fn factor(&mut self, depth: usize) -> Result<Expression<'a>> {
        if !self.eat('(') {
            let word = self.word()?;
            return Ok(word
                .parse()
                .map_or(Expression::Name(word), Expression::Number));
        }
        if depth == DEEPEST {
            return Err("parentheses nest too deeply".into());
        }
        let inner = self.sum(depth + 1)?;
        self.expect(')')?;
        Ok(inner)
    }

    fn word(&mut self) -> Result<&'a str> {
        let rest = self.rest.trim_start_matches(char::is_alphanumeric);
        let word = &self.rest[..self.rest.len() - rest.len()];
        if word.is_empty() {
            return Err(self.unexpected("a name or a number"));
        }
        self.rest = rest.trim_start();
        Ok(word)
    }

    fn eat(&mut self, sign: char) -> bool {
        let rest = self.rest.strip_prefix(sign);
        self.rest = rest.map_or(self.rest, str::trim_start);
        rest.is_some()
    }

    fn expect(&mut self, sign: char) -> Result<()> {
        match self.eat(sign) {
            true => Ok(()),
            false => Err(self.unexpected(&format!("`{sign}`"))),
        }
    }

    fn unexpected(&self, wanted: &str) -> Diagnostic {
        let found = self.rest.chars().next();
        let found = found.map_or("the end".to_owned(), |found| format!("`{found}`"));
        format!("expected {wanted}, found {found}").into()
    }
}

impl<'a> Expression<'a> {
    /// Adds the names that it uses, from left to right.
    fn names(self, names: &mut Vec<&'a str>) {
        match self {
            Self::Number(_) => {}
            Self::Name(name) => names.push(name),
            Self::Sum(parts) | Self::Product(parts) => {
                parts.iter().for_each(|part| part.names(names))
            }
        }
    }

    fn value(self, used: &mut dyn Iterator<Item = u64>) -> Option<u64> {
        match self {
            Self::Number(number) => Some(number),
            Self::Name(_) => used.next(),
            Self::Sum(parts) => {
                (parts.iter()).try_fold(0, |sum, part| part.value(used)?.checked_add(sum))
            }
            Self::Product(parts) => {
                (parts.iter()).try_fold(1, |product, part| part.value(used)?.checked_mul(product))
            }
        }
    }
}

impl Definition<'_> {
    /// `used` has the value of each name in the body, from left to right.
    pub fn evaluate(&self, mut used: impl Iterator<Item = u64>) -> Result<u64> {
        let value = self.body.value(&mut used);
        value.ok_or_else(|| format!("`{}` overflows", self.name).into())
    }
}

#[derive(Clone, Copy)]
pub struct Program<'a> {
    pub definitions: &'a [Definition<'a>],
    /// For each definition, those that the names in its body refer to.
    pub uses: &'a [&'a [usize]],
}

impl<'a> Program<'a> {
    pub fn link(
        arena: &Member<'a>,
        files: impl Iterator<Item = &'a [Definition<'a>]>,
    ) -> Result<Self> {
        let definitions = Vec::from_iter(files.flatten().copied());
        let mut places = HashMap::new();
        for (place, Definition { name, .. }) in definitions.iter().enumerate() {
            if places.insert(*name, place).is_some() {
                return Err(format!("`{name}` is defined twice").into());
            }
        }
        let place =
            |name| (places.get(name).copied()).ok_or_else(|| format!("`{name}` is not defined"));
        let mut uses: Vec<&[usize]> = Vec::new();
        for definition in &definitions {
            let mut names = Vec::new();
            definition.body.names(&mut names);
            let used = names
                .into_iter()
                .map(place)
                .collect::<Result<Vec<_>, _>>()?;
            uses.push(arena.alloc_slice_copy(&used));
        }
        Ok(Self {
            definitions: arena.alloc_slice_copy(&definitions),
            uses: arena.alloc_slice_copy(&uses),
        })
    }

    /// Says a plan's cycle in the program's own names.
    pub fn explain(&self, cycle: Diagnostic) -> Diagnostic {
        let members = cycle.cycle_keys::<usize>();
        let names = Vec::from_iter(members.map(|&at| self.definitions[at].name));
        format!("a cycle of definitions: {}", names.join(", ")).into()
    }
}
