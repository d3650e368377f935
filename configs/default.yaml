# The fleet's settings, and the defaults of every Entity. Each value here is also the built-in one.
# `populace schema` describes every key, as does "Settings" in the manual.

inference:
  # auto takes the first of: ANTHROPIC_API_KEY, OPENAI_API_KEY, Ollama on this machine, the embedded model.
  provider: auto
  # For any server that speaks OpenAI's API:
  #   provider: openai
  #   base_url: http://127.0.0.1:8000/v1
  #   model: qwen3
  #   api_key_env: MY_KEY    # the name of a variable, in the environment or in .env

cognition:
  max_context_tokens: 128000 # older turns are summarised near this size
  max_steps: 50 # model calls in one turn

runtime:
  sleep_after_seconds: 300 # an idle Entity then costs no process, and wakes at its next message

approval:
  enabled: false # when true, commands, code and writes to files wait for an Operator

# Shared servers. One does nothing until an Entity has the grant "mcp:<name>".
# mcp_servers:
#   search: {url: "https://search.example/mcp", headers: {Authorization: "Bearer ${SEARCH_KEY}"}}
