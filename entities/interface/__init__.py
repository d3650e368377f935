"""What capabilities are written with. Others import it as `populace.capability`."""

from entities.base.attachments import Attachment
from entities.base.errors import (
    ConfigError,
    Conflict,
    NotFound,
    NotOperator,
    Refused,
    StoreUnavailable,
    TooLarge,
    ToolError,
    UserError,
    explain,
)
from entities.base.events import (
    Compacted,
    Event,
    Noticed,
    Received,
    Replied,
    Said,
    ToolFinished,
    TurnEnded,
    to_json,
)
from entities.base.extras import missing_extra, require_extra
from entities.base.home import Home
from entities.base.messages import (
    AssistantMessage,
    Image,
    Model,
    ModelError,
    Postponed,
    Reply,
    Request,
    TextSink,
    ToolCall,
    ToolSpec,
    Usage,
)
from entities.base.origin import OPERATOR, Origin
from entities.base.output import cap, mark_untrusted, words_of
from entities.base.secrets import Secrets
from entities.config.declaration import Declaration, ModelServer
from entities.config.section import Block, Section, Switch
from entities.gates.redaction import Redactor
from entities.services.site import Services, Unreachable
from entities.services.writer import FencedTx, FencedWriter
from entities.store import actors, inbox
from entities.store.actors import entity_actor
from entities.store.database import Row, Tx
from entities.store.declarations import granted, load_declaration, require_declaration, require_entity
from entities.store.inbox import Item
from entities.tools.excerpt import excerpt
from entities.tools.family import Family, Finding, Offer
from entities.tools.hooks import Eraser, ModelUse, Problem, Reason, Revocation, pay
from entities.tools.personal_data import Place, Selection
from entities.tools.tool import Answer, Arguments, Commit, Context, Result, Tool, tool
