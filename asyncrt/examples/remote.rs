//! A graph that reaches another machine, played here by a server on a loopback socket. tokio does
//! the I/O and the device does the computing; values carry the results both ways, and no thread of
//! either waits for the other.

// tokio has no sockets under `--cfg loom`.
#[cfg(loom)]
fn main() {}

#[cfg(not(loom))]
fn main() -> asyncrt::Result<()> {
    use std::io;
    use std::net::SocketAddr;

    use asyncrt::{AsyncValueRef, CpuDevice, Result};
    use tokio::io::{AsyncReadExt, AsyncWriteExt};
    use tokio::net::{TcpListener, TcpStream};

    async fn serve_one_square(listener: TcpListener) -> io::Result<()> {
        let (mut socket, _) = listener.accept().await?;
        let number = socket.read_u64().await?;
        socket.write_u64(number * number).await
    }

    async fn ask(server: SocketAddr, request: AsyncValueRef<u64>) -> Result<u64> {
        // A tokio task awaits a value like any other future.
        let number = *request.await?;
        let mut socket = TcpStream::connect(server).await?;
        socket.write_u64(number).await?;
        Ok(socket.read_u64().await?)
    }

    let device = CpuDevice::new()?;
    let tokio = tokio::runtime::Runtime::new()?;
    let listener = tokio.block_on(TcpListener::bind("127.0.0.1:0"))?;
    let server = listener.local_addr()?;
    tokio.spawn(serve_one_square(listener));

    let request = device.spawn(|| (1..=10).sum::<u64>());

    // The reply, or the I/O error, completes a value. If tokio drops the task instead, the promise
    // goes with it and the value is an `Abandoned` error.
    let (promise, reply) = AsyncValueRef::promise(&device);
    tokio.spawn(async move { promise.complete(ask(server, request).await) });

    let sentence = reply.map(|square| format!("55 squared is {square}"));
    let sentence = device.wait(&sentence)?;
    println!("{sentence}");
    assert_eq!(sentence, "55 squared is 3025");
    Ok(())
}
