site_name: populace
site_dir: .cache/site
use_directory_urls: false
strict: true
validation: {omitted_files: warn, anchors: warn, unrecognized_links: warn}
theme:
  name: material
  font: false
  features: [content.code.copy, navigation.footer]
  palette:
    - {media: "(prefers-color-scheme: light)", scheme: default}
    - {media: "(prefers-color-scheme: dark)", scheme: slate}
markdown_extensions:
  - toc: {permalink: true}
  - pymdownx.superfences:
      custom_fences:
        - {name: mermaid, class: mermaid, format: !!python/name:pymdownx.superfences.fence_code_format ""}
nav:
  - index.md
  - Tutorials: [tutorials/assistant.md, tutorials/village.md, tutorials/cluster.md]
  - concepts.md
  - security.md
  - Entities: [entities/config.md, entities/models.md, entities/embedded-model.md, entities/prompt.md, entities/budgets.md,
      entities/memory.md, entities/time.md, entities/goals.md, entities/projects.md, entities/together.md, entities/evals.md]
  - Tools: [tools/gates.md, tools/execution.md, tools/mcp.md, tools/skills.md, tools/web.md, tools/browser.md, tools/services.md,
      tools/media.md, tools/runtime-tools.md, tools/lsp.md, tools/desktop.md, tools/spatial.md, tools/blender.md]
  - Surfaces: [surfaces/console.md, surfaces/chat.md, surfaces/voice.md, surfaces/bridge.md, surfaces/apps.md]
  - Operating: [operating/people.md, operating/privacy.md, operating/backup.md, operating/export.md, operating/cluster.md,
      operating/crowds.md, operating/watching.md, operating/drill.md, operating/recordings.md]
  - Reference: [reference/settings.md, reference/commands.md, reference/routes.md, reference/tools.md, reference/spatial.md]
  - Internals: [internals/architecture.md, internals/capabilities.md, internals/performance.md, internals/tested.md]
  - coming-from.md
