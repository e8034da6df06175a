//! The same build on one thread, with no device: the baseline for speed and for output.

use std::collections::{BTreeSet, HashMap};
use std::rc::Rc;

use asyncrt::{DiagnosticSink, Result};

use crate::clashes::Packages;
use crate::link::{self, Linked, Linker};
use crate::schema::Schema;
use crate::sources::Sources;
use crate::{Options, Outcome};

struct Build<'a> {
    sources: &'a Sources,
    parsed: HashMap<String, Result<Rc<Schema>>>,
    errors: DiagnosticSink,
}

impl Build<'_> {
    fn parse(&mut self, name: &str) -> Result<Rc<Schema>> {
        let entry = self.parsed.entry(name.to_owned());
        (entry.or_insert_with(|| self.sources.load(name).map(Rc::new))).clone()
    }

    fn link(&mut self, file: &Schema) -> Linked {
        let mut linker = Linker::new(file);
        while let Some(name) = linker.wanted() {
            linker.add(self.parse(name).map(|found| found.interface.clone()));
        }
        linker.link(|error| self.errors.push(error))
    }

    /// Does by hand what the memo does for the `depth` query: keeps the chain of files that wait
    /// for one another off the call stack, and ends a cycle by dropping all of its members.
    fn depth(&mut self, file: &Rc<Schema>, depths: &mut HashMap<String, Depth>) -> usize {
        let mut chain: Vec<(Rc<Schema>, usize)> = Vec::new();
        let mut wanted = Some(file.clone());
        loop {
            if let Some(next) = wanted.take() {
                match depths.get(next.name()) {
                    Some(Depth::Known(_)) => {}
                    Some(&Depth::InChainAt(start)) => {
                        let cycle = chain.split_off(start);
                        let names: Vec<&str> =
                            cycle.iter().map(|(file, _)| file.name().as_str()).collect();
                        let first = cycle.iter().min_by_key(|(file, _)| file.name());
                        let (first, _) = first.expect("a cycle has a member");
                        self.errors.push(link::cycle_error(first, &names));
                        depths.extend(names.iter().map(|&name| (name.into(), Depth::Known(0))));
                    }
                    None => {
                        depths.insert(next.name().clone(), Depth::InChainAt(chain.len()));
                        chain.push((next, 0));
                    }
                }
            }
            let known = |name: &String| match depths.get(name) {
                Some(&Depth::Known(depth)) => depth,
                _ => 0,
            };
            let Some((last, awaited)) = chain.pop() else {
                return known(file.name());
            };
            if let Some(import) = last.imports.get(awaited) {
                wanted = self.parse(&import.name).ok();
                chain.push((last, awaited + 1));
            } else {
                let deepest = last.imports.iter().map(|import| known(&import.name)).max();
                depths.insert(last.name().clone(), Depth::Known(deepest.unwrap_or(0) + 1));
            }
        }
    }
}

enum Depth {
    InChainAt(usize),
    Known(usize),
}

pub fn build<T>(
    sources: &Sources,
    options: &Options,
    progress: impl Fn(usize, usize),
    finish: impl FnOnce(Outcome<'_>) -> T,
) -> T {
    let mut build = Build {
        sources,
        parsed: HashMap::new(),
        errors: DiagnosticSink::new(),
    };
    let inputs: BTreeSet<String> = (sources.inputs())
        .filter_map(|input| input.map_err(|error| build.errors.push(error)).ok())
        .collect();

    let mut linked = HashMap::new();
    let mut depths = HashMap::new();
    let mut queue: Vec<String> = inputs.iter().rev().cloned().collect();
    while let Some(name) = queue.pop() {
        if options.fail_fast && !build.errors.is_empty() {
            break;
        }
        match build.parse(&name) {
            Ok(file) if !linked.contains_key(&name) => {
                queue.extend(file.imports.iter().map(|import| import.name.clone()));
                let mut result = build.link(&file);
                result.depth = build.depth(&file, &mut depths);
                linked.insert(name, result);
                progress(linked.len(), linked.len() + queue.len());
            }
            Err(error) if inputs.contains(&name) => build.errors.push(error),
            _ => {}
        }
    }
    let packages = Packages::new(build.parsed.values().flatten().map(|it| &*it.interface));
    for clash in packages.each().iter().flat_map(|it| packages.clashes(it)) {
        let file = build.parsed[&clash.file.name].as_ref();
        build.errors.push(clash.error(file.expect("it was parsed")));
    }
    finish(Outcome {
        inputs: inputs.iter().filter_map(|name| linked.get(name)).collect(),
        files_parsed: build.parsed.len(),
        errors: build.errors.take(),
    })
}
