use asyncrt::OnceMap;

fn a_result_outlives_the_table() -> u32 {
    let result = {
        let map = OnceMap::<u32, u32>::new("m");
        map.get_or_compute(&0, || Ok(1)).unwrap()
    };
    *result
}

fn a_value_outlives_what_it_borrows() {
    let map = OnceMap::<u32, &str>::new("m");
    {
        let text = String::new();
        _ = map.get_or_compute(&0, || Ok(&text));
    }
    _ = map.get(&0);
}

fn covariant_key<'a>(map: &'a OnceMap<&'static str, ()>) -> &'a OnceMap<&'a str, ()> {
    map
}

fn covariant_value<'a>(map: &'a OnceMap<(), &'static str>) -> &'a OnceMap<(), &'a str> {
    map
}

fn main() {}
