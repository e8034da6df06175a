//! The macros, documented here because their examples need this crate to run.

/// Turns a function of payloads into a function of async values.
///
/// Calling it returns an [`AsyncValueRef`](crate::AsyncValueRef) at once. The body runs as a task
/// on the first input's device when every input is ready, as with
/// [`spawn_after`](crate::DeviceRef::spawn_after): a failed input skips the body and passes its
/// error on, and a panic becomes the result's error.
///
/// | You write | Callers see |
/// |---|---|
/// | `x: &T` | an input, `x: &AsyncValueRef<T>` |
/// | `x: T` or `x: &'static T` | the same; it is moved into the task |
/// | `-> R` | `-> AsyncValueRef<R>` |
/// | `-> Result<R>`, or any `Result` whose error is `Into<Diagnostic>` | `-> AsyncValueRef<R>`, which an `Err` fails |
///
/// The function may be generic; the `Send`, `Sync` and `'static` bounds are added for you. It needs
/// at least one input, and cannot take `self`, `&mut T` or an unsized input such as `&str`.
///
/// ```
/// use asyncrt::{CpuDevice, Result};
///
/// #[asyncrt::dataflow]
/// fn area(sides: &(f64, f64), scale: &f64, label: String) -> Result<f64> {
///     if *scale < 0.0 {
///         return Err(format!("{label} has a negative scale").into());
///     }
///     Ok(sides.0 * sides.1 * scale)
/// }
///
/// let device = CpuDevice::new()?;
/// let sides = device.spawn(|| (3.0, 4.0));
/// let door = area(&sides, &device.spawn(|| 0.5), "the door".to_owned());
/// assert_eq!(*device.wait(&door)?, 6.0);
/// # Ok::<(), asyncrt::Diagnostic>(())
/// ```
#[doc(inline)]
pub use asyncrt_macros::dataflow;

/// Runs `main` with a device, and shuts the device down afterwards.
///
/// The function takes a [`DeviceRef`](crate::DeviceRef) or nothing, and may be `async`. It runs on
/// the main thread. `threads = N` sets the number of workers, which is otherwise one per CPU.
///
/// The program panics if the device cannot start, or if a task panicked and nothing saw it.
///
/// ```
/// use asyncrt::{DeviceRef, Result};
///
/// #[asyncrt::main(threads = 2)]
/// async fn main(device: DeviceRef) -> Result<()> {
///     let answer = device.spawn(|| 6 * 7).await?;
///     assert_eq!(*answer, 42);
///     Ok(())
/// }
/// ```
#[doc(inline)]
pub use asyncrt_macros::main;

/// Matches on the payload type of an [`AnyAsyncValueRef`](crate::AnyAsyncValueRef).
///
/// An arm is `pattern: Type => ..`, with an optional `if` guard, and its pattern meets a `&Type`.
/// The last arm must be `_`, which also takes a value that is pending or an error. The value is
/// only borrowed, and nothing blocks.
///
/// ```
/// use asyncrt::{AnyAsyncValueRef, CpuDevice, match_type};
///
/// fn describe(value: &AnyAsyncValueRef) -> String {
///     match_type!(value, {
///         n: i32 if *n < 0 => "a negative number".to_owned(),
///         n: i32 => format!("the number {n}"),
///         text: String => format!("{} bytes of text", text.len()),
///         _ => "something else".to_owned(),
///     })
/// }
///
/// let device = CpuDevice::new()?;
/// assert_eq!(describe(&AnyAsyncValueRef::create_ready(&device, 7)), "the number 7");
/// assert_eq!(describe(&AnyAsyncValueRef::create_ready(&device, 7.0)), "something else");
/// # Ok::<(), asyncrt::Diagnostic>(())
/// ```
#[doc(inline)]
pub use asyncrt_macros::match_type;

/// Turns a function into a [`Query`](crate::query::Query), whose results a database remembers.
///
/// The first parameter is `db: &Db`, and the others are the key. Callers pass the same arguments,
/// and get a `Result<&V>` that lasts as long as their read. The query itself is a static with the
/// function's name in capitals, for calls such as [`reports`](crate::query::Db::reports).
///
/// | You write | The static has |
/// |---|---|
/// | `x: T`, `x: &T` or `x: &'static U` | the key `T`, or `&'static U` |
/// | `x: &str`, `x: &[T]` or `x: &Path` | the key `String`, `Vec<T>` or `PathBuf` |
/// | several such parameters, or none | a tuple as its key, or `()` |
/// | `-> Result<V>`, any `Result` whose error is `Into<Diagnostic>`, or `-> V` | the value `V` |
///
/// Arguments are cloned only for a new key, and by-value ones for each run.
///
/// | Option | Meaning |
/// |---|---|
/// | `uncompared` | The value need not be `PartialEq`. See [`uncompared`](crate::query::Query::uncompared). |
/// | `on_cycle = function` | See [`on_cycle`](crate::query::Query::on_cycle). |
/// | `keep_at_most = N` | See [`keep_at_most`](crate::query::Query::keep_at_most). |
/// | `static = NAME` | Another name for the static. |
///
/// ```
/// use asyncrt::query::{Database, Db};
/// use asyncrt::{CpuDevice, Result};
///
/// #[asyncrt::query(keep_at_most = 100)]
/// fn repeat(db: &Db, text: &str, times: usize) -> Result<String> {
///     match times {
///         0 => Ok(String::new()),
///         _ => Ok(format!("{}{text}", repeat(db, text, times - 1)?)),
///     }
/// }
///
/// let device = CpuDevice::new()?;
/// let database = Database::new(&device);
/// assert_eq!(database.read(|db| repeat(db, "ab", 3).cloned())?, "ababab");
/// assert_eq!(database.stats_of(&REPEAT).runs, 4);
/// # Ok::<(), asyncrt::Diagnostic>(())
/// ```
#[cfg(feature = "query")]
#[doc(inline)]
pub use asyncrt_macros::query;

/// Runs a test on a pool, and then on [seeded](crate::DeviceBuilder::seeded) devices, each of which
/// runs the tasks in an order of its own.
///
/// The function takes a [`DeviceRef`](crate::DeviceRef) or nothing, may be `async`, and returns `()`
/// or a `Result<(), E>`. A panic, an error, a hang, or a task's panic that nothing saw fails the
/// test, and the message names the seed. Set `ASYNCRT_SEED` to that seed to run it alone.
///
/// | Option | Default | Meaning |
/// |---|---|---|
/// | `seeds` | 0 | how many seeded devices follow the pool, with seeds from 0 up |
/// | `threads` | 4 | the pool's workers |
/// | `timeout_secs` | 30 | how long one run may take before it counts as a hang |
///
/// `use asyncrt::*` imports this macro too, and makes a plain `#[test]` ambiguous. Import by name
/// in test modules.
///
/// ```test_harness
/// use asyncrt::{DeviceRef, Result};
///
/// #[asyncrt::test(seeds = 100)]
/// fn passes_commute(device: DeviceRef) -> Result<()> {
///     let source = device.spawn(|| 10);
///     let (doubled, negated) = (source.map(|n| n * 2), source.map(|n| -n));
///     let (one_way, other_way) = (doubled.map(|n| -n), negated.map(|n| n * 2));
///     assert_eq!(device.wait(&one_way)?, device.wait(&other_way)?);
///     Ok(())
/// }
/// ```
#[doc(inline)]
pub use asyncrt_macros::test;
