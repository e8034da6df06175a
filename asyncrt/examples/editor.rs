//! An editor's loop: an edit cancels the running build, and the next build reuses every file that
//! did not change.
//!
//! A `Memo` does not know what a result was computed from, so the editor removes the entries that an
//! edit makes stale. Here that is only the edited file's.

use std::collections::BTreeMap;
use std::sync::{Arc, Mutex};

use asyncrt::{AsyncValueRef, CpuDevice, DeviceRef, ErrorKind, Memo, Result, TaskGroup};

struct Editor {
    device: DeviceRef,
    /// A file's text is pending while it is being loaded.
    files: BTreeMap<String, AsyncValueRef<String>>,
    word_counts: Memo<String, usize>,
    /// The current build. Cancelling is permanent, so each build has a group of its own.
    group: TaskGroup,
    /// The files that were really counted, to show what is reused.
    counted: Arc<Mutex<Vec<String>>>,
}

impl Editor {
    fn count_words(&self, name: &str) -> AsyncValueRef<usize> {
        self.word_counts.get_or_spawn_in(&self.group, name, || {
            let (text, counted) = (self.files[name].clone(), self.counted.clone());
            let name = name.to_owned();
            async move {
                let words = text.await?.split_whitespace().count();
                counted.lock().unwrap().push(name);
                Ok(words)
            }
        })
    }

    fn build(&self) -> AsyncValueRef<usize> {
        let counts: Vec<_> = self
            .files
            .keys()
            .map(|name| self.count_words(name))
            .collect();
        self.group.spawn_after(counts, |counts| counts.iter().sum())
    }

    fn edit(&mut self, name: &str, text: &str) -> Result<()> {
        // Finished counts stay in the memo, and cancelled ones are forgotten. Draining waits only
        // for steps that are running right now, after which nothing of the old build is left.
        self.group.cancel();
        self.device.wait(&self.group.drained())?;
        self.group = TaskGroup::new(self.device);

        let text = AsyncValueRef::create_ready(self.device, text.to_owned());
        self.files.insert(name.to_owned(), text);
        self.word_counts.remove(name);
        Ok(())
    }

    fn take_counted(&self) -> Vec<String> {
        let mut names = std::mem::take(&mut *self.counted.lock().unwrap());
        names.sort();
        names
    }
}

fn main() -> Result<()> {
    let device = CpuDevice::new()?;
    let loaded = |text: &str| AsyncValueRef::create_ready(&device, text.to_owned());
    let (slow_disk, appendix) = AsyncValueRef::promise(&device);
    let mut editor = Editor {
        device: device.handle(),
        files: BTreeMap::from([
            ("appendix".to_owned(), appendix),
            ("body".to_owned(), loaded("one two three")),
            ("title".to_owned(), loaded("draft")),
        ]),
        word_counts: Memo::new(&device, "count_words"),
        group: TaskGroup::new(&device),
        counted: Arc::default(),
    };

    // The first build gets through two files, and is still waiting for the third at the edit.
    let first = editor.build();
    device.wait(&[editor.count_words("body"), editor.count_words("title")])?;
    editor.edit("title", "the final title")?;
    let (error, counted) = (device.wait(&first).unwrap_err(), editor.take_counted());
    println!("build 1 counted {counted:?}, then: {error}");
    assert_eq!(error.kind(), ErrorKind::Cancelled);
    assert_eq!(counted, ["body", "title"]);

    let second = editor.build();
    slow_disk.emplace("four five".to_owned());
    let (words, counted) = (*device.wait(&second)?, editor.take_counted());
    println!("build 2 counted {counted:?}: {words} words");
    assert_eq!(words, 8);
    assert_eq!(counted, ["appendix", "title"]);

    editor.edit("body", "one")?;
    let (words, counted) = (*device.wait(&editor.build())?, editor.take_counted());
    println!("build 3 counted {counted:?}: {words} words");
    assert_eq!(words, 6);
    assert_eq!(counted, ["body"]);
    Ok(())
}
