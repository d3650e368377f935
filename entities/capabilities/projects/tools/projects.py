"""Projects and the task ledger. Each person, or shared room, has their own."""

from collections import Counter
from collections.abc import Callable
from typing import Annotated, Any, Literal

from pydantic import BeforeValidator, Field, StringConstraints

from entities.capabilities.projects.editing import Editor
from entities.capabilities.projects.ledger import Entry, Ledger, Priority, Status
from entities.capabilities.projects.wording import shown
from entities.interface import Answer, Arguments, Commit, Context, Family, Switch, ToolError, tool

MAX_LISTED = 50
_SYNONYMS = {
    "active": "open",
    "completed": "done",
    "complete": "done",
    "archived": "dropped",
    "abandoned": "dropped",
}


def _choice(value: Any) -> Any:
    """Models send "" for an argument that they mean to leave out."""
    return (value.strip().lower() or None) if isinstance(value, str) else value


def _status(value: Any) -> Any:
    return _SYNONYMS.get(_choice(value), _choice(value)) if isinstance(value, str) else value


def _items(value: Any) -> Any:
    return [item.strip() for item in value.split(",") if item.strip()] if isinstance(value, str) else value


Title = Annotated[str, StringConstraints(strip_whitespace=True, max_length=200)]
Text = Annotated[str, StringConstraints(max_length=2000)]
Items = Annotated[list[Title], Field(max_length=50), BeforeValidator(_items)]
AnyStatus = Annotated[Status | None, BeforeValidator(_status)]


def _editing(ctx: Context, edit: Callable[[Editor], Answer]) -> Commit:
    return Commit(
        lambda tx: edit(Editor(Ledger(tx, ctx.entity.id, ctx.origin.owner), ctx.origin, ctx.site.clock()))
    )


def _given(arguments: Arguments, *but: str) -> dict[str, Any]:
    return {key: value for key, value in arguments if value not in (None, "") and key not in but}


def _project(ledger: Ledger, project: Entry) -> dict[str, Any]:
    tasks = Counter(task.status for task in ledger.tasks_of(project))
    return {"project_id": project.id, **shown(project), "tasks": tasks}


class ProjectSettings(Switch):
    path = "tools.projects"


class About(Arguments):
    summary: Text = ""
    why_it_matters: Text = ""
    next_steps: Items | None = None
    related_people: Items | None = None
    tags: Items | None = None


class NewProject(About):
    title: Title = Field(min_length=1)


@tool(NewProject, repeatable=True)
async def create_project(ctx: Context, new: NewProject) -> Commit:
    """Start a project that lasts beyond this conversation. Add its tasks with manage_tasks."""

    def create(editor: Editor) -> Answer:
        return _project(editor.ledger, editor.create(new.title, _given(new), is_project=True))

    return _editing(ctx, create)


class Listing(Arguments):
    status: AnyStatus = None
    limit: int = Field(10, ge=1)


@tool(Listing, repeatable=True)
async def list_projects(ctx: Context, listing: Listing) -> Commit:
    """List this person's projects: the unfinished first, and of those the newest."""

    def read(editor: Editor) -> Answer:
        found = editor.ledger.newest(min(listing.limit, MAX_LISTED), status=listing.status, projects=True)
        return {"projects": [_project(editor.ledger, project) for project in found]}

    return _editing(ctx, read)


class ProjectChange(About):
    project_id: str
    title: Title = ""
    status: AnyStatus = None
    last_activity: Text = ""


@tool(ProjectChange, repeatable=True)
async def update_project(ctx: Context, change: ProjectChange) -> Commit:
    """Change a project. A paused one is not worked on; dropping one drops its unfinished tasks."""

    def update(editor: Editor) -> Answer:
        if not (project := editor.ledger.get(change.project_id)).is_project:
            raise ToolError(f"{project.id} is a task. Change it with manage_tasks.")
        editor.change(project, _given(change, "project_id"))
        return _project(editor.ledger, project)

    return _editing(ctx, update)


class Tasks(Arguments):
    action: Annotated[Literal["create", "update", "complete", "list"], BeforeValidator(_choice)]
    task_id: str = ""
    title: Title = ""
    acceptance_criteria: Text = ""
    status: AnyStatus = None
    evidence: Text = Field("", description="Which tool result shows it done.")
    parent_id: str = Field("", description="Its project.")
    depends_on: Items | None = Field(None, description="The ids of tasks that must be done first.")
    priority: Annotated[Priority | None, BeforeValidator(_choice)] = None
    due: Title = ""
    plan_origin: Title = ""


@tool(Tasks, repeatable=True)
async def manage_tasks(ctx: Context, call: Tasks) -> Commit:
    """Keep this person's task ledger. A task can be completed only after another tool's result, in this
    conversation, has shown the work done."""
    fields = _given(call, "action", "task_id", "evidence") | (
        {"note": call.evidence} if call.evidence else {}
    )
    needed = "title" if call.action == "create" else "task_id"
    if call.action != "list" and not getattr(call, needed):
        raise ToolError(f"To {call.action} a task, give its {needed}.")

    def manage(editor: Editor) -> Answer:
        ledger = editor.ledger
        if call.action == "list":
            parent = ledger.get(call.parent_id).number if call.parent_id else None
            found = ledger.newest(MAX_LISTED + 1, status=call.status, parent=parent)
            page = sorted(found[:MAX_LISTED], key=lambda entry: entry.number)
            more = (
                {"note": "There are more. Narrow by status or parent_id."} if len(page) < len(found) else {}
            )
            return {**more, "tasks": list(map(shown, page))}
        if call.action == "create":
            task = editor.create(call.title, fields)
        else:
            task = ledger.get(call.task_id)
            editor.change(task, fields | ({"status": "done"} if call.action == "complete" else {}))
        return {"task_id": task.id, **shown(task)}

    return _editing(ctx, manage)


FAMILY = Family(
    "Projects, and a ledger of tasks that are done only with evidence.",
    [create_project, list_projects, update_project, manage_tasks],
    switch=ProjectSettings,
)
