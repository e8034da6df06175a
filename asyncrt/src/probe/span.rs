//! Running a task in the `tracing` span that made it.

/// The span that was current somewhere, or that there was none. It is empty if spans are not
/// carried into tasks.
#[derive(Clone)]
pub(super) struct Span(#[cfg(feature = "tracing")] Option<tracing::Span>);

#[cfg(not(feature = "tracing"))]
impl Span {
    pub(super) fn current(_wanted: bool) -> Self {
        Self()
    }

    pub(super) fn in_scope<R>(&self, f: impl FnOnce() -> R) -> R {
        f()
    }
}

#[cfg(feature = "tracing")]
impl Span {
    pub(super) fn current(wanted: bool) -> Self {
        Self(wanted.then(tracing::Span::current))
    }

    /// Runs `f` in this span and no other.
    ///
    /// A task may run on top of a frame that has entered spans of its own. Entering ours over those
    /// is not enough: there may be none to enter, and `tracing-subscriber` ignores an entry into a
    /// span that the thread is in already. So the thread leaves them meanwhile.
    pub(super) fn in_scope<R>(&self, f: impl FnOnce() -> R) -> R {
        match &self.0 {
            Some(span) => {
                let _left = LeftSpans::leave_all();
                span.in_scope(f)
            }
            None => f(),
        }
    }
}

/// The spans that a thread has left, innermost first. The handles keep them open, and dropping
/// this enters them again.
#[cfg(feature = "tracing")]
struct LeftSpans(Vec<tracing::Span>);

#[cfg(feature = "tracing")]
impl LeftSpans {
    fn leave_all() -> Self {
        /// Stops at a subscriber whose current span is not changed by leaving it.
        const MAX_REPEATS: usize = 1024;
        let (mut left, mut repeats) = (Self(Vec::new()), 0);
        while repeats < MAX_REPEATS {
            let span = tracing::Span::current();
            if span.with_subscriber(|(id, to)| to.exit(id)).is_none() {
                break;
            }
            repeats += usize::from(left.0.last() == Some(&span));
            left.0.push(span);
        }
        left
    }
}

#[cfg(feature = "tracing")]
impl Drop for LeftSpans {
    fn drop(&mut self) {
        for span in self.0.iter().rev() {
            span.with_subscriber(|(id, to)| to.enter(id));
        }
    }
}
