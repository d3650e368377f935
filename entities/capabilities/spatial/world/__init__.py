"""An Entity's world, which lives in the store. `edits.apply` changes it, and `rows.load` reads it."""
