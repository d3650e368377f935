"""For `populace rotate-key`: what each row of these tables is sealed for."""

PURPOSES = {"mcp_secrets": "mcp/{server}", "mcp_oauth": "{connection} {key}"}
