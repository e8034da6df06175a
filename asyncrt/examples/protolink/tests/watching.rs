//! `--watch` on a copy of the sample. `.ci/check-watch` does the same on a large project.

use std::sync::mpsc::{self, Receiver};
use std::{fs, thread};

use clap::Parser;

use super::{DEADLINE, Run, Tree, importer, run};
use crate::sources::SAMPLE;
use crate::{Options, watch};

struct Watched {
    args: Vec<String>,
    builds: Receiver<Run>,
    tree: Tree,
}

impl Watched {
    /// The include directories are `first`, which has no schema, and `shop`. The watch never ends.
    fn new(input: &str) -> Self {
        let tree = Tree::new(&SAMPLE.map(|(name, text)| (format!("shop/{name}"), text)));
        fs::create_dir(tree.path("first")).unwrap();
        let [first, shop, input] = ["first", "shop", input].map(|name| tree.path(name));
        let args = ["--list", "--threads=2", "-I", &first, "-I", &shop, &input].map(String::from);
        let words = ["protolink", "--watch"]
            .into_iter()
            .chain(args.iter().map(|it| &**it));
        let options = Options::try_parse_from(words).unwrap();
        let (built, builds) = mpsc::channel();
        thread::spawn(move || {
            watch::run(
                &options,
                |it| _ = built.send(Run::of(&it, options.list)),
                drop,
            )
        });
        let watched = Self {
            args: args.into(),
            builds,
            tree,
        };
        assert!(!watched.agrees("the start").failed);
        watched
    }

    /// Waits for a build that prints what a fresh run does. On a busy machine an edit of several
    /// steps can be seen halfway, so another may come first.
    fn agrees(&self, after: &str) -> Run {
        let fresh = run(&Vec::from_iter(self.args.iter().map(|it| &**it)));
        let mut last = None;
        while last.as_ref() != Some(&fresh) {
            let built = self.builds.recv_timeout(DEADLINE);
            last =
                Some(built.unwrap_or_else(|_| panic!("after {after}: {last:?} is not {fresh:?}")));
        }
        fresh
    }

    fn write(&self, name: &str, text: &str) -> Run {
        fs::write(self.tree.path("new"), text).unwrap();
        self.rename("new", name)
    }

    fn rename(&self, from: &str, to: &str) -> Run {
        fs::rename(self.tree.path(from), self.tree.path(to)).unwrap();
        self.agrees(&format!("moving {from} to {to}"))
    }
}

#[test]
fn seeded_edits_give_a_fresh_run_s_output() {
    let watched = Watched::new("shop");
    let mut random = fastrand::Rng::with_seed(1);
    let mut failed = 0;
    for _ in 0..40 {
        let (name, text) = SAMPLE[random.usize(..SAMPLE.len())];
        let name = format!("shop/{name}");
        let run = match random.u8(..10) {
            0 => watched.write(&name, &text.replacen("message ", "message Renamed", 1)),
            1 => watched.write(&name, &format!("{text}import 'orders.proto';")),
            2 => watched.write(&name, &format!("{text}message {{")),
            3 if fs::exists(watched.tree.path(&name)).unwrap() => watched.rename(&name, "deleted"),
            4 => watched.write(&name, &format!("\u{feff}{}", text.replace('\n', "\r\n"))),
            _ => watched.write(
                &name,
                &format!("{}{text}", "//\n".repeat(random.usize(..9))),
            ),
        };
        failed += usize::from(run.failed);
    }
    assert!((5..35).contains(&failed), "{failed} builds had errors");
}

#[test]
fn files_and_directories_come_and_go() {
    let watched = Watched::new("shop");
    let (_, text) = importer("", "sub/a");
    assert!(watched.write("shop/user.proto", &text).failed);
    fs::create_dir(watched.tree.path("made")).unwrap();
    fs::write(watched.tree.path("made/a.proto"), "").unwrap();
    assert!(!watched.rename("made", "shop/sub").failed);
    assert!(watched.write("shop/sub/a.proto", "junk").failed);
    assert!(!watched.write("shop/sub/a.proto", "").failed);
    assert!(watched.rename("shop/sub", "shop/other").failed);
    assert!(!watched.rename("shop/other", "shop/sub").failed);

    assert!(
        watched
            .write("first/money.proto", "")
            .err
            .contains("hidden by")
    );
    assert!(!watched.rename("first/money.proto", "deleted").failed);

    assert!(watched.rename("shop", "away").failed);
    assert!(!watched.rename("away", "shop").failed);
    assert!(watched.write("shop/money.proto", "junk").failed);
}

#[test]
fn a_named_input_can_go_and_come_back() {
    let watched = Watched::new("shop/orders.proto");
    assert!(watched.rename("shop/orders.proto", "away").failed);
    assert!(!watched.rename("away", "shop/orders.proto").failed);
}
