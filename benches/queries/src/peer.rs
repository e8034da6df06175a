//! The project on salsa. Its ids are the keys, and the lists of them, which never change, are kept
//! beside the storage, where reading them costs no tracking.

use std::hint::black_box;
use std::sync::Arc;

use rayon::prelude::*;
use salsa::{Durability, Setter};

use crate::project::{self as plain, Engine, files_of, shape};

#[salsa::input]
struct File {
    #[returns(copy)]
    text: u64,
    #[returns(copy)]
    index: u32,
}

#[salsa::input]
struct Module {
    #[returns(copy)]
    index: u32,
}

#[salsa::input]
struct Config {
    #[returns(copy)]
    value: u64,
}

#[derive(Default)]
struct Ids {
    files: Vec<File>,
    modules: Vec<Module>,
    config: Option<Config>,
}

#[salsa::db]
#[derive(Clone, Default)]
struct Storage {
    storage: salsa::Storage<Self>,
    ids: Arc<Ids>,
}

#[salsa::db]
impl salsa::Database for Storage {}

#[salsa::db]
trait Db: salsa::Database {
    fn ids(&self) -> &Ids;
}

#[salsa::db]
impl Db for Storage {
    fn ids(&self) -> &Ids {
        &self.ids
    }
}

#[salsa::tracked(returns(copy))]
fn setting(db: &dyn Db, config: Config) -> u64 {
    config.value(db) / 2
}

#[salsa::tracked(returns(copy))]
fn interface(db: &dyn Db, file: File) -> u64 {
    let setting = if shape().shared_setting {
        setting(db, db.ids().config.unwrap())
    } else {
        0
    };
    plain::interface(file.text(db), setting)
}

#[salsa::tracked(returns(copy))]
fn check(db: &dyn Db, file: File) -> u64 {
    let (files, mut sum) = (&db.ids().files, file.text(db));
    for import in shape().imports(file.index(db)) {
        sum += interface(db, files[import as usize]);
    }
    sum
}

#[salsa::tracked(returns(copy))]
fn module(db: &dyn Db, module: Module) -> u64 {
    let files = &db.ids().files;
    files_of(module.index(db))
        .map(|file| check(db, files[file as usize]))
        .sum()
}

#[salsa::tracked(returns(copy))]
fn project(db: &dyn Db, _: Config) -> u64 {
    db.ids().modules.iter().map(|&it| module(db, it)).sum()
}

pub struct Salsa {
    db: Storage,
    pool: Option<rayon::ThreadPool>,
}

impl Engine for Salsa {
    fn load(threads: usize, texts: &[u64]) -> Self {
        let mut db = Storage::default();
        let file = |(index, &text)| {
            File::builder(text, index)
                .index_durability(Durability::NEVER_CHANGE)
                .new(&db)
        };
        let module = |index| {
            Module::builder(index)
                .durability(Durability::NEVER_CHANGE)
                .new(&db)
        };
        let ids = Ids {
            files: (0..).zip(texts).map(file).collect(),
            modules: (0..shape().modules()).map(module).collect(),
            config: Some(Config::new(&db, 0)),
        };
        db.ids = Arc::new(ids);
        let pool =
            (threads > 1).then(|| rayon::ThreadPoolBuilder::new().num_threads(threads).build());
        Self {
            db,
            pool: pool.map(|pool| pool.expect("the pool starts")),
        }
    }

    fn set_text(&mut self, file: u32, text: u64) {
        let file = self.db.ids.files[file as usize];
        file.set_text(&mut self.db).to(text);
    }

    fn set_config(&mut self, value: u64) {
        let config = self.db.ids.config.unwrap();
        config.set_value(&mut self.db).to(value);
    }

    /// A salsa query cannot fork. With a pool, the modules are first built on clones of the handle.
    fn project(&self) -> u64 {
        if let Some(pool) = &self.pool {
            let (db, modules) = (self.db.clone(), &self.db.ids.modules);
            pool.install(move || {
                modules
                    .par_iter()
                    .for_each_with(db, |db, &it| _ = module(db, it))
            });
        }
        project(&self.db, self.db.ids.config.unwrap())
    }

    fn checks(&self, files: &[u32], passes: usize) -> u64 {
        let files: Vec<File> = files
            .iter()
            .map(|&file| self.db.ids.files[file as usize])
            .collect();
        let pass = |_| {
            black_box(&files)
                .iter()
                .map(|&file| check(&self.db, file))
                .sum::<u64>()
        };
        // Inside a query the database is attached to the thread already.
        salsa::attach(&self.db, || (0..passes).map(pass).sum())
    }
}
