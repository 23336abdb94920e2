//! One thread's tools, in rmcp's terms.

use rmcp::model::{
    self, CallToolRequestParams, CallToolResponse, CallToolResult, ContentBlock, Implementation,
    ListToolsResult, PaginatedRequestParams, ServerCapabilities, ServerConfig,
};
use rmcp::service::RequestContext;
use rmcp::{ErrorData, RoleServer, ServerHandler};

use crate::Tool;
use crate::threads::Caller;

impl ServerHandler for Caller {
    fn get_info(&self) -> ServerConfig {
        ServerConfig::new(
            ServerCapabilities::builder().enable_tools().enable_tool_list_changed().build(),
        )
        .with_server_info(Implementation::new("ade-tools", env!("CARGO_PKG_VERSION")))
    }

    async fn list_tools(
        &self,
        _: Option<PaginatedRequestParams>,
        _: RequestContext<RoleServer>,
    ) -> Result<ListToolsResult, ErrorData> {
        let tools = self.tools().await.map_err(|reason| ErrorData::internal_error(reason, None))?;
        let listed =
            |tool: Tool| model::Tool::new(tool.name().to_owned(), tool.description, tool.schema);
        Ok(ListToolsResult::with_all_items(tools.into_iter().map(listed).collect()))
    }

    async fn call_tool(
        &self,
        request: CallToolRequestParams,
        context: RequestContext<RoleServer>,
    ) -> Result<CallToolResponse, ErrorData> {
        let call = self.call(request.name.into(), request.arguments.unwrap_or_default().into());
        let call = crate::heartbeat::during(call, &context);
        let result = match context.ct.run_until_cancelled(call).await {
            Some(Ok(content)) => CallToolResult::success(content.0),
            Some(Err(text)) => CallToolResult::error(vec![ContentBlock::text(text)]),
            None => return Err(ErrorData::internal_error("the caller hung up", None)),
        };
        Ok(result.into())
    }
}
