//! `#[main]` and `#[test]`: functions that are handed a device.

mod emit;
mod parse;
mod validate;

use proc_macro2::TokenStream;

#[derive(Clone, Copy, PartialEq, Eq)]
pub(crate) enum Kind {
    Main,
    Test,
}

impl Kind {
    fn name(self) -> &'static str {
        match self {
            Self::Main => "#[asyncrt::main]",
            Self::Test => "#[asyncrt::test]",
        }
    }

    /// The options, in the order in which the library's function takes them.
    fn options(self) -> &'static [&'static str] {
        match self {
            Self::Main => &["threads"],
            Self::Test => &["threads", "seeds", "timeout_secs"],
        }
    }
}

pub(crate) fn expand(kind: Kind, options: TokenStream, item: TokenStream) -> TokenStream {
    let entry = parse::parse(kind, options, item.clone());
    match entry.and_then(|entry| validate::validate(&entry).map(|()| entry)) {
        Ok(entry) => emit::emit(entry),
        Err(error) => TokenStream::from_iter([error.into_compile_error(), emit::stand_in(item)]),
    }
}
