#![allow(unused)]
use asyncrt::query::Db;
use asyncrt::{Result, query};

#[query(cached)]
fn unknown_option(db: &Db) {}

#[query(keep_at_most)]
fn no_value(db: &Db) {}

#[query(uncompared, uncompared)]
fn twice(db: &Db) {}

#[query]
struct NotAFunction;

#[query]
async fn asynchronous(db: &Db<'_>) {}

#[query]
unsafe fn not_safe(db: &Db) {}

#[query]
fn generic<T>(db: &Db, key: T) {}

#[query]
fn no_parameters() {}

#[query]
fn key_first(key: u32, db: &Db) {}

#[query]
fn mutable_key(db: &Db, key: &mut u32) {}

#[query]
fn borrowing_key(db: &Db, key: &[&str]) {}

#[query]
fn opaque_key(db: &Db, key: impl Copy) {}

#[query]
fn conditional_key(db: &Db, #[cfg(all())] key: u32) {}

#[query]
fn borrowing_value<'db>(db: &Db<'db>) -> Result<&'db str> {
    Ok("")
}

#[query]
fn opaque_value(db: &Db) -> Result<impl Copy> {
    Ok(0)
}

fn main() {}
