//! `upcast` and `AsyncView`.

use crate::common::*;
use asyncrt::{AsyncValueRef, AsyncView, ErrorKind};
use asyncrt_tests::{Drops, panic_message};

trait Pass: Send + Sync {
    fn name(&self) -> String;
}

struct Inline(u32);
struct Fold;

impl Pass for Inline {
    fn name(&self) -> String {
        format!("inline {}", self.0)
    }
}

impl Pass for Fold {
    fn name(&self) -> String {
        "fold".into()
    }
}

#[test]
fn views_of_different_types_share_a_list() {
    everywhere(|device| {
        let passes: [AsyncView<dyn Pass>; 2] = [
            ready(device, Inline(3)).upcast::<dyn Pass>(|pass| pass),
            ready(device, Fold).upcast::<dyn Pass>(|pass| pass),
        ];
        assert_eq!(passes.map(|pass| pass.get().name()), ["inline 3", "fold"]);
    });
}

#[test]
fn a_view_of_a_pending_value_has_its_readers_and_waiters() {
    everywhere(|device| {
        let value = AsyncValueRef::<(u32, String)>::allocate(device);
        let view = value.clone().upcast::<str>(|pair| &pair.1);
        assert!(!view.is_ready() && view.try_get().is_none() && view.result().is_none());
        panic_message(|| view.get().len());

        let [a, b, c, d] = [(); 4].map(|()| promise(device));
        view.and_then_sync(|text| a.0.emplace(text.unwrap().to_owned()));
        view.and_then_async(|text| b.0.emplace(text.unwrap().to_owned()));
        view.clone()
            .and_then_sync_owned(|view| c.0.emplace(view.get().to_owned()));
        view.clone()
            .and_then_async_owned(|view| d.0.emplace(view.get().to_owned()));
        value.emplace((1, "text".into()));
        assert_eq!([a.1, b.1, c.1, d.1].map(finish), ["text"; 4]);
        assert!(view.is_available() && !view.is_error());
        assert_eq!((view.try_get(), view.device()), (Some("text"), device));
    });
}

#[test]
fn a_view_shows_the_value_s_error() {
    everywhere(|device| {
        let view = failed(device, "bad").upcast::<u32>(|n| n);
        assert!(view.is_error() && view.try_get().is_none());
        assert_eq!(view.result().map(outcome), Some(Err(ErrorKind::Failed)));
        assert_eq!(view.diagnostic().unwrap().message(), "bad");
    });
}

#[test]
fn a_view_is_a_counted_handle_that_keeps_the_whole_payload() {
    everywhere(|device| {
        let drops = Drops::new();
        let value = ready(device, (drops.token(), 1_u32));
        let view = value.clone().upcast::<u32>(|pair| &pair.1);
        assert_eq!(view.ref_count(), 2);
        drop(value.try_unwrap().unwrap_err());
        assert!(view.is_unique());
        assert_eq!((*view.get(), drops.count()), (1, 0));
        drop(view);
        assert_eq!(drops.count(), 1);
    });
}
