//! Splits a module into functions that can be validated independently, and measures one.

use asyncrt::{Diagnostic, Result};
use wasmparser::{
    FuncToValidate, FunctionBody, Operator, Parser, Payload, ValidPayload, Validator,
    ValidatorResources,
};

pub struct Module<'a> {
    /// Imported functions take the first indices, and defined ones follow.
    pub imported: usize,
    pub functions: Vec<Function<'a>>,
}

pub struct Function<'a> {
    signature: FuncToValidate<ValidatorResources>,
    body: FunctionBody<'a>,
}

#[derive(Default)]
pub struct Facts {
    pub instructions: usize,
    pub tallest_stack: usize,
    pub direct_calls: usize,
    /// Function indices, sorted, once each.
    pub callees: Vec<u32>,
}

/// What follows the last function that could be read: more sections, or the reason reading stopped.
pub struct Rest<'a>(Result<(Validator, Vec<Payload<'a>>)>);

impl<'a> Module<'a> {
    pub fn read(bytes: &'a [u8]) -> (Self, Rest<'a>) {
        let mut module = Self {
            imported: 0,
            functions: Vec::new(),
        };
        let rest = Rest(module.split(bytes));
        (module, rest)
    }

    fn split(&mut self, bytes: &'a [u8]) -> Result<(Validator, Vec<Payload<'a>>)> {
        if !bytes.starts_with(b"\0asm") {
            return Err("not a WebAssembly binary: it does not start with \\0asm".into());
        }
        let mut validator = Validator::new();
        let mut rest = Vec::new();
        // Set at the code section: how many bodies it promises, and where the next one starts.
        let mut code = None;
        for payload in Parser::new(0).parse_all(bytes) {
            let read = self.functions.len();
            let payload = payload.map_err(|error| match code {
                Some((count, next)) if read < count => {
                    bad_function(self.imported + read, next, error)
                }
                _ => Diagnostic::from_error(error),
            })?;
            if code.is_some_and(|(count, _)| read == count) {
                rest.push(payload);
                continue;
            }
            let valid = validator
                .payload(&payload)
                .map_err(Diagnostic::from_error)?;
            if let ValidPayload::Func(signature, body) = valid {
                code = code.map(|(count, _)| (count, body.range().end));
                self.functions.push(Function { signature, body });
            } else if let Payload::CodeSectionStart {
                count,
                unchecked_range,
                size,
            } = payload
            {
                code = Some((count as usize, unchecked_range.end - u64::from(size)));
            } else if let Payload::ImportSection(_) = payload {
                self.imported = validator
                    .types(0)
                    .map_or(0, |types| types.function_count() as usize);
            }
        }
        Ok((validator, rest))
    }
}

impl Rest<'_> {
    pub fn validate(self) -> Result<()> {
        let (mut validator, sections) = self.0?;
        for section in &sections {
            validator.payload(section).map_err(Diagnostic::from_error)?;
        }
        Ok(())
    }
}

impl Function<'_> {
    pub fn size(&self) -> u64 {
        self.body.as_bytes().len() as u64
    }

    pub fn analyse(&self) -> Result<Facts> {
        let (index, offset) = (self.signature.index as usize, self.body.range().start);
        self.walk()
            .map_err(|error| bad_function(index, offset, error))
    }

    fn walk(&self) -> wasmparser::Result<Facts> {
        let signature = FuncToValidate {
            resources: &self.signature.resources,
            index: self.signature.index,
            ty: self.signature.ty,
            features: self.signature.features,
        };
        let mut validator = signature.into_validator(Default::default());
        validator.read_locals(&mut self.body.get_binary_reader())?;

        let mut facts = Facts::default();
        let mut operators = self.body.get_operators_reader()?;
        while !operators.eof() {
            let (operator, offset) = operators.read_with_offset()?;
            validator.op(offset, &operator)?;
            facts.instructions += 1;
            facts.tallest_stack =
                (validator.operand_stack_height() as usize).max(facts.tallest_stack);
            if let Operator::Call { function_index } | Operator::ReturnCall { function_index } =
                operator
            {
                facts.callees.push(function_index);
            }
        }
        operators.finish()?;
        facts.direct_calls = facts.callees.len();
        facts.callees.sort_unstable();
        facts.callees.dedup();
        Ok(facts)
    }
}

fn bad_function(index: usize, offset: u64, error: wasmparser::Error) -> Diagnostic {
    Diagnostic::new(format!(
        "function {index} at offset {offset} ({offset:#x}): {error}"
    ))
}
