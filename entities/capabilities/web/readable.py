"""Turns a web page into text for a model. trafilatura reads it in a child process, which runs this file."""

from entities.capabilities.web import child


async def html_to_markdown(html: bytes, url: str, max_seconds: float = child.MAX_SECONDS) -> str:
    """The page's title and main text, with absolute links. Empty if it has none. Raises `Unreadable`."""
    text: str = await child.run(__file__, url, html, max_seconds)
    return text


def _extract(url: str, html: bytes) -> str:
    import trafilatura

    # A bare fragment is not taken for HTML until it is wrapped.
    tree = trafilatura.load_html(html)
    if tree is None:
        tree = trafilatura.load_html(b"<html><body>" + html)
    if tree is None:
        return ""
    title = " ".join((tree.findtext("head/title") or "").split())
    text = (
        trafilatura.extract(tree, url, output_format="markdown", include_links=True, favor_recall=True) or ""
    )
    return f"# {title}\n\n{text}" if title and text and title not in text.partition("\n")[0] else text


if __name__ == "__main__":
    child.serve(_extract)
