//! Why a query ran, in one word: the id of the read that had changed, or one of these markers.

use super::trace::FIRST_ID;

pub(super) const FIRST_RUN: u32 = 0;
pub(super) const INVALIDATED: u32 = 1;
pub(super) const EVICTED: u32 = 2;
/// It joined a cycle or left one.
pub(super) const CYCLE: u32 = 3;
/// The read that had changed has been collected since.
pub(super) const FORGOTTEN: u32 = 4;

const _: () = assert!(FORGOTTEN < FIRST_ID);
