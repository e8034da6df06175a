//! Keys whose own code uses the memo.

use std::cell::RefCell;
use std::fmt;
use std::future::ready;
use std::hash::{Hash, Hasher};
use std::rc::Rc;

use asyncrt::{ErrorKind, Memo};
use asyncrt_tests::{error_kind, on_small_stack, panic_message, single_threaded};

type Hook = (&'static str, Rc<dyn Fn()>);

thread_local!(static HOOK: RefCell<Option<Hook>> = const { RefCell::new(None) });

/// Calls this thread's hook from the method that the hook names. Key 0 never does. All collide.
struct Key(u32);

impl Key {
    fn call_back(&self, method: &str) {
        let hook = HOOK.with_borrow(Option::clone);
        if let Some((_, hook)) = hook.filter(|hook| hook.0 == method && self.0 != 0) {
            hook();
        }
    }
}

impl PartialEq for Key {
    fn eq(&self, other: &Self) -> bool {
        other.call_back("eq");
        self.0 == other.0
    }
}

impl Eq for Key {}

impl Hash for Key {
    fn hash<H: Hasher>(&self, _: &mut H) {
        self.call_back("hash");
    }
}

impl Clone for Key {
    fn clone(&self) -> Self {
        self.call_back("clone");
        Self(self.0)
    }
}

impl fmt::Debug for Key {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        self.call_back("debug");
        self.0.fmt(f)
    }
}

impl Drop for Key {
    fn drop(&mut self) {
        self.call_back("drop");
    }
}

#[test]
fn any_of_a_keys_methods_may_use_the_memo() {
    on_small_stack(|| {
        for method in ["eq", "hash", "clone", "debug", "drop"] {
            let device = single_threaded();
            let memo = Memo::<Key, u32>::new(&device, "m");
            let (again, calls) = (memo.clone(), Rc::new(RefCell::new(0)));
            let counted = calls.clone();
            let hook = move || {
                again.get_or_spawn(&Key(0), || ready(Ok(again.len() as u32)));
                *counted.borrow_mut() += 1;
            };
            HOOK.set(Some((method, Rc::new(hook))));
            let again = memo.clone();
            let cycle = memo.get_or_spawn(&Key(1), || async move {
                Ok(*again.get(&Key(1)).unwrap().await?)
            });
            assert_eq!(error_kind(device.wait(&cycle)), ErrorKind::Cycle);
            device
                .wait(&memo.get_or_spawn(&Key(2), || ready(Ok(2))))
                .unwrap();
            assert!(memo.remove(&Key(2)).is_some());
            memo.retain(|key, _| key.0 == 0);
            assert!(*calls.borrow() > 0 && memo.len() == 1, "{method}");
            HOOK.set(None);
        }
    });
}

#[test]
fn one_that_always_does_gets_a_clear_panic_and_leaves_the_memo_whole() {
    on_small_stack(|| {
        for method in ["eq", "hash", "clone"] {
            let device = single_threaded();
            let memo = Memo::<Key, u32>::new(&device, "m");
            memo.get_or_spawn(&Key(1), || ready(Ok(1)));
            let again = memo.clone();
            let ask = Rc::new(move || drop(again.get_or_spawn(&Key(2), || ready(Ok(2)))));
            HOOK.set(Some((method, ask.clone())));
            let message = panic_message(&*ask);
            assert!(
                message.contains("a key of the memo `m` keeps calling back"),
                "{message}"
            );
            HOOK.set(None);
            ask();
            assert_eq!(memo.len(), 2);
        }
    });
}

#[test]
fn memos_whose_keys_own_the_previous_memo_are_dropped_on_a_small_stack() {
    #[derive(Clone, Debug)]
    struct Owner(#[expect(dead_code)] Option<Memo<Owner, asyncrt_tests::DropToken>>);
    impl PartialEq for Owner {
        fn eq(&self, _: &Self) -> bool {
            true
        }
    }
    impl Eq for Owner {}
    impl Hash for Owner {
        fn hash<H: Hasher>(&self, _: &mut H) {}
    }
    on_small_stack(|| {
        let (device, drops) = (single_threaded(), asyncrt_tests::Drops::new());
        let link = |previous, _| {
            let memo = Memo::new(&device, "m");
            device
                .wait(&memo.get_or_spawn(&Owner(previous), || ready(Ok(drops.token()))))
                .unwrap();
            Some(memo)
        };
        drop((0..5000).fold(None, link));
        assert_eq!((drops.count(), drops.alive()), (5000, 0));
    });
}
