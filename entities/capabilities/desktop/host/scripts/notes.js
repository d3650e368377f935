const app = Application("Notes");

const within = (folder) => (folder ? named(app.folders, folder, "folder") : app);

function listed(notes) {
  const rows = table(notes, { note_id: "id", title: "name", modified: "modificationDate" });
  return rows.sort((a, b) => b.modified - a.modified);
}

function find({ note_id, note_number, title, folder }) {
  let rows = listed(within(folder).notes);
  if (note_id) rows = rows.filter((row) => row.note_id === note_id);
  else if (note_number) rows = rows.slice(note_number - 1, note_number);
  else rows = rows.filter((row) => row.title.toLowerCase() === title.toLowerCase());
  if (!rows.length) throw new Error("There is no such note. Use list or search.");
  if (rows.length > 1) throw new Error(`Several notes have that title. Give a note_id: ${JSON.stringify(rows.map((row) => row.note_id))}`);
  return app.notes.byId(rows[0].note_id);
}

function unlocked(note) {
  if (note.passwordProtected()) throw new Error("The note is locked.");
  return note;
}

function rewritable(note) {
  if (unlocked(note).attachments.length) throw new Error("The note has attachments, which Notes would drop. It was not changed.");
  return note;
}

const brief = (note) => ({ note_id: note.id(), title: note.name() });

// A picture stands in the body as megabytes of Base64.
const whole = (note) => ({ ...brief(note), html: note.body().replace(/<img\b[^>]*>/gi, "[image]"), text: note.plaintext() });

const escaped = (text) => text.replace(/&/g, "&amp;").replace(/</g, "&lt;");

// Notes takes a note's first line for its title.
const titled = (title, html) => `<div><h1>${escaped(title)}</h1></div>${html}`;

const actions = {
  folders: ({ limit }) => first(app.folders.name(), limit),
  list: ({ folder, limit }) => first(listed(within(folder).notes).map((row, at) => ({ note_number: at + 1, ...row })), limit),
  view: (given) => whole(unlocked(find(given))),

  search({ query, folder, limit }) {
    const matching = { _or: [{ name: { _contains: query } }, { plaintext: { _contains: query } }] };
    return first(listed(within(folder).notes.whose(matching)), limit);
  },

  export(given) {
    const one = given.note_id || given.title;
    const rows = one ? [brief(find(given))] : listed(within(given.folder).notes);
    const notes = rows.slice(0, given.limit).map((row) => app.notes.byId(row.note_id));
    const open = notes.filter((note) => !note.passwordProtected());
    return { total: rows.length, locked: notes.length - open.length, items: open.map(whole) };
  },

  create({ title, html = "", folder }) {
    const note = app.Note({ body: titled(title, html) });
    within(folder).notes.push(note);
    return brief(note);
  },

  edit(given) {
    const note = rewritable(find(given));
    note.body = titled((given.note_id && given.title) || note.name(), given.html);
    return brief(note);
  },

  append(given) {
    const note = rewritable(find(given));
    note.body = note.body() + given.html;
    return brief(note);
  },

  delete(given) {
    const note = find(given);
    const deleted = brief(note);
    app.delete(note);
    return { deleted };
  },

  move(given) {
    const note = find(given);
    const moved = brief(note);
    app.move(note, { to: within(given.target_folder) });
    return { moved, folder: given.target_folder };
  },
};
