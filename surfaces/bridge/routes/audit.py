"""Reading the audit trail."""

from dataclasses import dataclass
from functools import cache, partial

from pydantic import Field

from entities.api.routing import Call, Name, Seq, Shape, route
from entities.base.origin import KEPT_PREFIXES
from entities.store import people
from entities.store.audit import AuditRecord, parsed
from entities.store.database import Tx
from entities.store.patterns import like


class Auditing(Shape):
    before: Seq | None = Field(None, description="The last `number` of the page before.")
    limit: int = Field(100, ge=1, le=1000)
    action: Name | None = Field(None, description="Such as `grant.added`, or `grant` for all of that kind.")
    subject: Name | None = Field(None, description="What was changed, such as the grant `sandbox`.")
    entity: Name | None = None
    author: Name | None = Field(None, description="A person's id or name.")


@dataclass(frozen=True, slots=True)
class AuditTrail:
    records: list[AuditRecord]


@route("GET", "/api/audit")
async def list_audit(call: Call, query: Auditing) -> AuditTrail:
    """Who changed what, newest first."""
    return AuditTrail(await call.site.store.read(_read, query))


def _read(tx: Tx, query: Auditing) -> list[AuditRecord]:
    wanted = {"number < ?": query.before, "subject = ?": query.subject, "entity = ?": query.entity}
    wanted["action || '.' LIKE ? ESCAPE '!'"] = query.action and f"{like(query.action)}.%"
    clauses = ["1 = 1", *(clause for clause, value in wanted.items() if value is not None)]
    values = [value for value in wanted.values() if value is not None]
    if query.author:
        person = people.find(tx, query.author)
        values += (ids := people.ids_of(tx, person.id if person else query.author))
        clauses.append(f"author IN ({', '.join('?' * len(ids))})")
    rows = tx.all(
        f"SELECT * FROM audit WHERE {' AND '.join(clauses)} ORDER BY number DESC LIMIT ?",
        *values,
        query.limit,
    )
    name_for = cache(partial(people.name_for, tx))
    return [
        AuditRecord(
            *(
                row["number"],
                row["at"],
                row["author"],
                name_for(row["author"]),
                row["action"],
                row["subject"],
            ),
            name_for(row["subject"]) if row["subject"].startswith(KEPT_PREFIXES) else row["subject"],
            *(row["entity"], parsed(row["was"]), parsed(row["now"])),
        )
        for row in rows
    ]
