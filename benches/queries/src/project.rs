//! The project that both engines build, and its answers by plain loops.
//!
//! A file's text is one integer. `interface(file)` reads it. `check(file)` reads it and the
//! interfaces of four other files. `module(m)` reads 100 checks, and `project()` all modules.

use std::sync::OnceLock;

pub const FILES_PER_MODULE: u32 = 100;

#[derive(Clone, Copy, Debug)]
pub struct Shape {
    pub files: u32,
    /// Whether a file imports from all over the project, rather than the four files after it.
    pub scattered: bool,
    /// Whether each interface also reads `setting()`, which is half of one input.
    pub shared_setting: bool,
}

/// The shape that this process measures.
pub static SHAPE: OnceLock<Shape> = OnceLock::new();

#[inline]
pub fn shape() -> &'static Shape {
    SHAPE.get().expect("the shape is set first")
}

impl Shape {
    pub fn modules(&self) -> u32 {
        self.files / FILES_PER_MODULE
    }

    pub fn queries(&self) -> u32 {
        2 * self.files + self.modules() + 1
    }

    #[inline]
    pub fn imports(&self, file: u32) -> [u32; 4] {
        [1, 2, 3, 4].map(|n| match self.scattered {
            true => self.any_file(file * 4 + n),
            false if file + n < self.files => file + n,
            false => file + n - self.files,
        })
    }

    #[inline]
    pub fn any_file(&self, seed: u32) -> u32 {
        let mixed = seed.wrapping_mul(0x9e37_79b9);
        let mixed = (mixed ^ mixed >> 15).wrapping_mul(0x85eb_ca6b);
        ((u64::from(mixed) * u64::from(self.files)) >> 32) as u32
    }

    pub fn check(&self, texts: &[u64], setting: u64, file: u32) -> u64 {
        let imports = self
            .imports(file)
            .map(|import| interface(texts[import as usize], setting));
        texts[file as usize] + imports.iter().sum::<u64>()
    }

    pub fn project(&self, texts: &[u64], setting: u64) -> u64 {
        (0..self.files)
            .map(|file| self.check(texts, setting, file))
            .sum()
    }
}

#[inline]
pub fn interface(text: u64, setting: u64) -> u64 {
    text * 3 + setting
}

pub fn files_of(module: u32) -> std::ops::Range<u32> {
    module * FILES_PER_MODULE..(module + 1) * FILES_PER_MODULE
}

/// An engine that holds the project.
pub trait Engine {
    fn load(threads: usize, texts: &[u64]) -> Self;
    fn set_text(&mut self, file: u32, text: u64);
    fn set_config(&mut self, config: u64);
    fn project(&self) -> u64;
    /// The sum of the files' checks, over `passes` passes.
    fn checks(&self, files: &[u32], passes: usize) -> u64;
}
