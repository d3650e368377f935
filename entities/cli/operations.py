"""A method for each route. Made by `python -m surfaces.bridge.client_source`."""

from __future__ import annotations

from typing import Any, Unpack

from entities.cli import shapes
from entities.cli.connection import Connection, path_of, request


class Operations(Connection):
    @request
    async def list_approvals(self, /) -> shapes.Approvals:
        """The open questions that the caller may decide, oldest first."""
        return await self._json("GET", "/api/approvals")

    @request
    async def decide_approval(self, approval: str, /, **body: Unpack[shapes.Verdict]) -> shapes.Decided:
        """The same decision again changes nothing. Any other, or one that comes too late, gets 409."""
        return await self._json("POST", path_of("/api/approvals/{}", approval), json=body)

    @request
    async def list_audit(
        self,
        /,
        *,
        before: int | None = None,
        limit: int | None = None,
        action: str | None = None,
        subject: str | None = None,
        entity: str | None = None,
        author: str | None = None,
    ) -> shapes.AuditTrail:
        """Who changed what, newest first."""
        return await self._json(
            "GET",
            "/api/audit",
            params={
                "before": before,
                "limit": limit,
                "action": action,
                "subject": subject,
                "entity": entity,
                "author": author,
            },
        )

    @request
    async def parse_markdown(self, /, **body: Unpack[shapes.Texts]) -> shapes.Trees:
        """Each text as a tree of elements that is safe to show. 429 once a token has had its share of the CPU."""
        return await self._json("POST", "/api/markdown", json=body)

    @request
    async def get_overview(self, /, *, entities: str | None = None) -> shapes.Overview:
        """The fleet's totals and, for a page of Entities, today's spend and why each is silent. It wakes nobody."""
        return await self._json("GET", "/api/overview", params={"entities": entities})

    @request
    async def get_yaml(self, entity_id: str, /) -> shapes.Source:
        """Its declaration as text, without its templates and defaults."""
        return await self._json("GET", path_of("/api/entities/{}/yaml", entity_id))

    @request
    async def put_yaml(self, entity_id: str, /, **body: Unpack[shapes.Edited]) -> shapes.Source:
        """412 if it has changed since `version`; with no `version`, 409 if it exists."""
        return await self._json("PUT", path_of("/api/entities/{}/yaml", entity_id), json=body)

    @request
    async def list_conversations(self, entity_id: str, /) -> shapes.Conversations:
        """Your latest 100 conversations, the newest first. An Operator also gets the latest 100 of other people."""
        return await self._json("GET", path_of("/api/entities/{}/conversations", entity_id))

    @request
    async def list_unanswered(
        self,
        entity_id: str,
        /,
        *,
        conversation: str | None = None,
        person: str | None = None,
        message: str | None = None,
    ) -> shapes.Inbox:
        """A conversation's first 100 messages whose turns have not ended. One that is queued has no event yet."""
        return await self._json(
            "GET",
            path_of("/api/entities/{}/inbox", entity_id),
            params={"conversation": conversation, "person": person, "message": message},
        )

    @request
    async def name_people(self, /, **body: Unpack[shapes.Unnamed]) -> dict[str, str]:
        """What each of these people is called."""
        return await self._json("POST", "/api/names", json=body)

    @request
    async def reset_conversation(self, entity_id: str, /, **body: Unpack[shapes.Tidying]) -> shapes.Outcome:
        """Once the turns before it have ended, the model sees none of the conversation. Its events stay."""
        return await self._json("POST", path_of("/api/entities/{}/reset", entity_id), json=body)

    @request
    async def compact_conversation(self, entity_id: str, /, **body: Unpack[shapes.Tidying]) -> shapes.Outcome:
        """Once the turns before it have ended, a summary stands for the older part of the conversation."""
        return await self._json("POST", path_of("/api/entities/{}/compact", entity_id), json=body)

    @request
    async def list_entities(
        self,
        /,
        *,
        limit: int | None = None,
        after: str | None = None,
        search: str | None = None,
        deleted: bool | None = None,
    ) -> shapes.Entities:
        """The Entities that this token reaches, in order of id."""
        return await self._json(
            "GET",
            "/api/entities",
            params={"limit": limit, "after": after, "search": search, "deleted": deleted},
        )

    @request
    async def get_entity(self, entity_id: str, /) -> shapes.EntityStatus:
        """This does not wake it."""
        return await self._json("GET", path_of("/api/entities/{}", entity_id))

    @request
    async def put_entity(
        self,
        entity_id: str,
        body: dict[str, Any],
        /,
        *,
        restore: bool | None = None,
        purge: bool | None = None,
    ) -> shapes.EntityStatus:
        """Declare an Entity, or replace its declaration. It takes effect at the next turn."""
        return await self._json(
            "PUT",
            path_of("/api/entities/{}", entity_id),
            json=body,
            params={"restore": restore, "purge": purge},
        )

    @request
    async def delete_entity(self, entity_id: str, /, *, purge: bool | None = None) -> dict[str, Any]:
        """Its open turns are cancelled. Its data stays, and can be restored, unless it is purged."""
        return await self._json("DELETE", path_of("/api/entities/{}", entity_id), params={"purge": purge})

    @request
    async def sleep_entity(self, entity_id: str, /) -> shapes.EntityStatus:
        """Returns once it is asleep, which is after it has answered what is in its inbox."""
        return await self._json("POST", path_of("/api/entities/{}/sleep", entity_id))

    @request
    async def apply_files(
        self,
        /,
        *,
        prune: bool | None = None,
        dry_run: bool | None = None,
        force: bool | None = None,
        restore: bool | None = None,
        rebase: bool | None = None,
        **body: Unpack[shapes.Bundle],
    ) -> shapes.Changes:
        """What `populace apply` sends: all of the files take effect, or none."""
        return await self._json(
            "POST",
            "/api/apply",
            json=body,
            params={"prune": prune, "dry_run": dry_run, "force": force, "restore": restore, "rebase": rebase},
        )

    @request
    async def list_events(
        self,
        entity_id: str,
        /,
        *,
        after: int | None = None,
        conversation: str | None = None,
        person: str | None = None,
        limit: int | None = None,
        newest: bool | None = None,
    ) -> shapes.Events:
        """Stored events, in order."""
        return await self._json(
            "GET",
            path_of("/api/entities/{}/events", entity_id),
            params={
                "after": after,
                "conversation": conversation,
                "person": person,
                "limit": limit,
                "newest": newest,
            },
        )

    @request
    async def list_features(self, /, *, entity: str | None = None) -> shapes.Features:
        """Checked anew on each call. It calls no model and wakes nobody."""
        return await self._json("GET", "/api/features", params={"entity": entity})

    @request
    async def get_file(self, entity_id: str, seq: str, file: str, /) -> bytes:
        """One of the `files` of a `message`, `said` or `notice` event, for whoever may read that event."""
        return await self._bytes("GET", path_of("/api/entities/{}/events/{}/files/{}", entity_id, seq, file))

    @request
    async def delete_files(self, entity_id: str, /, *, person: str | None = None) -> dict[str, str]:
        """All that the caller, or for an Operator any `person`, sent or was sent. That frees their quota."""
        return await self._json(
            "DELETE", path_of("/api/entities/{}/files", entity_id), params={"person": person}
        )

    @request
    async def get_grants(self, entity_id: str, /) -> shapes.View:
        """Its grants, and all that the caller could grant. The ETag goes into If-Match."""
        return await self._json("GET", path_of("/api/entities/{}/tools", entity_id))

    @request
    async def put_grants(self, entity_id: str, /, **body: Unpack[shapes.Granted]) -> shapes.View:
        """Replace the whole set. A revocation holds from the next tool call."""
        return await self._json("PUT", path_of("/api/entities/{}/tools", entity_id), json=body)

    @request
    async def list_holders(
        self, /, *, grant: str, limit: int | None = None, after: str | None = None
    ) -> shapes.Holders:
        """Who can use this."""
        return await self._json("GET", "/api/grants", params={"grant": grant, "limit": limit, "after": after})

    @request
    async def list_tools(self, entity_id: str, /) -> shapes.Registry:
        """The tools that its model would be offered now. This wakes it."""
        return await self._json("GET", path_of("/api/entities/{}/registry", entity_id))

    @request
    async def call_tool(self, entity_id: str, /, **body: Unpack[shapes.ToolRequest]) -> shapes.ToolResult:
        """Run one tool through the same gates as the model's calls. One that needs approval is denied."""
        return await self._json("POST", path_of("/api/entities/{}/calls", entity_id), json=body)

    @request
    async def list_hosts(self, /) -> shapes.SharedHosts:
        """Those that have residents."""
        return await self._json("GET", "/api/hosts")

    @request
    async def send_message(self, entity_id: str, /, **body: Unpack[shapes.NewMessage]) -> shapes.Outcome:
        """Store a message. The status is 200 if its turn ended within `wait` seconds, else 202."""
        return await self._json("POST", path_of("/api/entities/{}/messages", entity_id), json=body)

    @request
    async def get_message(
        self, entity_id: str, mid: str, /, *, person: str | None = None, wait: float | None = None
    ) -> shapes.Outcome:
        """How a message's turn stands. The status is 200 if it has ended, else 202."""
        return await self._json(
            "GET",
            path_of("/api/entities/{}/messages/{}", entity_id, mid),
            params={"person": person, "wait": wait},
        )

    @request
    async def send_results(
        self, entity_id: str, mid: str, /, **body: Unpack[shapes.Results]
    ) -> shapes.Outcome:
        """Answer some or all of a turn's `tool_calls`. The same result again changes nothing; a late one gets 409."""
        return await self._json(
            "POST", path_of("/api/entities/{}/messages/{}/results", entity_id, mid), json=body
        )

    @request
    async def cancel_message(
        self, entity_id: str, mid: str, /, *, person: str | None = None, wait: float | None = None
    ) -> shapes.Outcome:
        """Stop a turn, with its model call and its tools. A turn that has ended stays as it is."""
        return await self._json(
            "POST",
            path_of("/api/entities/{}/messages/{}/cancel", entity_id, mid),
            params={"person": person, "wait": wait},
        )

    @request
    async def chat_completions(self, /, **body: Unpack[shapes.ChatRequest]) -> dict[str, Any]:
        """The Entity keeps the history, so only the last user message is taken, with `system` as its context."""
        return await self._json("POST", "/v1/chat/completions", json=body)

    @request
    async def list_models(self, /) -> dict[str, Any]:
        """The Entities that this token reaches."""
        return await self._json("GET", "/v1/models")

    @request
    async def pause_fleet(self, /) -> shapes.Switched:
        """No model call begins. Messages are accepted and wait, and every active goal is paused."""
        return await self._json("POST", "/api/pause")

    @request
    async def resume_fleet(self, /) -> shapes.Switched:
        """Waiting messages are answered. Goals, and Entities that were paused one by one, stay paused."""
        return await self._json("POST", "/api/resume")

    @request
    async def pause_entity(self, entity_id: str, /) -> shapes.Switched:
        """No model call begins. Messages are accepted and wait, and its active goals are paused."""
        return await self._json("POST", path_of("/api/entities/{}/pause", entity_id))

    @request
    async def resume_entity(self, entity_id: str, /) -> shapes.Switched:
        """Waiting messages are answered. Its goals stay paused."""
        return await self._json("POST", path_of("/api/entities/{}/resume", entity_id))

    @request
    async def list_people(
        self, /, *, search: str | None = None, after: str | None = None, limit: int | None = None
    ) -> shapes.People:
        """Everyone with a role, a name or a zone, in order of id."""
        return await self._json(
            "GET", "/api/people", params={"search": search, "after": after, "limit": limit}
        )

    @request
    async def create_person(self, /, **body: Unpack[shapes.NewPerson]) -> shapes.Person:
        """They can speak once a token or a chat account is linked to them."""
        return await self._json("POST", "/api/people", json=body)

    @request
    async def change_person(self, person: str, /, **body: Unpack[shapes.PersonEdit]) -> shapes.Person:
        """A new role holds at once for all their tokens and accounts. Work that has rights which they lose is…"""
        return await self._json("PATCH", path_of("/api/people/{}", person), json=body)

    @request
    async def erase_person(
        self,
        person: str,
        /,
        *,
        wait: float | None = None,
        conversation: str | None = None,
        entity: str | None = None,
    ) -> shapes.Erasure:
        """Erase their data from every Entity, and then them and their tokens. After a 202 it goes on by itself."""
        return await self._json(
            "DELETE",
            path_of("/api/people/{}", person),
            params={"wait": wait, "conversation": conversation, "entity": entity},
        )

    @request
    async def link_account(self, person: str, /, **body: Unpack[shapes.Account]) -> shapes.Person:
        """From now on it speaks as this person, in their role. What was remembered of it becomes theirs."""
        return await self._json("POST", path_of("/api/people/{}/accounts", person), json=body)

    @request
    async def unlink_account(self, person: str, account: str, /) -> shapes.Person:
        """The chat account is its own person again, and its work ends. What was remembered stays with this one."""
        return await self._json("DELETE", path_of("/api/people/{}/accounts/{}", person, account))

    @request
    async def get_persona(self, entity_id: str, /) -> shapes.Persona:
        """As its prompt has it, with what its templates and the defaults give."""
        return await self._json("GET", path_of("/api/entities/{}/persona", entity_id))

    @request
    async def edit_persona(self, entity_id: str, /, **body: Unpack[shapes.PersonaEdit]) -> shapes.Persona:
        """Only what differs from `was` is written, so the rest still follows its template."""
        return await self._json("PATCH", path_of("/api/entities/{}/persona", entity_id), json=body)

    @request
    async def list_revisions(self, entity_id: str, /) -> shapes.Revisions:
        """Its latest 100 declarations and sets of grants, oldest first."""
        return await self._json("GET", path_of("/api/entities/{}/revisions", entity_id))

    @request
    async def roll_back(self, entity_id: str, /, **body: Unpack[shapes.Rollback]) -> shapes.Revised:
        """Give it that revision's declaration and grants again, as a new revision."""
        return await self._json("POST", path_of("/api/entities/{}/rollback", entity_id), json=body)

    @request
    async def health(self, /) -> shapes.Alive:
        """200 while the fleet takes messages and can wake Entities for them."""
        return await self._json("GET", "/health")

    @request
    async def whoami(self, /) -> shapes.Caller:
        """Who this token is."""
        return await self._json("GET", "/api/whoami")

    @request
    async def openapi(self, /) -> dict[str, Any]:
        """Every route and event type."""
        return await self._json("GET", "/openapi.json")

    @request
    async def create_token(self, /, **body: Unpack[shapes.NewToken]) -> shapes.Issued:
        """The token is shown this once."""
        return await self._json("POST", "/api/tokens", json=body)

    @request
    async def list_tokens(self, /) -> shapes.Tokens:
        """Every token but the fleet's own."""
        return await self._json("GET", "/api/tokens")

    @request
    async def rotate_token(self, token: str, /) -> dict[str, str]:
        """Give it a new secret, which is shown this once. The old one fails from now on, and its work goes on."""
        return await self._json("POST", path_of("/api/tokens/{}/rotate", token))

    @request
    async def revoke_token(self, token: str, /) -> dict[str, str]:
        """The token fails from its next request, and its open WebSockets close. Its routines, goals and turns end."""
        return await self._json("DELETE", path_of("/api/tokens/{}", token))

    @request
    async def why(self, entity_id: str, /) -> shapes.Why:
        """What holds an Entity up, if anything. This does not wake it."""
        return await self._json("GET", path_of("/api/entities/{}/why", entity_id))

    @request
    async def get_queue(self, /) -> shapes.Queue:
        """Has a notice while Entities wait for a place or a process."""
        return await self._json("GET", "/api/queue")

    @request
    async def fleet_spend(
        self,
        /,
        *,
        from_: str | None = None,
        to: str | None = None,
        by: str | None = None,
        entity: str | None = None,
        person: str | None = None,
        model: str | None = None,
    ) -> shapes.FleetSpend:
        """Spend over a range of UTC days, by default today. It wakes nobody."""
        return await self._json(
            "GET",
            "/api/spend",
            params={"from": from_, "to": to, "by": by, "entity": entity, "person": person, "model": model},
        )

    @request
    async def entity_spend(self, entity_id: str, /) -> shapes.EntitySpend:
        """Today's spend (UTC) of one Entity, against its limits."""
        return await self._json("GET", path_of("/api/entities/{}/spend", entity_id))

    @request
    async def list_memories(
        self,
        entity_id: str,
        /,
        *,
        search: str | None = None,
        containing: str | None = None,
        person: str | None = None,
        before: int | None = None,
        limit: int | None = None,
    ) -> shapes.Memories:
        """An Operator sees all. Anyone else sees those saved in their own conversations."""
        return await self._json(
            "GET",
            path_of("/api/entities/{}/memories", entity_id),
            params={
                "search": search,
                "containing": containing,
                "person": person,
                "before": before,
                "limit": limit,
            },
        )

    @request
    async def correct_memory(
        self, entity_id: str, memory: str, /, **body: Unpack[shapes.Correction]
    ) -> shapes.Memory:
        """Change its text, or whether it is shared."""
        return await self._json(
            "PATCH", path_of("/api/entities/{}/memories/{}", entity_id, memory), json=body
        )

    @request
    async def forget_memory(self, entity_id: str, memory: str, /) -> shapes.Forgotten:
        """As the tool `forget` does. An Operator may erase any; anyone else, their own."""
        return await self._json("DELETE", path_of("/api/entities/{}/memories/{}", entity_id, memory))

    @request
    async def send_broadcast(self, /, **body: Unpack[shapes.Broadcast]) -> shapes.Told:
        """Tell every Entity that matches, for all its conversations. Sleepers stay asleep unless they are to reply."""
        return await self._json("POST", "/api/broadcast", json=body)

    @request
    async def list_routines(self, entity_id: str, /) -> shapes.Routines:
        """Your routines, or everyone's for an Operator, oldest first, each with its latest runs."""
        return await self._json("GET", path_of("/api/entities/{}/routines", entity_id))

    @request
    async def create_routine(self, entity_id: str, /, **body: Unpack[shapes.NewRoutine]) -> shapes.Routine:
        """It runs with the rights of the person whom it is for."""
        return await self._json("POST", path_of("/api/entities/{}/routines", entity_id), json=body)

    @request
    async def edit_routine(
        self, entity_id: str, routine: str, /, **body: Unpack[shapes.RoutineEdit]
    ) -> shapes.Routine:
        """It keeps the rights of whoever made it."""
        return await self._json(
            "PATCH", path_of("/api/entities/{}/routines/{}", entity_id, routine), json=body
        )

    @request
    async def delete_routine(self, entity_id: str, routine: str, /) -> shapes.Removed:
        """A run that waits is cancelled, and one under way finishes."""
        return await self._json("DELETE", path_of("/api/entities/{}/routines/{}", entity_id, routine))

    @request
    async def run_routine(self, entity_id: str, routine: str, /) -> shapes.Routine:
        """Run it once now. 409 while a run has not ended."""
        return await self._json("POST", path_of("/api/entities/{}/routines/{}/run", entity_id, routine))

    @request
    async def list_reminders(self, entity_id: str, /) -> shapes.Reminders:
        """Your reminders, or everyone's for an Operator, soonest first."""
        return await self._json("GET", path_of("/api/entities/{}/reminders", entity_id))

    @request
    async def create_reminder(self, entity_id: str, /, **body: Unpack[shapes.NewReminder]) -> shapes.Reminder:
        """Its message is delivered as it is, with no model call."""
        return await self._json("POST", path_of("/api/entities/{}/reminders", entity_id), json=body)

    @request
    async def edit_reminder(
        self, entity_id: str, reminder: str, /, **body: Unpack[shapes.ReminderEdit]
    ) -> shapes.Reminder:
        """What is left out stays as it is."""
        return await self._json(
            "PATCH", path_of("/api/entities/{}/reminders/{}", entity_id, reminder), json=body
        )

    @request
    async def delete_reminder(self, entity_id: str, reminder: str, /) -> shapes.Removed:
        """404 once it has been delivered."""
        return await self._json("DELETE", path_of("/api/entities/{}/reminders/{}", entity_id, reminder))

    @request
    async def export_entity(self, entity_id: str, /) -> bytes:
        """The Entity's archive, as application/zip. This neither wakes nor stops it."""
        return await self._bytes("GET", path_of("/api/entities/{}/export", entity_id))

    @request
    async def import_entity(self, body: bytes, /, *, replace: bool | None = None) -> shapes.Summary:
        """The body is an archive, as application/zip. All of it is imported, or nothing."""
        return await self._json("POST", "/api/import", content=body, params={"replace": replace})

    @request
    async def list_bots(self, /) -> shapes.Bots:
        """A bot is healthy while its platform answers its polls or heartbeats."""
        return await self._json("GET", "/api/bots")

    @request
    async def start_goal(self, entity_id: str, /, **body: Unpack[shapes.NewGoal]) -> shapes.Ordered:
        """Queue a goal. It takes the arguments of `code_task_session`, and the Entity needs that grant."""
        return await self._json("POST", path_of("/api/entities/{}/code-tasks", entity_id), json=body)

    @request
    async def list_goals(self, /, *, entity: str | None = None, limit: int | None = None) -> shapes.Tasks:
        """The goals of an Entity or of the fleet, and the records that were set aside as damaged."""
        return await self._json("GET", "/code-tasks", params={"entity": entity, "limit": limit})

    @request
    async def get_goal(self, task_id: str, /, *, entity: str | None = None) -> shapes.Detail:
        """The start of an id will do. `revision` grows with each change."""
        return await self._json("GET", path_of("/code-tasks/{}", task_id), params={"entity": entity})

    @request
    async def list_receipts(
        self,
        task_id: str,
        /,
        *,
        entity: str | None = None,
        after: int | None = None,
        limit: int | None = None,
    ) -> shapes.Receipts:
        """Every receipt, including those that have left the record."""
        return await self._json(
            "GET",
            path_of("/code-tasks/{}/receipts", task_id),
            params={"entity": entity, "after": after, "limit": limit},
        )

    @request
    async def get_diff(self, task_id: str, /, *, entity: str | None = None) -> shapes.Diff:
        """How the sources differed at the end of the last phase from when the goal began, as a unified diff."""
        return await self._json("GET", path_of("/code-tasks/{}/diff", task_id), params={"entity": entity})

    @request
    async def resume_goal(
        self, task_id: str, /, *, entity: str | None = None, **body: Unpack[shapes.Resume]
    ) -> shapes.Ordered:
        """409 if it is active or complete."""
        return await self._json(
            "POST", path_of("/code-tasks/{}/resume", task_id), json=body, params={"entity": entity}
        )

    @request
    async def steer_goal(
        self, task_id: str, /, *, entity: str | None = None, **body: Unpack[shapes.Steer]
    ) -> shapes.Ordered:
        """Add guidance to an active goal."""
        return await self._json(
            "POST", path_of("/code-tasks/{}/steer", task_id), json=body, params={"entity": entity}
        )

    @request
    async def cancel_goal(self, task_id: str, /, *, entity: str | None = None) -> shapes.Ordered:
        """It is `cancelling` until the tool that it is running has been stopped."""
        return await self._json("POST", path_of("/code-tasks/{}/cancel", task_id), params={"entity": entity})

    @request
    async def list_servers(self, /, *, entity: str | None = None) -> shapes.Servers:
        """The shared servers, or one Entity's own. A Player sees those that they registered."""
        return await self._json("GET", "/api/mcp-servers", params={"entity": entity})

    @request
    async def register_server(self, /, **body: Unpack[shapes.ServerChanges]) -> shapes.Server:
        """Nothing is connected to or started. The server's id is its name."""
        return await self._json("POST", "/api/mcp-servers", json=body)

    @request
    async def list_server_presets(self, /) -> shapes.ServerPresets:
        """Hosted servers that can be registered by `preset` alone."""
        return await self._json("GET", "/api/mcp-presets")

    @request
    async def preview_servers(self, body: dict[str, Any], /) -> shapes.ServersPreview:
        """What an import of this would register, and the inputs that it needs values for. Nothing is stored."""
        return await self._json("POST", "/api/mcp-servers/preview", json=body)

    @request
    async def import_servers(self, body: dict[str, Any], /) -> shapes.Imported:
        """Register every server in another client's settings, or none. Those marked `disabled` are skipped."""
        return await self._json("POST", "/api/mcp-servers/import", json=body)

    @request
    async def change_server(self, id: str, /, **body: Unpack[shapes.ServerChanges]) -> shapes.Server:
        """What is left out stays as it was, and null clears."""
        return await self._json("PATCH", path_of("/api/mcp-servers/{}", id), json=body)

    @request
    async def remove_server(self, id: str, /) -> dict[str, str]:
        """Every grant of it goes too."""
        return await self._json("DELETE", path_of("/api/mcp-servers/{}", id))

    @request
    async def test_server(self, id: str, /, *, entity: str | None = None) -> shapes.Passed | shapes.Failed:
        """Connect and list its tools. This needs no grant, and a failure is an answer too."""
        return await self._json("POST", path_of("/api/mcp-servers/{}/test", id), params={"entity": entity})

    @request
    async def start_sign_in(
        self, id: str, /, *, entity: str | None = None, **body: Unpack[shapes.SignInRequest]
    ) -> dict[str, str]:
        """Returns the `url` to open in a browser. It is good for ten minutes."""
        return await self._json(
            "POST", path_of("/api/mcp-servers/{}/oauth", id), json=body, params={"entity": entity}
        )

    @request
    async def get_sign_in(self, id: str, /, *, entity: str | None = None) -> shapes.ServerSignIn:
        """When the server was last signed in to. It changes as a sign-in is finished."""
        return await self._json("GET", path_of("/api/mcp-servers/{}/oauth", id), params={"entity": entity})

    @request
    async def sign_out(self, id: str, /, *, entity: str | None = None) -> dict[str, str]:
        """Forget the server's tokens, and revoke them if it allows that."""
        return await self._json("DELETE", path_of("/api/mcp-servers/{}/oauth", id), params={"entity": entity})

    @request
    async def finish_sign_in(self, issuer_hash: str, /) -> bytes:
        """Where the browser returns. Its one-time `state` stands in for a token; without one this answers 401."""
        return await self._bytes("GET", path_of("/api/mcp-oauth/{}/callback", issuer_hash))

    @request
    async def list_blender_projects(self, entity_id: str, /) -> shapes.BlenderProjects:
        """The projects, with their revisions. Anyone but an Operator gets those whose model they see in the world."""
        return await self._json("GET", path_of("/api/entities/{}/blender", entity_id))

    @request
    async def get_blender_project(self, entity_id: str, project: str, /) -> shapes.BlenderProject:
        """One project, with its revisions."""
        return await self._json("GET", path_of("/api/entities/{}/blender/{}/status", entity_id, project))

    @request
    async def stop_blender_project(self, entity_id: str, project: str, /) -> shapes.BlenderProject:
        """Kill its Blender, on whichever node. It is `stopping` until that is done. An idle project is left as it…"""
        return await self._json("POST", path_of("/api/entities/{}/blender/{}/stop", entity_id, project))

    @request
    async def get_blender_file(self, entity_id: str, project: str, revision: str, file: str, /) -> bytes:
        """A revision's `preview.glb`, `project.blend` or `snapshot.json`. Only an Operator gets a draft's."""
        return await self._bytes(
            "GET", path_of("/api/entities/{}/blender/{}/{}/{}", entity_id, project, revision, file)
        )

    @request
    async def get_world(self, entity_id: str, /) -> shapes.Document:
        """What is shared and what is the caller's own, or for an Operator everything, in the form that PUT takes."""
        return await self._json("GET", path_of("/api/entities/{}/world", entity_id))

    @request
    async def put_world(self, entity_id: str, /, **body: Unpack[shapes.Document]) -> shapes.Revision:
        """Replace the world, as one step that the Entity can undo. What is new or changed in it is shared."""
        return await self._json("PUT", path_of("/api/entities/{}/world", entity_id), json=body)

    @request
    async def install_libraries(self, entity_id: str, /) -> dict[str, str]:
        """Return once three.js and Rapier are installed. 409 if they can't be, or the Entity has no world."""
        return await self._json("POST", path_of("/api/entities/{}/world/libraries", entity_id))

    @request
    async def get_erasure(self, erasure: str, /, *, wait: float | None = None) -> shapes.Erasure:
        """How an erasure stands."""
        return await self._json("GET", path_of("/api/erasures/{}", erasure), params={"wait": wait})

    @request
    async def export_person(self, person: str, /) -> bytes:
        """Their data from every Entity, as application/zip."""
        return await self._bytes("GET", path_of("/api/people/{}/export", person))

    @request
    async def list_recordings(self, entity_id: str, /) -> shapes.Recordings:
        """The newest first. One whose `ended_at` is null still runs."""
        return await self._json("GET", path_of("/api/entities/{}/recordings", entity_id))

    @request
    async def save_recording(self, entity_id: str, /) -> shapes.Listed:
        """End the running recording, save its ZIP in the Entity's folder, and begin the next."""
        return await self._json("POST", path_of("/api/entities/{}/recordings", entity_id))

    @request
    async def list_recorded_events(
        self, entity_id: str, number: str, /, *, after: int | None = None, limit: int | None = None
    ) -> shapes.Timeline:
        """Its timeline, masked. `limit` counts events of the log, and a reply's calls are added to those."""
        return await self._json(
            "GET",
            path_of("/api/entities/{}/recordings/{}/events", entity_id, number),
            params={"after": after, "limit": limit},
        )

    @request
    async def list_snapshots(
        self, entity_id: str, number: str, /, *, after: int | None = None, limit: int | None = None
    ) -> shapes.Snapshots:
        """One for each turn that ended, without its messages."""
        return await self._json(
            "GET",
            path_of("/api/entities/{}/recordings/{}/snapshots", entity_id, number),
            params={"after": after, "limit": limit},
        )

    @request
    async def preview_snapshot(self, entity_id: str, number: str, snapshot: str, /) -> shapes.Preview:
        """The replay preview: the conversation as the model would read it then, masked. It changes nothing."""
        return await self._json(
            "GET", path_of("/api/entities/{}/recordings/{}/snapshots/{}", entity_id, number, snapshot)
        )

    @request
    async def resume_snapshot(
        self, entity_id: str, number: str, snapshot: str, /, **body: Unpack[shapes.Fork]
    ) -> shapes.Resumed:
        """Begin a new conversation with the snapshot's history. 202 if that has not happened within `wait` seconds."""
        return await self._json(
            "POST",
            path_of("/api/entities/{}/recordings/{}/snapshots/{}/resume", entity_id, number, snapshot),
            json=body,
        )

    @request
    async def download_recording(self, entity_id: str, number: str, /) -> bytes:
        """Its ZIP, made anew. A running recording goes on."""
        return await self._bytes("GET", path_of("/api/entities/{}/recordings/{}/zip", entity_id, number))

    @request
    async def take_webhook(self, id: str, name: str, body: bytes, /) -> shapes.Taken:
        """The body is JSON, signed as the Entity's `webhooks.incoming` says. It is taken once for each delivery."""
        return await self._json("POST", path_of("/webhooks/{}/{}", id, name), content=body)

    @request
    async def list_backlogs(self, /) -> shapes.Backlogs:
        """The first 1,000 outgoing webhooks with events that are not delivered, and why."""
        return await self._json("GET", "/api/webhooks")

    @request
    async def retry_webhooks(self, /) -> shapes.Retried:
        """Try now all that has failed or was given up, also to addresses that answered 410."""
        return await self._json("POST", "/api/webhooks/retry")
