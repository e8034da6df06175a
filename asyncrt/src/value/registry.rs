//! The type registry, which gives each payload type a 16-bit id.

#![allow(unsafe_code)]

use std::alloc::Layout;
use std::hash::{Hash, Hasher};
use std::{any, fmt};

use once_cell::sync::OnceCell;

/// A payload type, in 16 bits.
///
/// A type is registered when it is first used, so its id can differ from one run to the next. A
/// process can have 65,535 payload types.
///
/// ```
/// use asyncrt::TypeId;
///
/// assert_eq!(TypeId::of::<u32>(), TypeId::of::<u32>());
/// assert_ne!(TypeId::of::<u32>(), TypeId::of::<i32>());
/// assert_eq!(TypeId::of::<u32>().name(), "u32");
/// ```
#[derive(Clone, Copy, PartialEq, Eq, Hash)]
#[repr(transparent)]
pub struct TypeId(pub(super) u16);

/// Registers `T` now, rather than on its first use, and returns its id.
///
/// # Panics
/// If it would be the 65,536th type.
pub fn register_type<T: 'static>() -> TypeId {
    TypeId::of::<T>()
}

pub(super) struct Entry {
    key: any::TypeId,
    id: TypeId,
    name: &'static str,
    pub(super) layout: Layout,
    pub(super) drop: unsafe fn(*mut u8),
    /// The next entry of the same bucket.
    next: OnceCell<&'static Entry>,
}

/// A type's bucket is a constant once `of` is compiled, so a lookup is two loads and a comparison.
static BY_KEY: [OnceCell<&Entry>; 1024] = [const { OnceCell::new() }; 1024];

type Page = [OnceCell<&'static Entry>; 256];
static BY_ID: [OnceCell<Box<Page>>; 256] = [const { OnceCell::new() }; 256];

/// The number of types. It is held while one is registered.
static REGISTERED: parking_lot::Mutex<u16> = parking_lot::Mutex::new(0);

#[inline]
fn bucket(key: any::TypeId) -> &'static OnceCell<&'static Entry> {
    /// The key is a good hash already.
    struct Bits(u64);
    impl Hasher for Bits {
        fn write(&mut self, bytes: &[u8]) {
            self.0 = bytes
                .iter()
                .fold(self.0, |bits, &byte| bits.rotate_left(8) ^ u64::from(byte));
        }
        #[inline]
        fn write_u64(&mut self, bits: u64) {
            self.0 ^= bits;
        }
        #[inline]
        fn finish(&self) -> u64 {
            self.0
        }
    }
    let mut bits = Bits(0);
    key.hash(&mut bits);
    &BY_KEY[bits.finish() as usize % BY_KEY.len()]
}

/// The entry for `key`, or else the empty cell at the end of its bucket.
#[inline]
fn find(key: any::TypeId) -> Result<TypeId, &'static OnceCell<&'static Entry>> {
    let mut cell = bucket(key);
    while let Some(entry) = cell.get() {
        if entry.key == key {
            return Ok(entry.id);
        }
        cell = &entry.next;
    }
    Err(cell)
}

/// The id for the type that follows `registered` others.
fn next_id(registered: u16, name: &str) -> TypeId {
    assert!(
        TypeId(registered) != TypeId::NONE,
        "cannot register `{name}`: a process can have at most 65,535 payload types; \
         merge some of them into an enum or a `Box<dyn Trait>`"
    );
    TypeId(registered)
}

#[cold]
fn register(
    key: any::TypeId,
    name: &'static str,
    layout: Layout,
    drop: unsafe fn(*mut u8),
) -> TypeId {
    let mut registered = REGISTERED.lock();
    find(key).unwrap_or_else(|end| {
        let id = next_id(*registered, name);
        *registered += 1;
        let entry = &*Box::leak(Box::new(Entry {
            key,
            id,
            name,
            layout,
            drop,
            next: OnceCell::new(),
        }));
        let [low, high] = id.0.to_le_bytes().map(usize::from);
        BY_ID[high].get_or_init(|| Box::new([const { OnceCell::new() }; 256]))[low]
            .get_or_init(|| entry);
        end.get_or_init(|| entry).id
    })
}

impl TypeId {
    /// In a header: the value has no type of its own. Never handed out.
    pub(super) const NONE: Self = Self(u16::MAX);

    /// The id of `T`, which is registered if this is its first use.
    ///
    /// # Panics
    /// If it would be the 65,536th type.
    #[inline]
    #[must_use]
    pub fn of<T: 'static>() -> Self {
        let key = any::TypeId::of::<T>();
        find(key).unwrap_or_else(|_| {
            // SAFETY: only the destruction of a value of this type calls it, with that value's payload.
            let drop: unsafe fn(*mut u8) = |payload| unsafe { payload.cast::<T>().drop_in_place() };
            register(key, any::type_name::<T>(), Layout::new::<T>(), drop)
        })
    }

    /// The type's name, as [`std::any::type_name`] gives it.
    #[must_use]
    pub fn name(self) -> &'static str {
        self.entry().name
    }

    #[inline]
    pub(super) fn known(self) -> Option<Self> {
        (self != Self::NONE).then_some(self)
    }

    #[inline]
    pub(super) fn entry(self) -> &'static Entry {
        let [low, high] = self.0.to_le_bytes().map(usize::from);
        BY_ID[high]
            .get()
            .and_then(|page| page[low].get())
            .expect("every id is registered")
    }
}

impl fmt::Debug for TypeId {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "TypeId({}: {})", self.0, self.name())
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    #[should_panic(expected = "cannot register `Last`: a process can have at most 65,535")]
    fn the_type_after_the_last_id_is_refused() {
        assert_eq!(next_id(65_534, "Fits").0, 65_534);
        next_id(65_535, "Last");
    }
}
