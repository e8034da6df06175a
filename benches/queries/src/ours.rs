//! The project on asyncrt.

use std::hint::black_box;

use asyncrt::query::{Database, Db, Input};
use asyncrt::{CpuDevice, Result};

use crate::project::{self as plain, Engine, files_of, shape};

static TEXT: Input<u32, u64> = Input::new("text");
static CONFIG: Input<(), u64> = Input::new("config");

#[asyncrt::query]
fn setting(db: &Db) -> u64 {
    db.input(&CONFIG, &()).map_or(0, |config| config / 2)
}

#[asyncrt::query]
fn interface(db: &Db, file: u32) -> Result<u64> {
    let setting = if shape().shared_setting {
        *setting(db)?
    } else {
        0
    };
    Ok(plain::interface(
        *db.input(&TEXT, &file).ok_or("no such file")?,
        setting,
    ))
}

#[asyncrt::query]
fn check(db: &Db, file: u32) -> Result<u64> {
    let mut sum = *db.input(&TEXT, &file).ok_or("no such file")?;
    for import in shape().imports(file) {
        sum += interface(db, import)?;
    }
    Ok(sum)
}

#[asyncrt::query]
fn module(db: &Db, module: u32) -> Result<u64> {
    files_of(module).map(|file| check(db, file)).sum()
}

#[asyncrt::query]
fn project(db: &Db) -> Result<u64> {
    let modules: Vec<u32> = (0..shape().modules()).collect();
    db.map(&modules, |db, &index| module(db, index))
        .into_iter()
        .sum()
}

pub struct Ours {
    database: Database,
    _device: CpuDevice,
}

impl Engine for Ours {
    fn load(threads: usize, texts: &[u64]) -> Self {
        let builder = CpuDevice::builder();
        let builder = if threads == 1 {
            builder.single_threaded()
        } else {
            builder.threads(threads)
        };
        let device = builder.build().expect("the device opens");
        let database = Database::new(&device);
        database.edit(|edit| {
            (0..)
                .zip(texts)
                .for_each(|(file, &text)| edit.set(&TEXT, file, text))
        });
        Self {
            database,
            _device: device,
        }
    }

    fn set_text(&mut self, file: u32, text: u64) {
        self.database.edit(|edit| edit.set(&TEXT, file, text));
    }

    fn set_config(&mut self, config: u64) {
        self.database.edit(|edit| edit.set(&CONFIG, (), config));
    }

    fn project(&self) -> u64 {
        self.database
            .read(|db| project(db).copied())
            .expect("the project builds")
    }

    fn checks(&self, files: &[u32], passes: usize) -> u64 {
        self.database.read(|db| {
            let pass = |_| {
                black_box(files)
                    .iter()
                    .map(|&file| check(db, file).expect("it builds"))
                    .sum::<u64>()
            };
            (0..passes).map(pass).sum()
        })
    }
}
