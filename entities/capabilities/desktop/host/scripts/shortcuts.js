const actions = {
  list: ({ limit }) => first(Application("Shortcuts Events").shortcuts.name(), limit),
  run: ({ name, input_text }) => ({ ran: name, result: runShortcut(name, input_text) }),
};
