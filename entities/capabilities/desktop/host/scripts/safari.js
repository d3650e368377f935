const app = Application("Safari");

function page() {
  if (!app.running() || !app.documents.length) throw new Error("Safari shows no page.");
  return app.documents[0];
}

const actions = {
  url: () => ({ title: page().name(), url: page().url() }),
  read: () => ({ title: page().name(), url: page().url(), text: page().text() }),

  tabs({ limit }) {
    const windows = app.running() ? app.windows().filter((window) => window.document()) : [];
    return first(windows.flatMap((window) => table(window.tabs, { title: "name", url: "url" })), limit);
  },

  open({ url }) {
    app.documents.push(app.Document({ url }));
    app.activate();
    return { opened: url };
  },
};
