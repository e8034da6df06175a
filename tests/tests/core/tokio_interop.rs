//! Values and futures beside a real tokio runtime.

use crate::common::*;
use asyncrt::{AsyncValueRef, Diagnostic, ErrorKind, Result};
use asyncrt_tests::{Gate, error_kind};
use std::io;
use std::net::{Ipv4Addr, SocketAddr};
use tokio::io::{AsyncReadExt, AsyncWriteExt};
use tokio::net::{TcpListener, TcpStream};
use tokio::runtime::{Builder, Runtime};
use tokio::sync::{mpsc, oneshot};

fn runtime() -> Runtime {
    Builder::new_multi_thread()
        .worker_threads(2)
        .enable_all()
        .build()
        .unwrap()
}

/// Starts a loopback server that squares one number a connection, and hangs up on a zero.
fn start_squaring_server(runtime: &Runtime) -> SocketAddr {
    let listener = runtime
        .block_on(TcpListener::bind((Ipv4Addr::LOCALHOST, 0)))
        .unwrap();
    let address = listener.local_addr().unwrap();
    runtime.spawn(async move {
        loop {
            let (mut stream, _) = listener.accept().await.unwrap();
            let n = stream.read_u32().await.unwrap();
            if n != 0 {
                stream.write_u32(n * n).await.unwrap();
            }
        }
    });
    address
}

async fn ask(server: SocketAddr, n: u32) -> Result<u32> {
    let mut stream = TcpStream::connect(server).await?;
    stream.write_u32(n).await?;
    Ok(stream.read_u32().await?)
}

#[test]
fn tokio_tasks_await_values() {
    on_pools(|device| {
        let current_thread = Builder::new_current_thread().build().unwrap();
        for runtime in [runtime(), current_thread] {
            let root = pending(device);
            let start = |i| runtime.spawn(root.map(move |n| n + i).take());
            let tasks: Vec<_> = (0..200).map(start).collect();
            runtime.spawn(async { root.emplace(1) });
            for (task, i) in tasks.into_iter().zip(0..) {
                assert_eq!(runtime.block_on(task).unwrap().unwrap(), 1 + i);
            }
        }
    });
}

#[test]
fn a_socket_s_reply_completes_a_value_in_the_middle_of_a_graph() {
    everywhere(|device| {
        let runtime = runtime();
        let server = start_squaring_server(&runtime);
        let square_remotely = |n: u32| -> AsyncValueRef<u32> {
            let tokio = runtime.handle().clone();
            device.spawn(move || n).flat_map(move |&n| {
                let (producer, reply) = promise(device);
                tokio.spawn(async move { producer.complete(ask(server, n).await) });
                reply
            })
        };
        let squares: Vec<_> = (1..=10).map(square_remotely).collect();
        assert_eq!(
            finish(device.spawn_after(squares, |all| all.iter().sum::<u32>())),
            385
        );

        let error = device
            .wait_owned(square_remotely(0).map(|n| n + 1))
            .unwrap_err();
        assert_eq!(
            error.downcast_ref::<io::Error>().unwrap().kind(),
            io::ErrorKind::UnexpectedEof
        );
    });
}

#[test]
fn a_future_on_the_device_awaits_tokio_s_channels_and_tasks() {
    everywhere(|device| {
        let runtime = runtime();
        let ((send, mut receive), (reply, replied)) = (mpsc::channel(1), oneshot::channel());
        let sender = runtime.spawn(async move {
            for n in 1..=100_u32 {
                send.send(n).await.unwrap();
            }
            drop(send);
            replied.await.unwrap()
        });
        let echoed = device.spawn_future(async move {
            let mut sum = 0;
            while let Some(n) = receive.recv().await {
                sum += n;
            }
            reply.send(sum).unwrap();
            sender.await.map_err(Diagnostic::from_error)
        });
        assert_eq!(finish(echoed), 5050);
    });
}

#[test]
fn an_aborted_tokio_task_abandons_what_it_promised_and_lets_go_of_what_it_awaited() {
    everywhere(|device| {
        let (runtime, suspended) = (runtime(), Gate::new());
        let ((input_producer, input), (producer, output)) =
            (promise::<u32>(device), promise(device));
        let awaited = signal_when_suspended(input.clone().take(), suspended.clone());
        let task = runtime.spawn(async { producer.complete(awaited.await) });
        suspended.wait();
        task.abort();
        assert!(runtime.block_on(task).unwrap_err().is_cancelled());
        assert_eq!(error_kind(device.wait(&output)), ErrorKind::Abandoned);
        input_producer.emplace(1);
        assert_eq!(input.try_unwrap().unwrap(), 1);
    });
}
