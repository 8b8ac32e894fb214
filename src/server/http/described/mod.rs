//! Routes that describe themselves. The OpenAPI description is made from each handler's own signature, so that it can't
//! drift from what the handler reads and answers.

mod operation;
mod schemas;

use std::sync::Arc;

use axum::Router;
use axum::handler::Handler;
use axum::routing::{MethodRouter, get, post};
use serde_json::{Value, json};

pub use self::operation::{Describe, Operation};

use self::operation::Signature;
use self::schemas::Schemas;
use crate::server::service::Service;

#[derive(Default)]
pub struct Routes(Vec<Route>);

struct Route {
    method: &'static str,
    path: &'static str,
    /// Generated clients name their functions after it, so it must not change.
    name: &'static str,
    summary: &'static str,
    describe: fn(&mut Operation),
    handler: MethodRouter<Arc<Service>>,
}

impl Routes {
    pub fn get<H, T: 'static, A>(
        mut self,
        path: &'static str,
        handler: H,
        name: &'static str,
        summary: &'static str,
    ) -> Self
    where
        H: Handler<T, Arc<Service>> + Signature<A>,
    {
        self.0.push(Route { method: "get", path, name, summary, describe: H::describe, handler: get(handler) });
        self
    }

    pub fn post<H, T: 'static, A>(
        mut self,
        path: &'static str,
        handler: H,
        name: &'static str,
        summary: &'static str,
    ) -> Self
    where
        H: Handler<T, Arc<Service>> + Signature<A>,
    {
        self.0.push(Route { method: "post", path, name, summary, describe: H::describe, handler: post(handler) });
        self
    }

    pub fn merge(mut self, more: Self) -> Self {
        self.0.extend(more.0);
        self
    }

    pub fn into_router(self) -> Router<Arc<Service>> {
        self.0.into_iter().fold(Router::new(), |router, route| router.route(route.path, route.handler))
    }

    pub fn openapi(&self) -> Value {
        let (mut schemas, mut paths) = (Schemas::new(), json!({}));
        for route in &self.0 {
            let mut operation = Operation::new(&mut schemas, route.path, route.name, route.summary);
            (route.describe)(&mut operation);
            paths[route.path][route.method] = operation.finish();
        }
        let token =
            json!({"type": "http", "scheme": "bearer", "description": "The content of daemon/token in BRANT_HOME."});
        json!({
            "openapi": "3.1.0",
            "info": {"title": "brant", "version": env!("CARGO_PKG_VERSION"), "description": env!("CARGO_PKG_DESCRIPTION")},
            "security": [{"token": []}],
            "paths": paths,
            "components": {"securitySchemes": {"token": token}, "schemas": schemas.definitions()},
        })
    }
}
