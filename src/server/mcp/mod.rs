//! The MCP server, the same on stdio and over HTTP. Each toolset is a file.

mod anser;
mod call;
mod correct;
mod declared;
mod delegate;
mod edit;
mod evolve;
mod parameters;
mod reply;
mod schemas;
mod server;
mod stdio;
mod tasks;
mod tool;
mod toolset;

use std::collections::HashSet;
use std::path::PathBuf;
use std::sync::Arc;

use rmcp::model::{
    CallToolRequestParams, CallToolResponse, CancelTaskParams, CompleteRequestParams, CompleteResult, GetTaskParams,
    GetTaskResult, Implementation, ListToolsResult, PaginatedRequestParams, ServerCapabilities, ServerConfig,
    UpdateTaskParams,
};
use rmcp::service::{RequestContext, RoleServer};
use rmcp::transport::streamable_http_server::session::local::LocalSessionManager;
use rmcp::transport::{StreamableHttpServerConfig, StreamableHttpService};
use rmcp::{ErrorData, ServerHandler};

pub use self::stdio::serve_stdio;
pub use self::toolset::Toolset;

use self::call::Call;
use self::reply::Reply;
use self::server::Server;
use self::tool::Tool;
use self::toolset::TOOLSETS;
use super::Role;
use super::service::Service;
use crate::model::{Failure, Result};
use crate::protocols::schema::enforce;

const INSTRUCTIONS: &str = include_str!("../../../config/prompts/lead.md");

pub fn http_service(service: Arc<Service>) -> StreamableHttpService<impl ServerHandler, LocalSessionManager> {
    let new = move || {
        Ok(Server {
            orchestrator: service.orchestrator.clone(),
            dir: service.dir().map(PathBuf::from),
            toolsets: if let Role::Foreground(_, toolsets) = &service.role { toolsets.clone() } else { Vec::new() },
            service: Some(service.clone()),
            is_windows: Arc::default(),
        })
    };
    let config = StreamableHttpServerConfig::default().with_max_request_body_bytes(super::http::MAX_BODY_BYTES);
    StreamableHttpService::new(new, Arc::default(), config)
}

impl Server {
    /// Over HTTP a client may choose its own, as in `/mcp?toolset=core&toolset=edit`.
    fn tools(&self, context: &RequestContext<RoleServer>) -> Result<Vec<(Toolset, Tool)>, ErrorData> {
        let query = context.extensions.get::<axum::http::request::Parts>().and_then(|parts| parts.uri.query());
        let named =
            query.unwrap_or_default().split('&').filter_map(|pair| pair.strip_prefix("toolset=")).map(str::parse);
        let named: Vec<_> =
            named.collect::<Result<_, String>>().map_err(|why| ErrorData::invalid_request(why, None))?;
        let chosen =
            [&named[..], &self.toolsets].into_iter().find(|chosen| !chosen.is_empty()).unwrap_or(&[Toolset::Core]);
        let tools_of = |&(_, toolset): &(&str, Toolset)| {
            let tools = match toolset {
                Toolset::Core => delegate::tools(),
                Toolset::Edit => edit::tools(),
                Toolset::Evolve => evolve::tools(),
                Toolset::Anser => anser::tools(),
                Toolset::Wlb => declared::wlb_tools(),
                Toolset::Tools => declared::each_tool(self),
            };
            tools.into_iter().map(move |tool| (toolset, tool))
        };
        // A declared tool never takes the place of one of brant's own.
        let (all, mut names) =
            (TOOLSETS.iter().filter(|(_, toolset)| chosen.contains(toolset)).flat_map(tools_of), HashSet::new());
        Ok(all.filter(|(_, tool)| names.insert(tool.name.clone())).collect())
    }
}

impl ServerHandler for Server {
    fn get_info(&self) -> ServerConfig {
        let info = ServerConfig::new(ServerCapabilities::builder().enable_tools().enable_tasks().build())
            .with_server_info(Implementation::new("brant", env!("CARGO_PKG_VERSION")));
        if self.toolsets.is_empty() || self.toolsets.contains(&Toolset::Core) {
            info.with_instructions(INSTRUCTIONS)
        } else {
            info
        }
    }

    async fn list_tools(
        &self,
        _: Option<PaginatedRequestParams>,
        context: RequestContext<RoleServer>,
    ) -> Result<ListToolsResult, ErrorData> {
        Ok(ListToolsResult::with_all_items(self.tools(&context)?.iter().map(|(_, tool)| tool.listing()).collect()))
    }

    async fn call_tool(
        &self,
        request: CallToolRequestParams,
        context: RequestContext<RoleServer>,
    ) -> Result<CallToolResponse, ErrorData> {
        let unknown = || {
            ErrorData::invalid_params(
                format!("there is no tool `{}`", crate::protocols::text::clip(&request.name, 80)),
                None,
            )
        };
        let (toolset, tool) =
            self.tools(&context)?.into_iter().find(|(_, tool)| tool.name == request.name).ok_or_else(unknown)?;
        let takes_tasks = context.client_capabilities().is_some_and(|client| client.supports_tasks());
        let run = async {
            let mut arguments = request.arguments.unwrap_or_default();
            // To Anser an empty text is none.
            arguments.retain(|_, value| toolset != Toolset::Anser || value != "");
            let arguments = enforce(arguments, &tool.input)?;
            (tool.run)(Call::new(self.clone(), tool.name, arguments, context)).await
        };
        let refusal = if matches!(toolset, Toolset::Wlb | Toolset::Tools) { declared::refusal } else { Reply::failure };
        match run.await.unwrap_or_else(refusal) {
            Reply { unfinished: Some(id), .. } if takes_tasks => tasks::create(self, &id).await.map_err(protocol_error),
            reply => Ok(reply.into_result().into()),
        }
    }

    /// brant offers neither logs nor completions, and some clients ask without looking.
    #[expect(deprecated)]
    async fn set_level(
        &self,
        _: rmcp::model::SetLevelRequestParams,
        _: RequestContext<RoleServer>,
    ) -> Result<(), ErrorData> {
        Ok(())
    }

    async fn complete(
        &self,
        _: CompleteRequestParams,
        _: RequestContext<RoleServer>,
    ) -> Result<CompleteResult, ErrorData> {
        Ok(CompleteResult::default())
    }

    async fn get_task(
        &self,
        request: GetTaskParams,
        _: RequestContext<RoleServer>,
    ) -> Result<GetTaskResult, ErrorData> {
        tasks::get(self, &request.task_id).await.map(GetTaskResult::new).map_err(protocol_error)
    }

    /// No task ever asks for input, and an answer that nobody asked for is to be ignored.
    async fn update_task(&self, request: UpdateTaskParams, _: RequestContext<RoleServer>) -> Result<(), ErrorData> {
        self.orchestrator.origin(&request.task_id).await.map(drop).map_err(protocol_error)
    }

    async fn cancel_task(&self, request: CancelTaskParams, _: RequestContext<RoleServer>) -> Result<(), ErrorData> {
        self.orchestrator.cancel(&request.task_id).await.map_err(protocol_error)
    }
}

fn protocol_error(failure: Failure) -> ErrorData {
    let (message, data) = (failure.message.clone(), Some(serde_json::json!(failure)));
    if failure.code.is_bad_input() {
        ErrorData::invalid_params(message, data)
    } else {
        ErrorData::internal_error(message, data)
    }
}
