"""The MCP client. Only `link`, its transports and `oauth` import the SDK, and only `Connection` loads them."""
