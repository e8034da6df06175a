//! Closures and futures that are a good part of a stack in size.

use std::hint::black_box;

use asyncrt::{AsyncValueRef, CpuDevice, DeviceRef};
use asyncrt_tests::watchdog;

use crate::common::{ready, waited};

const SIZE: usize = 256 << 10;

type Call = fn(DeviceRef, &[u8; SIZE]) -> AsyncValueRef<u8>;

/// Each call has a function of its own, so that their arguments do not share a frame.
#[test]
fn large_work_is_not_copied_all_over_the_stack() {
    fn last(data: &[u8; SIZE]) -> u8 {
        black_box(data)[SIZE - 1]
    }
    let calls: [Call; 7] = [
        |device, &data| device.spawn(move || last(&data)),
        |device, &data| device.try_spawn(move || Ok(last(&data))),
        |device, &data| device.spawn_after(ready(device, 0), move |_| last(&data)),
        |device, &data| ready(device, 0).map(move |_| last(&data)),
        |device, &data| ready(device, 0).map_owned(move |_| last(&data)),
        |device, &data| ready(device, 0).flat_map(move |_| ready(device, last(&data))),
        |device, &data| device.spawn_future(async move { Ok(last(&data)) }),
    ];
    let caller = std::thread::Builder::new().stack_size(8 * SIZE);
    let body = move || {
        let builder = CpuDevice::builder().threads(1).stack_size(3 * SIZE);
        let device = builder.build().unwrap();
        let data: Box<[u8; SIZE]> = vec![7; SIZE].try_into().unwrap();
        calls.map(|call| waited(&call(device.handle(), &data)))
    };
    let results = watchdog(move || caller.spawn(body).unwrap().join().unwrap());
    assert_eq!(results, [Ok(7); 7]);
}
