//! What the loom models reach directly.

#![allow(missing_docs, missing_debug_implementations)]

use std::ptr::NonNull;

#[derive(Default)]
pub struct Directory(super::directory::Directory);

impl Directory {
    pub fn get(&self, index: u32) -> Option<u64> {
        self.0.get(index).map(|(_, word)| word)
    }

    pub fn set(&self, index: u32, word: u64) {
        self.0.set(index, NonNull::dangling(), word);
    }
}
