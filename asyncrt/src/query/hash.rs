//! Hashing that keeps consecutive keys together.
//!
//! Most keys are small integers, such as the ids that an interner hands out, and a compiler tends to
//! use them in order. So the last integer of a key is added to the hash as it is, and only the rest
//! is mixed. Such keys then never collide, and the index is read as an array would be.

use std::hash::{BuildHasher, Hash, Hasher};

use hashbrown::DefaultHashBuilder;

#[derive(Default)]
pub(super) struct KeyHashing(DefaultHashBuilder);

impl KeyHashing {
    #[inline]
    pub(super) fn hash<Q: Hash + ?Sized>(&self, key: &Q) -> u32 {
        // A model must repeat itself, and has most to explore when all keys collide.
        if cfg!(loom) {
            return 0;
        }
        let mut hasher = KeyHasher {
            rest: self.0.build_hasher(),
            has_rest: false,
            last: None,
        };
        key.hash(&mut hasher);
        hasher.finish() as u32
    }
}

struct KeyHasher<H> {
    rest: H,
    has_rest: bool,
    last: Option<u32>,
}

impl<H: Hasher> KeyHasher<H> {
    #[inline]
    fn rest(&mut self) -> &mut H {
        self.has_rest = true;
        if let Some(earlier) = self.last.take() {
            self.rest.write_u32(earlier);
        }
        &mut self.rest
    }
}

impl<H: Hasher> Hasher for KeyHasher<H> {
    #[inline]
    fn finish(&self) -> u64 {
        let mixed = if self.has_rest { self.rest.finish() } else { 0 };
        mixed.wrapping_add(self.last.unwrap_or(0).into())
    }

    #[inline]
    fn write(&mut self, bytes: &[u8]) {
        self.rest().write(bytes);
    }

    #[inline]
    fn write_u8(&mut self, number: u8) {
        self.write_u32(number.into());
    }

    #[inline]
    fn write_u16(&mut self, number: u16) {
        self.write_u32(number.into());
    }

    #[inline]
    fn write_u32(&mut self, number: u32) {
        if self.last.is_some() {
            self.rest();
        }
        self.last = Some(number);
    }

    #[inline]
    fn write_u64(&mut self, number: u64) {
        match u32::try_from(number) {
            Ok(small) => self.write_u32(small),
            Err(_) => self.rest().write_u64(number),
        }
    }

    #[inline]
    fn write_usize(&mut self, number: usize) {
        self.write_u64(number as u64);
    }
}
