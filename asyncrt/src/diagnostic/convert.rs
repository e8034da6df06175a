//! Turning other errors into diagnostics.

use std::error::Error;

use super::{Diagnostic, Result};

/// Lets `?` pass on an error of any type where a [`Diagnostic`] is expected.
///
/// ```
/// use asyncrt::OrDiagnostic;
///
/// fn check(port: u16) -> anyhow::Result<u16> {
///     anyhow::ensure!(port >= 1024, "port {port} is reserved");
///     Ok(port)
/// }
///
/// let device = asyncrt::CpuDevice::new()?;
/// let port = device.try_spawn(|| {
///     let port = "80".parse::<u16>().or_diagnostic()?;
///     check(port).or_diagnostic()
/// });
/// assert_eq!(device.wait(&port).unwrap_err().message(), "port 80 is reserved");
/// # Ok::<(), asyncrt::Diagnostic>(())
/// ```
pub trait OrDiagnostic<T> {
    /// Wraps the error, as [`Diagnostic::from_error`] does. It takes whatever converts to a boxed
    /// error: any error type, an `anyhow::Error`, an `eyre::Report` or a string.
    ///
    /// # Errors
    /// If `self` is one.
    fn or_diagnostic(self) -> Result<T>;
}

impl<T, E: Into<Box<dyn Error + Send + Sync>>> OrDiagnostic<T> for Result<T, E> {
    #[track_caller]
    fn or_diagnostic(self) -> Result<T> {
        // Not `map_err`, which would hide the caller's location.
        match self {
            Ok(value) => Ok(value),
            Err(error) => Err(Diagnostic::wrap(error.into().into())),
        }
    }
}

/// Nothing implements it. It is here so that a `?` which finds no conversion gets this hint.
#[diagnostic::on_unimplemented(
    message = "`{Self}` does not convert to a `Diagnostic` by itself",
    label = "to pass this error on, import `asyncrt::OrDiagnostic` and write `.or_diagnostic()?`"
)]
pub trait ConvertsToDiagnostic {
    fn convert(self) -> Diagnostic;
}

#[doc(hidden)]
impl<E: ConvertsToDiagnostic> From<E> for Diagnostic {
    fn from(error: E) -> Self {
        error.convert()
    }
}

impl From<&str> for Diagnostic {
    #[track_caller]
    fn from(message: &str) -> Self {
        Self::new(message)
    }
}

impl From<String> for Diagnostic {
    #[track_caller]
    fn from(message: String) -> Self {
        Self::new(message)
    }
}

impl From<&Diagnostic> for Diagnostic {
    fn from(diagnostic: &Diagnostic) -> Self {
        diagnostic.clone()
    }
}

impl From<std::io::Error> for Diagnostic {
    #[track_caller]
    fn from(error: std::io::Error) -> Self {
        Self::from_error(error)
    }
}

impl From<Box<dyn Error + Send + Sync>> for Diagnostic {
    #[track_caller]
    fn from(error: Box<dyn Error + Send + Sync>) -> Self {
        Self::wrap(error.into())
    }
}
