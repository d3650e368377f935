"""The keys of ngram and AETHON. One that populace has no setting for is passed over with a warning.

A real setting always wins, so a key stays listed here after populace gains it. A block that is real is
searched for the keys under it; any other block is passed over whole.
"""

from collections.abc import Mapping
from typing import Any

Keys = Mapping[str, "Keys"]

_NGRAM = {
    "": "created drives autonomy embodiment soma identity attachments logging firecrawl ollama models",
    "inference": "pass_num_ctx",
    "personality.voice": "profanity profanity_level outgoing_text_substitutions",
    "cognition": """reflex_model deliberate_model reflex_max_tokens deliberate_max_tokens thinking_mode
        thinking_budget escalation_threshold image_token_budget always_deliberate fast_deliberate_mode
        message_budget_per_turn turn_timeout_seconds rolling_history_max_messages history_message_char_limit
        system_prompt_char_limit knowledge_recent_turns use_api_tools history_compression""",
    "memory": """database_path database_url episode_significance_threshold consolidation_interval
        memory_decay_rate max_recall_results embedding_dimensions narrative_every_n_consolidations
        imprint_decay_half_life_seconds imprint_recall_weight relational distillation""",
    "presence": """tool_activity daemon heartbeat_interval initiative_cooldown typing_speed_base
        typing_speed_variance message_chunk_max chunk_delay""",
    "presence.platforms": """concurrent_updates poll_timeout poll_interval bot_name bot_short_description
        bot_description channels""",
    "automations": "enabled max_automations max_failures journal emergence",
    "tools": """browser code code_task remote_session youtube reddit pdf reminders messaging wikipedia weather
        news crypto memory_search patch session_todos clarify delegation system iot social observation rag
        journal automations change_protocol""",
    "tools.shell": "deny timeout",
    "tools.code": "timeout",
    "tools.voice": "voice_id",
    "tools.imagegen": "backend fal_api_key_env local_url",
    "tools.execution": "base_url token_env timeout allow_local require_railway workspace_dir rpc_path",
}
_AETHON = {
    "": "mcp session channels dashboard scheduler webhook multi_agent sops telemetry reliability",
    "model": "provider host api_key top_p top_k region extra",
    "memory": "enabled embedding_provider embedding_model embedding_api_key db_path",
    "capabilities": "scraper github jsonrpc",
    "capabilities.notify": "method",
    "capabilities.computer": "require_approval",
    "macos": """enabled enable_calendar enable_reminders enable_mail enable_notes enable_shortcuts
        enable_messages enable_keychain actions_requiring_approval""",
    "security": """workspace_only allowed_senders sandbox sandbox_image sandbox_network sandbox_memory
        sandbox_cpus sandbox_pids_limit sandbox_timeout sandbox_read_only bypass_tool_consent require_approval""",
    "lsp": "enabled auto_diagnostics",
    "runtime_tools": "enabled allow_create allow_install sandbox_timeout cache_dir",
    "ambient": """enabled auto_start idle_threshold_seconds max_iterations cooldown_seconds
        autonomous_cooldown_seconds autonomous_max_iterations completion_signal""",
    "core_loop": """executor_enabled executor_max_iterations executor_max_task_attempts executor_stop_on_budget
        pulse_enabled pulse_every_n_tasks receipt_enabled capability_diet plan_approval intake_enabled""",
    "session_recorder": "enabled max_events install_hooks redact_patterns max_sessions_kept",
    "prompt": """include_environment include_learnings include_tasks include_handoff include_operating_rules
        include_shell_history include_self_awareness include_recent_logs refresh_per_turn shell_history_lines
        log_lines""",
    "performance": "model_warmup session_cache_size embedding_cache_size",
    "budget": "daily_usd warn_ratio pricing",
    "paths": "workspace sessions logs recordings credentials memory_db",
}


def _tree(*tables: Mapping[str, str]) -> Keys:
    root: dict[str, Any] = {}
    for table in tables:
        for block, keys in table.items():
            for key in keys.split():
                branch = root
                for step in filter(None, [*block.split("."), key]):
                    branch = branch.setdefault(step, {})
    return root


FOREIGN_KEYS = _tree(_NGRAM, _AETHON)
