//! Efficiency by task size: how finely work can be cut before the runtime's own cost takes over.

use std::fmt::{self, Display};
use std::fs;

use super::chart::{self, Panel};
use super::table::{self, Table};
use crate::measure::{Contestant, Field, Setting};
use crate::options::Options;
use crate::work::Work;
use crate::workloads::imports::Imports;
use crate::workloads::tree::Tree;
use crate::workloads::wavefront::Wavefront;
use crate::{flow, process};

/// Task sizes, in nanoseconds.
const SIZES: [f64; 10] = [1e2, 2e2, 5e2, 1e3, 2e3, 5e3, 1e4, 2e4, 5e4, 1e5];
const MOST_NODES: f64 = 65_536.0;
/// Graphs of long tasks are made smaller, to give each worker about this many nanoseconds of work.
const WORK_PER_WORKER: f64 = 35e6;
const LEVELS: [f64; 2] = [0.5, 0.9];
const CONTESTANTS: [Contestant; 4] = [
    Contestant::Asyncrt,
    Contestant::RayonNodes,
    Contestant::FixedRayon,
    Contestant::Tokio,
];

pub fn print(options: &Options) {
    let setting = options.setting;
    table::heading("Task size");
    println!(
        "\nThe smallest task at which each reaches an efficiency, interpolated between {} sizes. \
         A graph has about {:.0} nodes, or fewer where that is over {} of work a worker; \
         the import graph is at least one whole copy. \
         The wavefront starts once built, and the other two while they are built.",
        SIZES.len(),
        MOST_NODES * setting.scale,
        table::time(WORK_PER_WORKER * setting.scale),
    );
    let names = CONTESTANTS.map(|who| who.to_string());
    let mut columns = vec![("Graph", 20), ("Efficiency", 0)];
    columns.extend(names.iter().map(|name| (name.as_str(), 11)));
    let table = Table::new(&columns);

    let mut panels = Vec::new();
    let mut add = |title, enter: &dyn Fn(&mut Field, usize, Work)| {
        let panel = measure(title, setting, enter);
        for level in LEVELS {
            table.row(row(&panel, level));
        }
        panels.push(panel);
    };
    add("wavefront", &|field, nodes, work| {
        flow::enter(field, Wavefront::with_nodes(nodes), work)
    });
    add("reduction tree", &|field, nodes, work| {
        flow::enter(field, Tree::with_nodes(nodes), work)
    });
    let title = "google/cloud imports";
    match Imports::load() {
        Ok(imports) => add(title, &|field, nodes, work| {
            flow::enter(field, imports.with_nodes(nodes), work)
        }),
        Err(reason) => table.row([title.into(), format!("not run: {reason}")]),
    }

    let path = process::workspace().join(&options.chart);
    let directory = path.parent().expect("the chart's path names a file");
    fs::create_dir_all(directory)
        .and_then(|()| fs::write(&path, chart::svg(&panels, setting.workers)))
        .unwrap_or_else(|error| panic!("cannot write {}: {error}", path.display()));
    println!("\nThe chart is in `{}`.", options.chart.display());
}

/// The import graph on borrowed data, beside fixed rayon. The plan's time includes making it.
pub fn print_imports(options: &Options) {
    const LEVEL: f64 = 0.9;
    table::heading("The import graph on borrowed data");
    let imports = match Imports::load() {
        Ok(imports) => imports,
        Err(reason) => return println!("\nNot run: {reason}"),
    };
    let who = [Contestant::FixedRayon, Contestant::Plan, Contestant::Scoped];
    let curves = curves(who, options.setting, &|field, nodes, work| {
        imports.with_nodes(nodes).enter(field, work)
    });
    let table = Table::new(&[
        ("Contestant", 14),
        ("90% at", 12),
        ("Fixed rayon's ÷ this", 0),
        ("Efficiency by size", 0),
    ]);
    let peer = Crossing::find(&curves[0].1, LEVEL);
    for (who, points) in &curves {
        let crossing = Crossing::find(points, LEVEL);
        let ratio = peer.at_least / crossing.at_most;
        let efficiencies = Vec::from_iter(points.iter().map(|point| table::percent(point.1)));
        table.row([
            who.to_string(),
            crossing.to_string(),
            table::ratio(ratio),
            efficiencies.join(" "),
        ]);
    }
}

fn measure(
    title: &'static str,
    setting: Setting,
    enter: &dyn Fn(&mut Field, usize, Work),
) -> Panel {
    let curves = curves(CONTESTANTS, setting, enter);
    Panel { title, curves }
}

/// Each contestant's efficiency at each task size.
fn curves<const N: usize>(
    contestants: [Contestant; N],
    setting: Setting,
    enter: &dyn Fn(&mut Field, usize, Work),
) -> [(Contestant, Vec<(f64, f64)>); N] {
    let wanted = [&contestants[..], &[Contestant::Serial]].concat();
    let mut curves = contestants.map(|who| (who, Vec::new()));
    for size in SIZES {
        let nodes = MOST_NODES.min(WORK_PER_WORKER * setting.workers as f64 / size) * setting.scale;
        let mut field = Field::new(setting, Some(&wanted));
        enter(&mut field, nodes.ceil() as usize, Work::lasting(size));
        let times = field.measure();
        for (who, points) in &mut curves {
            points.push((size, times.efficiency(*who)));
        }
    }
    curves
}

fn row(panel: &Panel, level: f64) -> Vec<String> {
    let crossings = panel
        .curves
        .each_ref()
        .map(|(_, points)| Crossing::find(points, level));
    let mut cells = vec![panel.title.into(), format!("{:.0}%", 100.0 * level)];
    cells.extend(crossings.iter().map(Crossing::to_string));
    cells
}

/// The task size at which a curve first reaches a level. The bounds differ if that is outside the sweep.
#[derive(Clone, Copy)]
struct Crossing {
    at_least: f64,
    at_most: f64,
}

impl Crossing {
    /// Interpolates on the chart's axes: linear in efficiency, logarithmic in size.
    fn find(points: &[(f64, f64)], level: f64) -> Self {
        match points
            .iter()
            .position(|&(_, efficiency)| efficiency >= level)
        {
            None => Self {
                at_least: points[points.len() - 1].0,
                at_most: f64::INFINITY,
            },
            Some(0) => Self {
                at_least: 0.0,
                at_most: points[0].0,
            },
            Some(index) => {
                let ((small, low), (large, high)) = (points[index - 1], points[index]);
                let size = small * (large / small).powf((level - low) / (high - low));
                Self {
                    at_least: size,
                    at_most: size,
                }
            }
        }
    }
}

impl Display for Crossing {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        if self.at_most.is_infinite() {
            write!(f, "over {}", table::time(self.at_least))
        } else if self.at_least == 0.0 {
            write!(f, "≤ {}", table::time(self.at_most))
        } else {
            f.write_str(&table::time(self.at_most))
        }
    }
}

#[test]
fn crossings_are_interpolated_inside_the_sweep_and_bounded_outside() {
    let crossing = |level| Crossing::find(&[(1e2, 0.25), (1e4, 0.75)], level).to_string();
    assert_eq!(crossing(0.2), "≤ 100 ns");
    assert_eq!(crossing(0.5), "1.00 µs");
    assert_eq!(crossing(0.9), "over 10.0 µs");
}
