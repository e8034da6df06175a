//! Runs the program from its command line to its output, on files in a scratch directory.

use std::fs;
use std::sync::mpsc;
use std::thread;
use std::time::Duration;

use clap::Parser;
use tempfile::TempDir;

use crate::{Options, Outcome, build, print};

const DEADLINE: Duration = Duration::from_secs(120);

#[derive(Debug, PartialEq)]
struct Run {
    failed: bool,
    out: String,
    err: String,
}

impl Run {
    fn of(outcome: &Outcome<'_>, list: bool) -> Self {
        let (mut out, mut err) = (Vec::new(), Vec::new());
        print(outcome, list, &mut out, &mut err).unwrap();
        let [out, err] = [out, err].map(|bytes| String::from_utf8(bytes).unwrap());
        let failed = !outcome.errors.is_empty();
        Self { failed, out, err }
    }
}

fn run(args: &[&str]) -> Run {
    let options = Options::try_parse_from(["protolink"].iter().chain(args)).unwrap();
    let (done, result) = mpsc::channel();
    thread::spawn(move || {
        let run = build(&options, |outcome| Run::of(&outcome, options.list));
        done.send(run.unwrap_or_else(|error| Run {
            failed: true,
            out: String::new(),
            err: format!("{error}\n"),
        }))
    });
    (result.recv_timeout(DEADLINE)).expect("the build hung or panicked")
}

/// Runs serially and on 1, 2 and 8 threads, which must all print the same.
fn run_all(args: &[&str]) -> Run {
    let serial = run(&[args, &["--serial"]].concat());
    for threads in ["1", "2", "8"] {
        let parallel = run(&[args, &["--threads", threads]].concat());
        assert_eq!(parallel, serial, "on {threads} threads");
    }
    serial
}

struct Tree(TempDir);

impl Tree {
    fn new(files: &[(impl AsRef<str>, impl AsRef<[u8]>)]) -> Self {
        let dir = TempDir::new().unwrap();
        for (name, text) in files {
            let path = dir.path().join(name.as_ref());
            fs::create_dir_all(path.parent().unwrap()).unwrap();
            fs::write(path, text).unwrap();
        }
        Self(dir)
    }

    fn path(&self, name: &str) -> String {
        self.0.path().join(name).to_str().unwrap().to_owned()
    }

    fn list(&self, input: &str) -> Run {
        run_all(&["--list", "-I", &self.path(""), &self.path(input)])
    }
}

#[track_caller]
fn assert_lists(run: Run, lines: &[&str]) {
    assert!(!run.failed, "{}", run.err);
    assert_eq!(run.out.lines().collect::<Vec<_>>(), lines);
}

#[track_caller]
fn assert_errors(run: Run, lines: &[&str]) {
    assert_eq!(run.err.lines().collect::<Vec<_>>(), lines);
    assert!(run.failed && run.out.is_empty(), "{run:?}");
}

/// A file that only imports, one per line. `"b c"` stands for `b.proto` and `c.proto`.
fn importer(name: &str, imports: &str) -> (String, String) {
    let line = |import| format!("import \"{import}.proto\";\n");
    let text = imports.split_whitespace().map(line).collect();
    (format!("{name}.proto"), text)
}

#[test]
fn links_the_sample() {
    assert_eq!(
        run_all(&[]).out,
        "input files: 3, with imports: 4, types: 6, names resolved: 10, longest import chain: 3\n"
    );
    assert_lists(
        run_all(&["--list"]),
        &[
            "shop.Money.currency shop.Money.Currency",
            "shop.catalog.Product.PriceByRegionEntry.value shop.Money",
            "shop.catalog.Product.accessories shop.catalog.Product",
            "shop.catalog.Product.price_by_region shop.catalog.Product.PriceByRegionEntry",
            "shop.orders.Order.Line.product shop.catalog.Product",
            "shop.orders.Order.lines shop.orders.Order.Line",
            "shop.orders.Order.placed google.protobuf.Timestamp",
            "shop.orders.Order.total shop.Money",
        ],
    );
}

#[test]
fn the_innermost_scope_wins() {
    let text = "package p.q;
        message T {}
        message q { message T {} }
        message M {
          message T {}
          optional T inner = 1;
          optional .p.q.T absolute = 2;
          optional q.T message_before_package = 3;
          optional p.q.T through_packages = 4;
          optional group G = 5 { optional T t = 1; }
          extensions 10 to 20;
        }
        extend M { optional T not_listed = 10; }";
    assert_lists(
        Tree::new(&[("a.proto", text)]).list(""),
        &[
            "p.q.M.G.t p.q.M.T",
            "p.q.M.absolute p.q.T",
            "p.q.M.g p.q.M.G",
            "p.q.M.inner p.q.M.T",
            "p.q.M.message_before_package p.q.q.T",
            "p.q.M.through_packages p.q.T",
        ],
    );
}

#[test]
fn every_use_of_a_type_is_checked() {
    let text = "message A { message B {} }
enum E { X = 0; }
message M {
  message A {}
  optional A.B hidden = 1;
  map<string, Lost> values = 2;
  extend Lost { optional Gone one = 1; optional int32 two = 2; }
}
service S {
  rpc Get(Lost) returns (E);
  rpc M(M) returns (A);
}";
    assert_errors(
        Tree::new(&[("a.proto", text)]).list(""),
        &[
            "a.proto:5:12: unknown type `A.B`",
            "a.proto:6:3: unknown type `Lost`",
            "a.proto:7:10: unknown type `Lost`",
            "a.proto:7:26: unknown type `Gone`",
            "a.proto:10:11: unknown type `Lost`",
            "a.proto:10:26: `E` is not a message",
            "a.proto:11:9: `M` is not a message",
        ],
    );
}

#[test]
fn only_public_imports_are_passed_on() {
    let tree = Tree::new(&[
        (
            "a.proto",
            "import 'b.proto'; message A { optional D d = 1; }",
        ),
        ("b.proto", "import public 'c.proto'; import 'e.proto';"),
        ("c.proto", "import public 'd.proto';"),
        ("d.proto", "message D { optional D not_an_input = 1; }"),
        ("e.proto", "message E {}"),
        (
            "f.proto",
            "import 'b.proto'; message F { optional E e = 1; }",
        ),
    ]);
    assert_lists(tree.list("a.proto"), &["A.d D"]);
    assert_errors(tree.list("f.proto"), &["f.proto:1:40: unknown type `E`"]);
}

#[test]
fn include_directories_come_before_built_in_files() {
    let user = "import 'google/protobuf/timestamp.proto'; import 'google/protobuf/any.proto';
        message A { optional google.protobuf.Extra e = 1; optional google.protobuf.Any a = 2; }";
    let own =
        "package google.protobuf; message Extra { extensions 5 [verification = UNVERIFIED]; }";
    let tree = Tree::new(&[("a.proto", user), ("google/protobuf/timestamp.proto", own)]);
    assert_lists(
        tree.list("a.proto"),
        &["A.a google.protobuf.Any", "A.e google.protobuf.Extra"],
    );
}

#[test]
fn a_message_may_be_named_map() {
    let text = "message map {}
        message M { optional map a = 1; map<int32, map> b = 2; oneof o { map c = 3; } }";
    assert_lists(
        Tree::new(&[("a.proto", text)]).list(""),
        &["M.BEntry.value map", "M.a map", "M.b M.BEntry", "M.c map"],
    );
}

#[test]
fn bad_imports_are_named() {
    let tree = Tree::new(&[
        ("a.proto", "import 'dep.proto';\nimport public 'dep.proto';"),
        ("b.proto", "import './dep.proto';"),
        ("c.proto", "import 'lite.proto';"),
        ("dep.proto", ""),
        ("lite.proto", "option optimize_for = LITE_RUNTIME;"),
    ]);
    assert_errors(
        tree.list(""),
        &[
            "a.proto:2:1: \"dep.proto\" is imported twice",
            "b.proto:1:8: cannot import './dep.proto': a path is relative to an include directory (-I), with no `.`, `..`, empty part or backslash",
            "c.proto:1:1: only a file with `optimize_for = LITE_RUNTIME` can import \"lite.proto\", which has it",
        ],
    );
}

#[test]
fn extendees_are_looked_up_among_all_names() {
    let text = "message A { extensions 5 to 6; }
message ByField { optional A A = 1;
  extend A { optional int32 x = 5; } }
message ByValue { enum E { A = 0; }
  extend A { optional int32 x = 5; } }
extend A { optional int32 outside = 7; }
extend A { optional int32 one = 6; optional int32 two = 6; }
extend Lost {}";
    assert_errors(
        Tree::new(&[("a.proto", text)]).list(""),
        &[
            "a.proto:3:10: `A` is not a message",
            "a.proto:5:10: `A` is not a message",
            "a.proto:6:8: `A` does not declare 7 as an extension number",
            "a.proto:7:8: `A` has two extensions numbered 6",
            "a.proto:8:1: an `extend` needs a field",
        ],
    );
}

#[test]
fn options_and_defaults_are_looked_up() {
    let text = "import 'google/protobuf/descriptor.proto';
extend google.protobuf.FieldOptions { optional int32 unit = 5000; }
enum E { X = 0; }
message M {
  option (unit) = 1;
  optional E good = 1 [(unit) = 1, default = X];
  optional E bad = 2 [(lost) = 1, default = Y];
}";
    assert_errors(
        Tree::new(&[("a.proto", text)]).list(""),
        &[
            "a.proto:5:3: `unit` does not extend `google.protobuf.MessageOptions`",
            "a.proto:7:12: `E` has no value `Y`",
            "a.proto:7:23: unknown option `(lost)`",
        ],
    );
}

#[test]
fn a_name_is_defined_once_in_a_build() {
    let tree = Tree::new(&[
        ("a.proto", "package p;\nmessage A {}\nenum E { A = 0; }"),
        ("b.proto", "package p;\nmessage A {}\nmessage q {}"),
        ("c.proto", "package p.q.r;"),
    ]);
    assert_errors(
        tree.list(""),
        &[
            "a.proto:3:10: `p.A` is defined twice",
            "b.proto:2:9: `p.A` is also defined in \"a.proto\"",
            "b.proto:3:9: `p.q` is also the name of a package",
        ],
    );
}

#[cfg(unix)]
#[test]
fn a_linked_file_has_the_link_s_name() {
    let tree = Tree::new(&[
        ("root/b.proto", "import 'a.proto';"),
        ("store/1.proto", "message A { optional A a = 1; }"),
    ]);
    let [root, a, b] = ["root", "root/a.proto", "root/b.proto"].map(|name| tree.path(name));
    std::os::unix::fs::symlink(tree.path("store/1.proto"), &a).unwrap();
    assert_lists(run_all(&["--list", "-I", &root, &a, &b]), &["A.a A"]);
}

#[test]
fn independent_errors_appear_once_and_cause_no_others() {
    let tree = Tree::new(&[
        (
            "broken.proto",
            "message B {\n  optional int32 = 1;\n}\nenum E { X = ; }",
        ),
        ("cut.proto", "message C {\n"),
        (
            "lost.proto",
            "import public 'nowhere.proto';\nmessage L { optional N n = 1; }",
        ),
        (
            "typo.proto",
            "import 'uses1.proto';\nmessage T { optional Typo t = 1; }",
        ),
        (
            "uses1.proto",
            "import 'broken.proto';\nmessage U { optional B b = 1; }",
        ),
        (
            "uses2.proto",
            "import 'broken.proto';\nimport 'lost.proto';\nimport 'nowhere.proto';",
        ),
    ]);
    assert_errors(
        tree.list(""),
        &[
            "broken.proto:2:18: expected an identifier, but found '='",
            "broken.proto:4:14: expected an integer, but found ';'",
            "cut.proto:1:12: expected a message field, oneof, reserved range, enum, message, option or '}', but reached end of file",
            "lost.proto:1:1: cannot find \"nowhere.proto\" in any include directory (-I)",
            "typo.proto:2:22: unknown type `Typo`",
            "uses2.proto:3:1: cannot find \"nowhere.proto\" in any include directory (-I)",
        ],
    );
}

#[test]
fn a_cycle_reads_the_same_from_any_of_its_files() {
    let tree = Tree::new(
        &[
            ("a", "ok c"),
            ("b", "a"),
            ("c", "b"),
            ("ok", ""),
            ("user", "c"),
        ]
        .map(|(name, imports)| importer(name, imports)),
    );
    for input in ["", "a.proto", "b.proto", "c.proto", "user.proto"] {
        assert_errors(
            tree.list(input),
            &["a.proto:2:1: import cycle: a.proto -> c.proto -> b.proto -> a.proto"],
        );
    }
}

#[test]
fn a_cycle_hides_no_other_error() {
    let mut files = [("a", "b gone c"), ("b", "a"), ("c", "b c")]
        .map(|(name, imports)| importer(name, imports));
    files[1].1 += "message B { optional Typo t = 1; }";
    assert_errors(
        Tree::new(&files).list("a.proto"),
        &[
            "a.proto:1:1: import cycle: a.proto -> b.proto -> a.proto",
            "a.proto:2:1: cannot find \"gone.proto\" in any include directory (-I)",
            "b.proto:2:22: unknown type `Typo`",
            "c.proto:2:1: import cycle: c.proto -> c.proto",
        ],
    );
}

#[test]
fn overlapping_cycles_read_the_same_on_any_schedule() {
    let mut random = fastrand::Rng::with_seed(1);
    for _ in 0..60 {
        // Every file imports another, so there is always a cycle.
        let files: Vec<_> = (0..12)
            .map(|file| {
                let imports = (0..random.usize(1..4)).map(|_| format!("{} ", random.usize(..12)));
                importer(&file.to_string(), &imports.collect::<String>())
            })
            .collect();
        let run = Tree::new(&files).list("");
        assert!(run.failed && run.err.contains("import cycle"), "{run:?}");
    }
}

#[test]
fn a_long_import_chain_needs_no_stack() {
    let mut files: Vec<_> = (0..5000)
        .map(|file| importer(&file.to_string(), &(file + 1).to_string()))
        .collect();
    files.push(importer("5000", ""));
    let tree = Tree::new(&files);
    assert!((tree.list("0.proto").err).ends_with("longest import chain: 5001\n"));

    fs::write(tree.path("5000.proto"), "import '0.proto';").unwrap();
    let run = tree.list("0.proto");
    assert_eq!(run.err.lines().count(), 1);
    assert_eq!(run.err.matches(" -> ").count(), 5001);
}

#[test]
fn windows_files_read_as_clean_ones() {
    let good = "syntax = 'proto3'; // note\n/* a\nb */\nmessage A {\n  A a = 1;\n}\n";
    let texts = [
        good,
        "message A { optional B b = 1; }\n",
        "\nmessage {\n",
        "message A {\n",
    ];
    for (index, text) in texts.into_iter().enumerate() {
        let clean = Tree::new(&[("a.proto", text)]).list("");
        assert_eq!(clean.failed, index > 0);
        let crlf = text.replace('\n', "\r\n");
        for saved in [format!("\u{feff}{text}"), format!("\u{feff}{crlf}"), crlf] {
            assert_eq!(Tree::new(&[("a.proto", saved)]).list(""), clean);
        }
    }
}

#[test]
fn bytes_that_are_not_utf8_are_allowed_only_in_comments() {
    let tree = Tree::new(&[
        (
            "a.proto",
            &b"// caf\xe9\nmessage A { optional A a = 1; }"[..],
        ),
        ("b.proto", &b"\nmessage Caf\xe9 {}"[..]),
    ]);
    assert_lists(tree.list("a.proto"), &["A.a A"]);
    assert_errors(tree.list("b.proto"), &["b.proto:2:12: invalid token"]);
}

#[test]
fn a_file_is_one_input_however_it_is_named() {
    let tree = Tree::new(&[
        ("dir/a.proto", "message A { optional A a = 1; }"),
        ("dir/notes.txt", "not a schema"),
    ]);
    let [root, dir, file] = ["", "dir", "dir/../dir/a.proto"].map(|name| tree.path(name));
    assert_lists(
        run_all(&["--list", "-I", &root, &dir, &file, "dir/a.proto"]),
        &["A.a A"],
    );
    assert_lists(run_all(&["--list", &dir, &file]), &["A.a A"]);
}

#[test]
fn bad_paths_are_named() {
    let tree = Tree::new(&[("one/a.proto", ""), ("two/a.proto", ""), ("docs/a.txt", "")]);
    let [one, two, docs, gone] = ["one", "two", "docs", "gone"].map(|name| tree.path(name));
    for (args, expected) in [
        (&[&*gone][..], "gone: "),
        (&["-I", &gone, &one], "gone: "),
        (&[&docs], "docs: there are no .proto files here"),
        (&["-I", &one, "-I", &two, &two], "a.proto: hidden by "),
    ] {
        let run = run_all(args);
        assert!(
            run.failed && run.err.contains(expected),
            "{args:?}: {run:?}"
        );
    }
}

#[test]
fn fail_fast_stops_at_a_real_error() {
    let files: Vec<_> = (0..200)
        .map(|file| (format!("{file}.proto"), "junk"))
        .collect();
    let tree = Tree::new(&files);
    let all = tree.list("").err;
    assert_eq!(all.lines().count(), 200);
    for mode in ["--serial", "--threads=1", "--threads=8"] {
        let run = run(&["--fail-fast", mode, &tree.path("")]);
        assert!(run.failed);
        // Each thread can finish the file that it is on.
        assert!(
            (1..=8).contains(&run.err.lines().count()),
            "{mode}: {run:?}"
        );
        assert!(
            run.err.lines().all(|line| all.contains(line)),
            "{mode}: {run:?}"
        );
    }
    assert_eq!(run_all(&["--fail-fast"]), run_all(&[]));
}

#[test]
fn trace_is_written_or_names_its_feature() {
    let dir = TempDir::new().unwrap();
    let path = dir.path().join("trace.json");
    let run = run(&["--trace", path.to_str().unwrap()]);
    if cfg!(feature = "profile") {
        assert!(!run.failed, "{run:?}");
        let trace = fs::read_to_string(path).unwrap();
        assert!(trace.contains(r#"link(\"orders.proto\")"#), "{trace}");
    } else {
        assert!(
            run.failed && run.err.contains("`profile` feature"),
            "{run:?}"
        );
    }
}

#[cfg(not(feature = "query"))]
#[test]
fn watch_names_its_feature() {
    let run = run(&["--watch"]);
    assert!(run.failed && run.err.contains("`query` feature"), "{run:?}");
}

#[cfg(feature = "query")]
mod watching;

/// Each verdict is that of `protoc` 3.21.
#[test]
fn odd_names_are_accepted_and_refused_as_by_protoc() {
    let options = "import 'google/protobuf/descriptor.proto';";
    let proto3 = "syntax = 'proto3';";
    let accepted = [
        format!("{proto3} message map {{}} message M {{ map /* a */ m = 1; map // b\n n = 2; }}"),
        format!("{proto3} message M {{ optional int32 _a = 1; int32 X_a = 2; }}"),
        format!(
            "{options} extend google.protobuf.ExtensionRangeOptions {{ optional int32 o = 5000; }}
            message M {{ extensions 0x5 [(o) = 1]; }}"
        ),
    ];
    let refused = [
        &format!(
            "{options} package my.protobuf; message FileOptions {{ extensions 1 to max; }}
            extend my.protobuf.FileOptions {{ optional int32 o = 5000; }} option (o) = 1;"
        ),
        "message M { map<string, int32> foo_bar = 1; repeated FooBarEntry foobar = 2; }",
        "message M { message E { option map_entry = true; } optional E x = 1; }",
        "message group {} message M { map<string, group> a = 1; }",
        "\u{feff}\u{feff}message M {}",
    ];
    let fails = |text: &str| Tree::new(&[("a.proto", text)]).list("").failed;
    accepted
        .iter()
        .for_each(|text| assert!(!fails(text), "{text}"));
    refused
        .iter()
        .for_each(|text| assert!(fails(text), "{text}"));
}
