"""The settings that decide what each request to the model carries, besides the conversation."""

from pydantic import Field

from entities.config.section import Section


class Prompt(Section):
    path = "prompt"

    include_operating_rules: bool = Field(True, description="Rules of work for the tools that it has.")
    include_learnings: bool = Field(True, description="LEARNINGS.md, in the Entity's folder.")
    include_tasks: bool = Field(True, description="This person's unfinished tasks. Needs `projects`.")
    include_environment: bool = Field(True, description="For an Operator: the host's name, OS and folders.")
    include_handoff: bool = Field(True, description="For an Operator: HANDOFF.md, in the Entity's folder.")
    include_recent_logs: bool = Field(True, description="For an Operator: the end of logs/entity.log.")
    include_shell_history: bool = Field(False, description="For an Operator: recent bash and zsh commands.")
    include_self_awareness: bool = Field(False, description="For an Operator: the source of the turn loop.")
    refresh_per_turn: bool = Field(True, description="If false, a conversation is not told when they change.")
    shell_history_lines: int = Field(50, ge=0, le=1000)
    log_lines: int = Field(50, ge=0, le=1000)


class CoreLoop(Section):
    path = "core_loop"

    capability_diet: bool = Field(False, description="List heavy tools only where a conversation needs them.")
    executor_enabled: bool = Field(False, description="Ambient mode works the active project, task by task.")
    executor_max_iterations: int = Field(20, ge=1, description="Turns spent on a project before it stops.")
    executor_max_task_attempts: int = Field(3, ge=1, description="Turns on one task before it is dropped.")
    executor_stop_on_budget: bool = Field(True, description="Send the receipt when the budget is spent.")
    pulse_enabled: bool = Field(True, description="Report progress on the way.")
    pulse_every_n_tasks: int = Field(3, ge=1)
    receipt_enabled: bool = True
