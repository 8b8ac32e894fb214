//! The MCP server on stdio: a thin front that ends with its client, and leaves the work to the daemon.

use std::path::PathBuf;
use std::pin::Pin;
use std::sync::Arc;
use std::task::{Context, Poll};
use std::time::Duration;

use rmcp::ServiceExt;
use tokio::io::{AsyncRead, ReadBuf};
use tokio_util::sync::CancellationToken;

use super::Toolset;
use super::server::Server;
use crate::model::{Code, OrFail, Result};
use crate::orchestrator::Orchestrator;

/// How long calls may go on after the input has ended.
const LAST_ANSWERS: Duration = Duration::from_secs(2);

/// Serves one client on stdin and stdout, until stdin ends.
pub async fn serve_stdio(orchestrator: Orchestrator, dir: PathBuf, toolsets: Vec<Toolset>) -> Result<()> {
    let server = Server {
        orchestrator: Arc::new(orchestrator),
        service: None,
        dir: Some(dir),
        toolsets,
        is_windows: Arc::default(),
    };
    let ((reader, stdout), ended) = (rmcp::transport::stdio(), CancellationToken::new());
    match server.serve((Input { reader, ended: ended.clone() }, stdout)).await {
        Ok(running) => tokio::select! {
            _ = running.waiting() => Ok(()),
            () = async { ended.cancelled().await; tokio::time::sleep(LAST_ANSWERS).await } => Ok(()),
        },
        Err(_) if ended.is_cancelled() => Ok(()),
        Err(error) => Err(error).or_fail(Code::InvalidInput, "the MCP client's first request"),
    }
}

struct Input<R> {
    reader: R,
    ended: CancellationToken,
}

impl<R: AsyncRead + Unpin> AsyncRead for Input<R> {
    fn poll_read(
        mut self: Pin<&mut Self>,
        context: &mut Context<'_>,
        buffer: &mut ReadBuf<'_>,
    ) -> Poll<std::io::Result<()>> {
        let room = buffer.remaining();
        let read = Pin::new(&mut self.reader).poll_read(context, buffer);
        if read.is_ready() && room > 0 && buffer.remaining() == room {
            self.ended.cancel();
        }
        read
    }
}
