//! The futures that have suspended and not ended, so that a device can find its own as it closes.
//!
//! They are on doubly linked lists whose entries live in their nodes. Each thread of a pool puts
//! futures on a list of its own, so threads seldom meet on one.

use std::ptr::{self, NonNull};

use super::waker::Node;
use crate::pool::{Worker, context};
use crate::sync::spin_lock::SpinLock;
use crate::sync::{CachePadded, capacity, global};

const LISTS: usize = capacity(64, 1);

/// The newest entry, or null. Its lock guards `newer` and `older` of every entry on the list.
struct Head(*mut Entry);

// SAFETY: it is only an address, which is used under the lock on whichever thread holds that.
unsafe impl Send for Head {}

global! {
    static HEADS: [CachePadded<SpinLock<Head>>; LISTS] =
        std::array::from_fn(|_| CachePadded::new(SpinLock::new(Head(ptr::null_mut()))));
}

#[derive(Clone, Copy)]
pub(super) struct List(&'static SpinLock<Head>);

pub(super) struct Entry {
    node: Node,
    newer: *mut Entry,
    older: *mut Entry,
}

#[inline]
fn own_list() -> &'static SpinLock<Head> {
    let device = context::worker_device();
    let lane = context::with_worker(device, |worker| worker.map_or(0, Worker::lane_index));
    &HEADS[(lane + 8 * usize::from(device.index())) % LISTS]
}

/// # Safety
/// `entry` is valid for writes, is on no list, and is left alone where it is until `remove`.
/// `node` stays allocated until then.
#[inline]
pub(super) unsafe fn insert(entry: NonNull<Entry>, node: Node) -> List {
    let list = own_list();
    let mut head = list.lock();
    let (newer, older) = (ptr::null_mut(), head.0);
    // SAFETY: the entry is the caller's, and we hold the lock that keeps `older` on the list.
    unsafe {
        entry.write(Entry { node, newer, older });
        if !older.is_null() {
            (*older).newer = entry.as_ptr();
        }
    }
    head.0 = entry.as_ptr();
    List(list)
}

/// # Safety
/// `insert` was given the entry and returned `list`, and the entry has not been removed.
#[inline]
pub(super) unsafe fn remove(entry: NonNull<Entry>, list: List) {
    let mut head = list.0.lock();
    // SAFETY: we hold the lock of the entry's list, which keeps its neighbours there too.
    unsafe {
        let Entry { newer, older, .. } = entry.read();
        if !older.is_null() {
            (*older).newer = newer;
        }
        match newer.is_null() {
            true => head.0 = older,
            false => (*newer).older = older,
        }
    }
}

/// Calls `f` with each listed node, which is allocated during the call. It runs under a spin lock.
pub(super) fn visit(mut f: impl FnMut(Node)) {
    for head in HEADS.iter() {
        let head = head.lock();
        let mut rest = head.0;
        while !rest.is_null() {
            // SAFETY: we hold the lock that keeps the entry on the list.
            let Entry { node, older, .. } = unsafe { rest.read() };
            f(node);
            rest = older;
        }
    }
}
