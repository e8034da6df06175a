//! Naming the pieces of a parallel loop in a trace.
//!
//! Every loop forks at the same few lines of rayon, so call sites say nothing. But the type of the
//! forked closure includes those of the user's closures, whose paths name the function they are in.

use std::fmt;

/// The name of a forked closure's type.
pub(super) struct Loop(pub(super) &'static str);

impl fmt::Display for Loop {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        const LIBRARIES: [&str; 5] = ["rayon", "rayon_core", "core", "alloc", "std"];
        let is_users = |path: &&str| {
            let root = path.split_once("::").map(|(root, _)| root);
            root.is_some_and(|root| !root.is_empty() && !LIBRARIES.contains(&root))
        };
        let paths = self.0.split(|c: char| "<>()[],;&* ".contains(c));
        let mut paths = paths.filter(is_users);
        let closure = paths
            .clone()
            .find_map(|path| path.split_once("::{{closure}}"));
        match closure
            .map(|(function, _)| function)
            .or_else(|| paths.next_back())
        {
            Some(path) => write!(f, "loop in {path}"),
            None => f.write_str("loop"),
        }
    }
}
