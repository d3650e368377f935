# A town of a thousand NPCs, which all fit on one small node: `populace up configs/town`.
runtime:
  isolation: shared # they share a few processes, and wake in milliseconds
  sleep_after_seconds: 600

boundaries: [Stay in character., Answer in two sentences at most.]
