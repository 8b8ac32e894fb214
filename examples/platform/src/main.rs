//! A platform that serves two tenants on one model. Each has its repository's first `TODO` resolved.
//!
//! `ACME_KEY=… GLOBEX_KEY=… cargo run -- http://127.0.0.1:8000/v1 MODEL path/to/acme path/to/globex`

mod gateway;
mod service;

use std::error::Error;

use brant::Config;

use crate::gateway::Gateway;
use crate::service::Platform;

#[tokio::main]
async fn main() -> Result<(), Box<dyn Error>> {
    let arguments: Vec<_> = std::env::args().skip(1).collect();
    let [url, model, acme, globex] = &arguments[..] else {
        return Err("give the model server's URL, the model's name and two repositories".into());
    };
    let platform = Platform::start(Config::load(".")?, Gateway::new(url), model).await?;
    let serve = async |tenant: &str, repository: &str| {
        let key = std::env::var(format!("{}_KEY", tenant.to_uppercase())).unwrap_or_default();
        match platform.resolve_a_todo(tenant, &key, repository.as_ref()).await {
            Ok((branch, answer)) => println!("{tenant}: {answer:?}, on {branch:?}"),
            Err(failure) => println!("{tenant}: {}", brant::printable(&failure.message)),
        }
    };
    tokio::join!(serve("acme", acme), serve("globex", globex));
    platform.shutdown().await;
    Ok(())
}
