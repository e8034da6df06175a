//! The sets of indirect values.

use crate::value::raw::ring;

#[derive(Default)]
pub struct Member(ring::Member);

impl Member {
    pub fn unite(&self, other: &Self) -> bool {
        self.0.unite(&other.0)
    }
}
