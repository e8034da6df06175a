//! A task group's flag and counts.

use asyncrt::TaskGroup;
use asyncrt::internals::closed_device;
use asyncrt_loom_tests::{Data, bounded, exhaustive, note, race, race3};

use crate::fixtures::{Value, chore, pending};

#[test]
fn cancel_against_asking() {
    exhaustive(|| {
        let (group, reason) = (TaskGroup::new(closed_device()), Data::new(0));
        race(
            || {
                reason.set(7);
                group.cancel();
            },
            || {
                if group.is_cancelled() {
                    assert_eq!(reason.get(), 7);
                    note("cancelled");
                }
            },
        );
    })
    .reaches(["cancelled"]);
}

#[test]
fn member_against_progress() {
    exhaustive(|| {
        let group = TaskGroup::new(closed_device());
        let (_, progress) = race(|| group.spawn(chore()), || group.progress());
        assert!(progress.done <= progress.total);
        note(["none done", "done"][progress.done]);
    })
    .reaches(["done", "none done"]);
}

#[test]
fn two_members_against_drained() {
    bounded(2, || {
        let group = TaskGroup::new(closed_device());
        let ((set_a, a), (set_b, b)) = (pending(), pending());
        let members = [a, b].map(|input| group.spawn_after(input, |data| Data::new(data.get())));
        let watch = || {
            let (members, chore) = (members.clone(), chore());
            group.drained().and_then_sync(move |_| {
                assert!(members.iter().all(Value::is_available));
                chore();
            });
        };
        race3(
            watch,
            || set_a.emplace(Data::new(1)),
            || set_b.emplace(Data::new(2)),
        );
    });
}
