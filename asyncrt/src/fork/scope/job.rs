//! A scope's task as it lies in a queue: a closure with its type and its lifetime erased.

use std::alloc::Layout;
use std::mem::MaybeUninit;

use crate::sync::RaceCheck;
use crate::task::slab;

/// A closure of up to this size lies in the queue itself, and so costs no allocation.
type Inline = MaybeUninit<[usize; 4]>;
/// A larger closure than this is called where it lies on the heap, and never copied to a stack.
const LARGE: usize = 512;

/// Dropping it leaks the closure.
#[must_use = "a task that is not run is lost"]
pub(in crate::fork) struct Job {
    call: unsafe fn(*mut Inline),
    /// Its place in the order of spawning.
    pub(super) number: u64,
    closure: Inline,
}

impl Job {
    /// # Safety
    /// The job is run only while all that `task` borrows is alive.
    #[inline]
    pub(in crate::fork) unsafe fn new<F: FnOnce() + Send>(task: F) -> Self {
        // SAFETY: each wrapper borrows what `task` does, for which the caller answers.
        unsafe {
            if const { size_of::<F>() > LARGE } {
                Self::inline::<Box<dyn FnOnce() + Send + '_>>(Box::new(task))
            } else if const { fits::<F>() } {
                Self::inline(task)
            } else {
                let block = Block::new(task);
                Self::inline(move || block.take()())
            }
        }
    }

    /// # Safety
    /// The job is run only while all that `task` borrows is alive.
    #[inline]
    unsafe fn inline<F: FnOnce() + Send>(task: F) -> Self {
        assert!(fits::<F>());
        let mut closure = Inline::uninit();
        // SAFETY: the place is large enough and aligned for an `F`, as has just been checked.
        unsafe { closure.as_mut_ptr().cast::<F>().write(task) };
        Self {
            // SAFETY: only `run` calls this, once, with the bytes that were written above.
            call: |closure| unsafe { closure.cast::<F>().read()() },
            number: 0,
            closure,
        }
    }

    #[inline]
    pub(super) fn run(mut self) {
        // SAFETY: `inline` paired the function with the closure, and we consume both. Whoever made
        // the job keeps its borrows alive until now, and the closure is `Send`.
        unsafe { (self.call)(&raw mut self.closure) }
    }
}

const fn fits<F>() -> bool {
    size_of::<F>() <= size_of::<Inline>() && align_of::<F>() <= align_of::<Inline>()
}

/// A `Box` whose memory comes from the block cache. Dropping it leaks.
struct Block<F>(std::ptr::NonNull<(F, u8, RaceCheck)>);

// SAFETY: it owns its `F`, and a block may be freed on any thread.
unsafe impl<F: Send> Send for Block<F> {}

impl<F> Block<F> {
    /// The byte keeps the size from being zero.
    const LAYOUT: Layout = Layout::new::<(F, u8, RaceCheck)>();

    #[inline]
    fn new(content: F) -> Self {
        let block = slab::allocate(Self::LAYOUT).cast();
        // SAFETY: the block is fresh, and has this type's layout.
        unsafe { block.write((content, 0, RaceCheck::new())) };
        Self(block)
    }

    #[inline]
    fn take(self) -> F {
        // SAFETY: `new` filled the block, and we consume the only pointer to it.
        let (content, _, race_check) = unsafe { self.0.read() };
        race_check.write();
        // SAFETY: `new` allocated it with this layout, and the contents have moved out.
        unsafe { slab::free(self.0.cast(), Self::LAYOUT) };
        content
    }
}
