//! Accepts connections, and bounds how many there are and how long one may do nothing.

use std::net::TcpListener;
use std::sync::Arc;
use std::time::Duration;

use anyhow::Result;
use axum::Router;
use axum::extract::ConnectInfo;
use axum::serve::Listener;
use hyper::server::conn::http1;
use hyper::service::{Service, service_fn};
use hyper_util::rt::{TokioIo, TokioTimer};
use hyper_util::service::TowerToHyperService;
use tokio::sync::Semaphore;
use tokio_io_timeout::TimeoutWriter;
use tower_http::timeout::RequestBodyTimeout;

/// Threads that read the store and encode pictures for the page.
const PAGE_THREADS: usize = 4;
/// Roughly the most that each connection buffers, and so the longest headers.
const BUFFER_BYTES: usize = 64 << 10;

/// None of these bounds how long an answer takes to make, or to send to a caller that goes on reading.
#[derive(Clone, Copy)]
pub struct Limits {
    /// Further callers wait in the system's queue, where they take none of the files that cameras and the store need.
    connections: usize,
    /// For a request's headers to arrive whole, from the connection's start or its last answer.
    head: Duration,
    /// For a caller to send more of a body, or to take more of an answer.
    stall: Duration,
}

pub const LIMITS: Limits = Limits { connections: 128, head: Duration::from_secs(30), stall: Duration::from_secs(90) };

/// Serves until the process ends.
pub fn serve(listener: TcpListener, routes: Router, limits: Limits) -> Result<()> {
    listener.set_nonblocking(true)?;
    let runtime =
        tokio::runtime::Builder::new_current_thread().max_blocking_threads(PAGE_THREADS).enable_all().build()?;
    runtime.block_on(accept(listener, routes, limits))
}

async fn accept(listener: TcpListener, routes: Router, limits: Limits) -> Result<()> {
    let (mut listener, mut http) = (tokio::net::TcpListener::from_std(listener)?, http1::Builder::new());
    http.timer(TokioTimer::new()).header_read_timeout(limits.head).max_buf_size(BUFFER_BYTES);
    let places = Arc::new(Semaphore::new(limits.connections));
    let service = TowerToHyperService::new(RequestBodyTimeout::new(routes, limits.stall));
    loop {
        let place = places.clone().acquire_owned().await?;
        // This one waits out errors, such as a lack of files.
        let (stream, peer) = Listener::accept(&mut listener).await;
        let (mut stream, service) = (TimeoutWriter::new(stream), service.clone());
        stream.set_timeout(Some(limits.stall));
        let answer = service_fn(move |mut request: hyper::Request<_>| {
            request.extensions_mut().insert(ConnectInfo(peer));
            service.call(request)
        });
        let connection = http.serve_connection(TokioIo::new(Box::pin(stream)), answer);
        tokio::spawn(async move {
            connection.await.unwrap_or_else(|error| tracing::debug!("{peer}: {error}"));
            drop(place);
        });
    }
}

#[cfg(test)]
mod tests {
    use std::io::{Read, Write};
    use std::net::{SocketAddr, TcpStream};
    use std::thread;

    use axum::routing::{get, post};

    use super::*;

    const SHORT: Duration = Duration::from_millis(500);
    const NEVER: Duration = Duration::from_secs(3600);
    /// More than the system buffers.
    const LARGE: usize = 32 << 20;

    /// It has one place.
    fn start(head: Duration, stall: Duration) -> SocketAddr {
        let routes = Router::new()
            .route("/", post(async |body: String| body))
            .route("/large", get(async || vec![0u8; LARGE]))
            .route("/slow", get(async || tokio::time::sleep(3 * SHORT).await));
        let listener = TcpListener::bind("127.0.0.1:0").unwrap();
        let address = listener.local_addr().unwrap();
        thread::spawn(move || serve(listener, routes, Limits { connections: 1, head, stall }));
        address
    }

    fn call(address: SocketAddr, request: &str) -> TcpStream {
        let mut stream = TcpStream::connect(address).unwrap();
        stream.set_read_timeout(Some(Duration::from_secs(60))).unwrap();
        stream.write_all(request.as_bytes()).unwrap();
        stream
    }

    /// All that comes until the server hangs up.
    fn rest(mut stream: TcpStream) -> String {
        let mut answer = String::new();
        stream.read_to_string(&mut answer).unwrap();
        answer
    }

    const ECHO: &str = "POST / HTTP/1.1\r\nconnection: close\r\ncontent-length: 4\r\n\r\necho";

    #[test]
    fn a_caller_past_the_limit_is_served_only_when_a_place_is_free() {
        let address = start(NEVER, NEVER);
        let (first, second) = (call(address, ""), call(address, ECHO));
        second.set_read_timeout(Some(SHORT)).unwrap();
        assert!(second.peek(&mut [0]).is_err());
        drop(first);
        second.set_read_timeout(Some(Duration::from_secs(60))).unwrap();
        assert!(rest(second).ends_with("echo"));
    }

    #[test]
    fn a_caller_that_does_nothing_loses_its_place() {
        for (request, head, stall) in [
            ("", SHORT, NEVER),
            ("GET / HTTP/1.1\r\nhost:", SHORT, NEVER),
            ("POST / HTTP/1.1\r\n\r\n", SHORT, NEVER),
            ("POST / HTTP/1.1\r\ncontent-length: 9\r\n\r\nhalf", NEVER, SHORT),
            ("GET /large HTTP/1.1\r\n\r\n", NEVER, SHORT),
        ] {
            let address = start(head, stall);
            let _idle = call(address, request);
            assert!(rest(call(address, ECHO)).ends_with("echo"), "{request}");
        }
    }

    #[test]
    fn headers_that_trickle_in_are_cut_off() {
        let mut stream = call(start(SHORT, NEVER), "GET / HTTP/1.1\r\nlong: ");
        let mut drips = (0..1000).inspect(|_| thread::sleep(SHORT / 10));
        assert!(drips.any(|_| stream.write_all(b"a").is_err()));
    }

    #[test]
    fn an_answer_may_take_longer_than_the_limits_to_make_or_to_read() {
        assert!(rest(call(start(SHORT, SHORT), "GET /slow HTTP/1.1\r\n\r\n")).starts_with("HTTP/1.1 200"));
        let stream = call(start(SHORT, NEVER), "GET /large HTTP/1.1\r\n\r\n");
        thread::sleep(3 * SHORT);
        assert_eq!(rest(stream).split_once("\r\n\r\n").unwrap().1.len(), LARGE);
    }
}
