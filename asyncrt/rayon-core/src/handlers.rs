//! The options of a pool that its threads need.

use std::any::Any;
use std::io::{self, Write};
use std::panic::{AssertUnwindSafe, catch_unwind};
use std::sync::Arc;

use asyncrt::{CpuDevice, DeviceBuilder};

pub(crate) type Panic = Box<dyn Any + Send>;
type ThreadHandler = Box<dyn Fn(usize) + Send + Sync>;

#[derive(Default)]
pub(crate) struct Handlers {
    pub(crate) on_start: Option<ThreadHandler>,
    pub(crate) on_exit: Option<ThreadHandler>,
    pub(crate) on_panic: Option<Box<dyn Fn(Panic) + Send + Sync>>,
    pub(crate) stack_size: Option<usize>,
    pub(crate) breadth_first: bool,
}

impl Handlers {
    /// The device for a pool of `threads`, or of the default number.
    pub(crate) fn device(self: &Arc<Self>, threads: Option<usize>) -> DeviceBuilder {
        let mut builder = CpuDevice::builder().workers_only(true).strict_lifo(true);
        if let Some(threads) = threads {
            builder = builder.threads(threads);
        }
        if let Some(bytes) = self.stack_size {
            builder = builder.stack_size(bytes);
        }
        if self.on_panic.is_some() {
            let this = self.clone();
            builder = builder.on_panic(move |error| {
                this.panicked(
                    error
                        .take_panic_payload()
                        .unwrap_or_else(|| Box::new(error)),
                );
            });
        }
        builder
    }

    pub(crate) fn started(&self, index: usize) {
        self.call(self.on_start.as_ref(), index);
    }

    pub(crate) fn exiting(&self, index: usize) {
        self.call(self.on_exit.as_ref(), index);
    }

    fn call(&self, handler: Option<&ThreadHandler>, index: usize) {
        if let Some(handler) = handler
            && let Err(panic) = catch_unwind(AssertUnwindSafe(|| handler(index)))
        {
            self.panicked(panic);
        }
    }

    pub(crate) fn panicked(&self, panic: Panic) {
        let Some(handler) = &self.on_panic else {
            abort("a thread's handler panicked, and its pool has no `panic_handler`");
        };
        if let Err(_second) = catch_unwind(AssertUnwindSafe(|| handler(panic))) {
            abort("a pool's `panic_handler` panicked");
        }
    }
}

/// What rayon's API prescribes for a panic that has nowhere to go.
pub(crate) fn abort(why: &str) -> ! {
    _ = writeln!(io::stderr(), "aborting: {why}");
    std::process::abort()
}
