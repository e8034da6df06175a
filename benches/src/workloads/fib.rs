//! The size and the answer of a doubly recursive Fibonacci.

use crate::measure::Field;

/// The argument whose number of forks is nearest to `usual`'s, scaled, and its Fibonacci number.
pub fn size(field: &mut Field, usual: u32) -> (u32, u64) {
    let golden_ratio = (1.0 + 5_f64.sqrt()) / 2.0;
    let n = (f64::from(usual) + field.scale.log(golden_ratio))
        .round()
        .max(2.0) as u32;
    let (answer, leaves) = (0..n).fold((0, 1), |(a, b), _| (b, a + b));
    field.units = leaves as usize - 1;
    (n, answer)
}
