use asyncrt::query::{Database, Db};

#[asyncrt::query]
fn answer(_: &Db) -> u32 {
    42
}

fn a_value_outlives_its_read(database: &Database) -> &u32 {
    database.read(|db| answer(db).unwrap())
}

fn a_value_leaves_by_a_capture(database: &Database) {
    let mut kept = None;
    database.read(|db| kept = answer(db).ok());
}

fn main() {}
