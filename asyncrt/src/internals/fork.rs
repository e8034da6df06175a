//! The fork stack.

use std::sync::Arc;

use crate::pool::forks;

#[derive(Clone)]
pub struct ForkStack(Arc<forks::ForkStack>);

impl ForkStack {
    pub fn new() -> Self {
        Self(forks::ForkStack::new())
    }
}

pub struct Forker(forks::Ownership);

impl Forker {
    pub fn new(stack: &ForkStack) -> Self {
        Self(forks::Ownership::new(stack.0.clone()))
    }

    pub fn join<A, B: Send>(&self, a: impl FnOnce() -> A, b: impl FnOnce() -> B + Send) -> (A, B) {
        let if_full = |_, _| panic!("the model nests its joins too deeply");
        let wait = crate::fork::wait_for_thief;
        self.0.forker().join(|| (), wait, a, |_| b(), if_full)
    }

    /// Also runs the fork, and returns whether there was one.
    pub fn steal(&self, victim: &ForkStack) -> bool {
        let forker = self.0.forker();
        let stolen = forker.steal(&victim.0, 0);
        stolen.map(|stolen| stolen.run(forker)).is_some()
    }
}
