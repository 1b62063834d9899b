//! Runs one of the rig's own servers on a thread, so that tests stay plain blocking code.

use tokio::net::TcpListener;
use tokio::sync::oneshot;

use super::Port;

/// Dropping it closes the listener and every connection.
pub(super) struct Background(oneshot::Sender<()>);

impl Background {
    pub fn serve<F: Future>(port: &Port, server: impl FnOnce(TcpListener) -> F + Send + 'static) -> Self {
        let listener = port.listen();
        listener.set_nonblocking(true).unwrap();
        let (stop, stopped) = oneshot::channel();
        std::thread::spawn(move || {
            tokio::runtime::Builder::new_current_thread().enable_all().build().unwrap().block_on(async {
                tokio::select! {
                    _ = server(TcpListener::from_std(listener).unwrap()) => {}
                    _ = stopped => {}
                }
            });
        });
        Self(stop)
    }
}
