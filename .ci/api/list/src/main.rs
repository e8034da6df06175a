//! Lists the public API in a rustdoc JSON file, as `cargo public-api --omit blanket-impls` does.
//! That tool builds many more crates, a network client among them.

fn main() -> Result<(), Box<dyn std::error::Error>> {
    let json = std::env::args().nth(1).ok_or("usage: list-api JSON")?;
    let api = public_api::Builder::from_rustdoc_json(json).omit_blanket_impls(true);
    print!("{}", api.build()?);
    Ok(())
}
