//! What a task or a value is called.

use std::cell::Cell;
use std::fmt;
use std::panic::Location;

use super::{Device, is_on};

/// The call that made something.
pub(crate) type Site = &'static Location<'static>;

/// A name if the user gave one, and otherwise the call site.
#[derive(Clone, Debug)]
pub(crate) struct Label {
    pub(crate) site: Site,
    pub(crate) name: Option<Box<str>>,
}

impl From<Site> for Label {
    fn from(site: Site) -> Self {
        Self { site, name: None }
    }
}

impl fmt::Display for Label {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match &self.name {
            Some(name) => f.write_str(name),
            None => self.site.fmt(f),
        }
    }
}

thread_local! {
    /// The user's call that the library is working on, for tasks that it makes deep inside one.
    static SITE: Cell<Option<Site>> = const { Cell::new(None) };
}

/// `site`, or if that is inside the library, the user's call that led there.
pub(super) fn users_site(site: Site) -> Site {
    const LIBRARY: &str = file!().split_at(file!().len() - "probe/label.rs".len()).0;
    // Rust 1.88 makes a relative path absolute in code that another crate instantiates.
    let ours = |_: &Site| site.file().contains(LIBRARY);
    SITE.get().filter(ours).unwrap_or(site)
}

#[track_caller]
pub(super) fn site() -> Site {
    users_site(Location::caller())
}

/// Sets `SITE` until it is dropped.
pub(crate) struct AtSite(Option<Site>);

impl AtSite {
    #[cold]
    pub(super) fn new(site: Site) -> Self {
        Self(SITE.replace(Some(users_site(site))))
    }
}

impl Drop for AtSite {
    fn drop(&mut self) {
        SITE.set(self.0);
    }
}

/// Until the result is dropped, labels the tasks that the library makes with the caller.
#[inline]
#[track_caller]
pub(crate) fn called_here(device: impl Into<Device>) -> Option<AtSite> {
    let site = Location::caller();
    (cfg!(feature = "profile") && is_on(device)).then(|| AtSite::new(site))
}
