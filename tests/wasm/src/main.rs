//! Runs the one case that the host asks for. `run.mjs` is the host, and gives each case a new instance.

mod limits;
mod time;
mod work;

#[link(wasm_import_module = "host")]
unsafe extern "C" {
    /// The number of the case to run.
    safe fn case() -> usize;
    /// Gives the host a line of text: first the case's name, and then any panic's message.
    fn say(text: *const u8, len: usize);
}

fn tell_host(text: &str) {
    // SAFETY: the host only reads these bytes, during the call.
    unsafe { say(text.as_ptr(), text.len()) };
}

macro_rules! cases {
    ($($case:path),* $(,)?) => {
        &[$((stringify!($case), $case)),*]
    };
}

/// The host reads the names: see `run.mjs`.
const CASES: &[(&str, fn())] = cases![
    work::a_small_program_with_queries_and_an_edit,
    work::the_default_devices_are_single_threaded,
    work::values_and_long_chains,
    work::forks_loops_and_plans,
    work::scoped_values,
    work::futures_and_memo_tables,
    work::groups_limiters_and_blocking_tasks,
    work::rayon_runs_on_the_global_device,
    work::the_global_pool_may_be_built_on_the_current_thread,
    work::a_wait_runs_the_tasks_of_other_devices,
    work::closing_ends_a_future_that_always_yields,
    limits::threads_are_refused,
    limits::too_many_pools_are_refused,
    limits::a_wait_that_cannot_end_fails,
    limits::a_cycle_is_an_error,
    limits::deep_queries_fail,
    limits::deep_waits_fail,
    limits::deep_once_maps_fail,
    limits::large_frames_fail,
    limits::block_on_panics_with_cannot_end,
    limits::a_scope_ends_without_an_input_that_cannot_come,
    time::a_timed_wait_ends,
    time::timers_fire_or_say_why_not,
];

fn main() {
    std::panic::set_hook(Box::new(|panic| tell_host(&panic.to_string())));
    if let Some((name, run)) = CASES.get(case()) {
        tell_host(name);
        run();
    }
}
