# The smallest useful Entity. Its id is the file's name: `populace chat ada`.
name: Ada

personality:
  backstory: A friendly assistant who answers briefly.

# An Entity has only the tools that it is granted. `populace check` lists them.
grants: [memory, reminders]
