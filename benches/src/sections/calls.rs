//! Each public call beside its peer, in each shape and from each place.

use super::table::{self, Table};
use crate::calls::{FEW, LEAF_NANOSECONDS, PLACES, Pools, SHAPES};
use crate::measure::Contestant;
use crate::options::Options;

pub fn print(options: &Options) {
    table::heading("Call by call");
    println!(
        "\nA cell is the peer's time ÷ asyncrt's, and asyncrt's time for each leaf of {} of work. \
         Bold is a loss. A flat call has all the leaves, a recursive one has {FEW} parts that make the \
         same call, and small ones have {FEW} leaves each, one after the other. \
         The outermost calls are made inside the pool, or outside it.",
        table::time(LEAF_NANOSECONDS),
    );
    let cases = || (PLACES.iter()).flat_map(|place| SHAPES.iter().map(move |shape| (shape, place)));
    let names = Vec::from_iter(cases().map(|(shape, place)| format!("{shape:?}, {place:?}")));
    let mut columns = vec![("Call", 23), ("Peer", 20)];
    columns.extend(names.iter().map(|name| (name.as_str(), 18)));
    let table = Table::new(&columns);

    let pools = Pools::leak(options.setting);
    for call in &options.calls {
        let cells = cases().map(|(shape, place)| {
            if !(call.shapes.contains(shape) && call.places.contains(place)) {
                return "-".into();
            }
            let times = pools.measure(call, *shape, *place);
            let ratio = times.ratio(Contestant::Rayon);
            let bold = if ratio < 0.995 { "**" } else { "" };
            let time = table::time(times.of(Contestant::Asyncrt).median());
            format!("{bold}{}{bold}, {time}", table::ratio(ratio))
        });
        let names = [format!("`{}`", call.name), call.peer.into()];
        table.row(names.into_iter().chain(cells));
    }
}
