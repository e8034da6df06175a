//! Races and time limits whose result nobody wants any more.
//!
//! Such a result has a producer, so its last handle goes unnoticed, and the race would stay on its
//! inputs for as long as they are pending. So the undecided ones are kept on lists, and a list is
//! checked whenever it has doubled. They are listed by their results' addresses, so that one which
//! leaves leads to those that only it wanted.

use std::sync::Weak;

use hashbrown::HashMap;

use crate::sync::{Arc, CachePadded, Mutex, capacity, global};

const LISTS: usize = capacity(16, 1);
/// A shorter list is not worth checking.
const SHORT: usize = 16;

/// A consumer that does nothing but pass an outcome on to its result.
pub(super) trait Consumer: Send + Sync + 'static {
    /// Leaves its inputs, if its result has no handle and no waiter, and adds their addresses to `left`.
    fn leave_if_unwanted(&self, left: &mut Vec<usize>);
}

#[derive(Default)]
struct List {
    by_address: HashMap<usize, Weak<dyn Consumer>>,
    /// How many have been added since the last check, and how many there were then.
    added: usize,
    checked: usize,
}

global! {
    static UNDECIDED: [CachePadded<Mutex<List>>; LISTS] = Default::default();
}

/// Neighbours in memory mostly come from one thread, and share a list.
fn list(address: usize) -> &'static Mutex<List> {
    &UNDECIDED[(address >> 20) % LISTS]
}

/// Lists a consumer, before it can be decided. `address` is its result's.
pub(super) fn watch(address: usize, consumer: &Arc<impl Consumer>) {
    let mut list = list(address).lock();
    list.added += 1;
    let mut to_check = Vec::new();
    if list.added > SHORT.max(list.checked) {
        to_check.extend(list.by_address.values().cloned());
        (list.added, list.checked) = (0, to_check.len() / 2);
    }
    list.by_address
        .insert(address, Arc::downgrade(consumer) as _);
    drop(list);
    for consumer in to_check.iter().filter_map(Weak::upgrade) {
        check(&*consumer);
    }
}

/// Has `consumer` leave if it is unwanted, and then each that only it wanted, and so on.
pub(super) fn check(consumer: &dyn Consumer) {
    let mut left = Vec::new();
    consumer.leave_if_unwanted(&mut left);
    while let Some(address) = left.pop() {
        let producer = list(address).lock().by_address.get(&address).cloned();
        if let Some(producer) = producer.and_then(|it| it.upgrade()) {
            producer.leave_if_unwanted(&mut left);
        }
    }
}

/// Takes a consumer that has been decided off its list, while it still has its result.
pub(super) fn forget(address: usize) {
    let List {
        by_address,
        checked,
        ..
    } = &mut *list(address).lock();
    by_address.remove(&address);
    *checked = by_address.len().min(*checked);
    if by_address.capacity() > 8 * by_address.len().max(SHORT) {
        by_address.shrink_to(2 * by_address.len());
    }
}
