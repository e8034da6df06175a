//! Opening a device from a confined thread, and system calls that a sandbox withdraws.

use asyncrt::{CpuDevice, DeviceRef};
use asyncrt_tests::{Gate, alone, in_task, pool, watchdog};
use std::{mem, thread};

fn cpu_count() -> usize {
    // SAFETY: a set is plain bits, and the call gets its true size.
    unsafe {
        let mut set = mem::zeroed();
        libc::sched_getaffinity(0, size_of::<libc::cpu_set_t>(), &mut set);
        libc::CPU_COUNT(&set) as usize
    }
}

/// The size of a new default device, and the CPUs of its worker and of its blocking thread.
fn default_device() -> [usize; 3] {
    let device = CpuDevice::new().unwrap();
    let blocking = device.spawn_blocking(cpu_count);
    let blocking = device.wait_owned(blocking).unwrap();
    [device.parallelism(), in_task(&device, cpu_count), blocking]
}

fn pinned(builder: asyncrt::DeviceBuilder) -> CpuDevice {
    builder.pin_threads(true).build().unwrap()
}

#[test]
fn a_device_is_the_same_whichever_thread_opens_it() {
    watchdog(|| {
        let (expected, outer) = (default_device(), pinned(CpuDevice::builder().threads(1)));
        assert_eq!(in_task(&outer, default_device), expected);
        let on_a_new_thread = || thread::spawn(default_device).join().unwrap();
        assert_eq!(in_task(&outer, on_a_new_thread), expected);
        let placed = || pinned(CpuDevice::builder()).cpus().unwrap().to_vec();
        assert_eq!(in_task(&outer, placed), placed());
        assert_eq!(in_task(&outer, cpu_count), 1, "the opener stays pinned");
    });
}

/// Makes a system call fail from now on, on every thread. Returns false where filters cannot be set,
/// as under an emulator.
fn deny(call: libc::c_long) -> bool {
    let step = |code: u32, jf, k| libc::sock_filter {
        code: code as u16,
        jt: 0,
        jf,
        k,
    };
    let mut filter = [
        step(libc::BPF_LD | libc::BPF_W | libc::BPF_ABS, 0, 0),
        step(libc::BPF_JMP | libc::BPF_JEQ | libc::BPF_K, 1, call as u32),
        step(
            libc::BPF_RET,
            0,
            libc::SECCOMP_RET_ERRNO | libc::EPERM as u32,
        ),
        step(libc::BPF_RET, 0, libc::SECCOMP_RET_ALLOW),
    ];
    let program = libc::sock_fprog {
        len: 4,
        filter: filter.as_mut_ptr(),
    };
    let (mode, flags) = (
        libc::SECCOMP_SET_MODE_FILTER,
        libc::SECCOMP_FILTER_FLAG_TSYNC,
    );
    // SAFETY: the one pointer is to a live program, whose length is that of its filter.
    unsafe {
        libc::prctl(libc::PR_SET_NO_NEW_PRIVS, 1, 0, 0, 0) == 0
            && libc::syscall(libc::SYS_seccomp, mode, flags, &raw const program) == 0
    }
}

/// A `join` this deep whose first half ends only once the second has been stolen.
fn needs_a_thief(device: DeviceRef, depth: usize, at_the_bottom: impl FnOnce() + Send) {
    if depth > 0 {
        device.join(|| needs_a_thief(device, depth - 1, at_the_bottom), || ());
        return;
    }
    at_the_bottom();
    let stolen = Gate::new();
    device.join(|| stolen.wait(), || stolen.open());
}

#[test]
fn a_deep_fork_is_stolen_after_membarrier_is_denied() {
    alone(|| {
        let owner = pool(2);
        let device = owner.handle();
        in_task(device, move || {
            needs_a_thief(device, 40, || ());
            needs_a_thief(device, 100, || _ = deny(libc::SYS_membarrier));
            needs_a_thief(device, 40, || ());
        });
    });
}

#[test]
fn devices_open_and_work_once_affinity_and_madvise_are_denied() {
    alone(|| {
        let outer = pinned(CpuDevice::builder().threads(1));
        let calls = [
            libc::SYS_sched_setaffinity,
            libc::SYS_sched_getaffinity,
            libc::SYS_madvise,
        ];
        for call in calls {
            if deny(call) {
                assert!(in_task(&outer, default_device)[0] >= 1);
                assert_eq!(outer.wait_owned(outer.spawn_blocking(|| 7)).unwrap(), 7);
                assert!(CpuDevice::builder().pin_threads(true).build().is_err());
            }
        }
    });
}
