//! Running a program, and comparing what it did with what it should have done.

use super::devices::Site;
use super::nodes::{self, Code, Payload, Step, Value};
use super::{Outcome, Program, Start, Watch};
use crate::{Drops, eventually};
use asyncrt::{AsyncValueRef, DeviceRef, ErrorKind, Promise, Result};
use std::mem::ManuallyDrop;
use std::sync::atomic::{AtomicUsize, Ordering::Relaxed};
use std::sync::{Arc, OnceLock};

/// What was seen of one node. Nodes share no lock, which would order the threads that run them.
#[derive(Default)]
struct Record {
    runs: AtomicUsize,
    outcome: OnceLock<Outcome>,
}

impl Record {
    fn see(&self, result: Result<&Payload>) {
        let outcome = result.map(Payload::number).map_err(|error| {
            let node = error.message().rsplit_once("node ");
            // A memo goes on to name its key.
            let node = node.and_then(|(_, rest)| rest.split(' ').next()?.parse().ok());
            (error.kind(), node)
        });
        self.outcome.set(outcome).expect("a node is seen once");
    }
}

struct Run<'a> {
    program: &'a Program,
    /// After a failure the devices stay open, since closing them could hang and hide it.
    sites: ManuallyDrop<Vec<Site>>,
    records: Vec<Arc<Record>>,
    drops: Drops,
    values: Vec<Option<Value>>,
    /// The steps that are put off, by their time.
    later: Vec<Vec<Step>>,
    /// Each body and waiter holds this, so its value is abandoned when the last one is gone.
    busy: Arc<Promise<()>>,
}

impl Program {
    /// Runs the program, with `pool` in place of its first device if there is one. Returns how many
    /// tasks its own devices had run when they began to close.
    ///
    /// # Panics
    /// If an outcome is not the serial one, if a body ran more or less often than it should have, or
    /// if a payload leaked.
    pub fn check(&self, pool: Option<DeviceRef>) -> u64 {
        let borrowed = pool.map(Site::borrow);
        let own = self.devices.iter().skip(borrowed.iter().len());
        let own = own.map(|&plan| Site::open(plan, self.devices.len() == 1));
        let sites: Vec<_> = borrowed.into_iter().chain(own).collect();
        let (busy, idle) = AsyncValueRef::promise(sites[0].device);
        let records: Vec<Arc<Record>> = self.nodes.iter().map(|_| Arc::default()).collect();
        let drops = Drops::new();
        let run = Run {
            program: self,
            sites: ManuallyDrop::new(sites),
            records: records.clone(),
            drops: drops.clone(),
            values: Vec::new(),
            later: self.nodes.iter().map(|_| Vec::new()).collect(),
            busy: Arc::new(busy),
        };
        let tasks = run.run(idle);
        self.compare(&records);
        eventually("every payload is dropped", || drops.alive() == 0);
        tasks
    }

    /// The serial evaluation has to know how each race with a `cancel` ended.
    fn watch(&self, index: usize) -> Watch {
        match self.nodes[index].watch {
            Watch::Nobody if self.cancel_time(&self.nodes[index]).is_some() => Watch::Keep,
            watch => watch,
        }
    }

    fn compare(&self, records: &[Arc<Record>]) {
        let seen = |index: usize| records[index].outcome.get().copied();
        let expected =
            self.evaluate(|index| seen(index) == Some(Err((ErrorKind::Cancelled, None))));
        for (index, (outcome, runs)) in expected.into_iter().enumerate() {
            if !matches!(self.watch(index), Watch::Nobody) {
                assert_eq!(seen(index), Some(outcome), "the outcome of node {index}");
            }
            let ran = records[index].runs.load(Relaxed);
            assert_eq!(ran, usize::from(runs), "the runs of node {index}");
        }
    }
}

impl Run<'_> {
    fn run(mut self, idle: AsyncValueRef<()>) -> u64 {
        let Program { devices, nodes } = self.program;
        let due = self.program.due_times();
        let mut tasks = 0;
        for time in 0..nodes.len() {
            self.add_node(time);
            self.later[time].drain(..).for_each(|step| step());
            for (plan, site) in devices.iter().zip(self.sites.iter()) {
                if plan.cancel_group_at == Some(time) {
                    site.group.cancel();
                }
            }
            for (plan, site) in devices.iter().zip(self.sites.iter_mut()) {
                if plan.close_at == Some(time) {
                    tasks += site.close();
                }
            }
            for (index, &due) in due[..=time].iter().enumerate() {
                let needed = || {
                    nodes[time + 1..]
                        .iter()
                        .any(|it| it.inputs().contains(&index))
                };
                match self.program.watch(index) {
                    Watch::Wait if due == time => self.wait(index),
                    Watch::Wait | Watch::Keep => {}
                    _ if needed() => {}
                    _ => self.values[index] = None,
                }
            }
        }
        for index in 0..nodes.len() {
            if matches!(self.program.watch(index), Watch::Keep) {
                self.wait(index);
            }
        }

        drop((self.values, self.busy));
        let idle = self.sites[0].device.wait_owned(idle);
        assert_eq!(crate::error_kind(idle), ErrorKind::Abandoned);
        for Site { device, group, .. } in self.sites.iter() {
            device.wait(&group.drained()).expect("the group drains");
            assert_eq!(group.progress().done, group.progress().total);
        }
        tasks += self.sites.iter_mut().map(Site::close).sum::<u64>();
        drop(ManuallyDrop::into_inner(self.sites));
        tasks
    }

    fn add_node(&mut self, index: usize) {
        let node = &self.program.nodes[index];
        let device = self.sites[node.device].device;
        let input = node.relay.pass(device, self.start(index));

        let (body, record, busy) = (node.body, self.records[index].clone(), self.busy.clone());
        let code: Code = Arc::new(move |input| {
            let _busy = &busy;
            record.runs.fetch_add(1, Relaxed);
            Ok(input.with(body.run(device, index, input.number())?))
        });
        let value = nodes::apply(&self.sites[node.device], node.apply, index, input, code);

        let (record, busy) = (self.records[index].clone(), self.busy.clone());
        let waiter = move |result: Result<&Payload>| {
            record.see(result);
            drop(busy);
        };
        match self.program.watch(index) {
            Watch::Sync => value.and_then_sync(waiter),
            Watch::Async => value.and_then_async(waiter),
            Watch::Nobody | Watch::Keep | Watch::Wait => {}
        }
        self.values.push(Some(value));
    }

    fn start(&mut self, index: usize) -> Value {
        let node = &self.program.nodes[index];
        let site = &self.sites[node.device];
        let device = site.device;
        match node.start {
            Start::Source {
                producer,
                fate,
                at,
                in_task,
            } => {
                let payload = Payload::new(&self.drops, index as u64);
                let (value, step) = nodes::source(device, producer, fate, payload);
                self.later[at].push(match in_task {
                    true => Box::new(move || device.add_task(step)),
                    false => step,
                });
                value
            }
            Start::Gather(how, ref inputs) => {
                let inputs = inputs.iter().map(|&i| self.value(i).clone()).collect();
                nodes::gather(site, how, inputs, Payload::new(&self.drops, 0))
            }
            Start::WrongCast => nodes::wrong_cast(device),
            Start::IndirectRing(len) => nodes::indirect_ring(device, len),
            Start::MemoRing(len) => nodes::memo_ring(device, len),
        }
    }

    fn value(&self, index: usize) -> &Value {
        self.values[index].as_ref().expect("it is still needed")
    }

    /// Any device can wait for any value.
    fn wait(&self, index: usize) {
        let device = self.sites[index % self.sites.len()].device;
        self.records[index].see(device.wait(self.value(index)));
    }
}
