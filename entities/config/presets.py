"""Hosted MCP servers that can be picked by name. Each address is the one in its maker's docs."""

from dataclasses import dataclass
from typing import Literal


@dataclass(frozen=True, slots=True)
class ServerPreset:
    name: str
    title: str
    url: str
    sign_in: Literal["oauth", "token"]
    hint: str
    docs: str


PRESETS = {
    preset.name: preset
    for preset in (
        ServerPreset(
            "atlassian",
            "Atlassian",
            "https://mcp.atlassian.com/v2/mcp",
            "oauth",
            "Jira, Confluence and the rest of an Atlassian Cloud site.",
            "https://github.com/atlassian/atlassian-mcp-server",
        ),
        ServerPreset(
            "github",
            "GitHub",
            "https://api.githubcopilot.com/mcp/",
            "token",
            "Repositories, issues and pull requests. It takes a personal access token.",
            "https://github.com/github/github-mcp-server",
        ),
        ServerPreset(
            "linear",
            "Linear",
            "https://mcp.linear.app/mcp",
            "oauth",
            "Issues, projects and comments.",
            "https://linear.app/docs/mcp",
        ),
        ServerPreset(
            "notion",
            "Notion",
            "https://mcp.notion.com/mcp",
            "oauth",
            "The pages and databases of a workspace.",
            "https://developers.notion.com/guides/mcp/overview",
        ),
    )
}
