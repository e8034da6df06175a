//! Tells the observers of the `profile` and `tracing` features about values and their tasks.

use crate::probe::probe;

/// Evaluates `$start`, which makes a task from the closure `$work` that runs after `$inputs`. Only if
/// the device is observed is the closure wrapped first, so no task, waiter or value grows otherwise.
macro_rules! observed {
    ($device:expr, $site:expr, $inputs:expr, $work:ident => $start:expr) => {
        #[allow(unused_labels, reason = "without the hooks")]
        'started: {
            $crate::probe::probe!(if $crate::probe::is_on($device) {
                break 'started $crate::probe::run_cold(move || {
                    let (receipt, $work) =
                        $crate::value::probes::after($device, $inputs, $site, $work);
                    $crate::value::probes::Made::note($start, receipt)
                });
            });
            let _ = $site;
            $start
        }
    };
}
pub(crate) use observed;

probe!([
    mod hooks;
    pub(crate) use hooks::{Made, Polled, after, consumed, producer, waiting};
]);
