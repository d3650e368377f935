const app = Application("Finder");

function existing(path) {
  if (!path.startsWith("/") || !$.NSFileManager.defaultManager.fileExistsAtPath(path)) {
    throw new Error(`There is no ${JSON.stringify(path)}. A path starts with / or ~.`);
  }
  return path;
}

const fileURL = (path) => $.NSURL.fileURLWithPath(existing(path));

function tagsOf(path) {
  const values = ObjC.deepUnwrap(fileURL(path).resourceValuesForKeysError($([$.NSURLTagNamesKey]), null));
  return Object.values(values || {})[0] || [];
}

const actions = {
  selection: ({ limit }) => first(app.selection().map((item) => decodeURIComponent(item.url().replace("file://", ""))), limit),
  tags: ({ path }) => ({ tags: tagsOf(path) }),

  tag({ path, tags }) {
    const all = [...new Set([...tagsOf(path), ...tags.split(",").map((tag) => tag.trim()).filter(Boolean)])];
    if (!fileURL(path).setResourceValueForKeyError($(all), $.NSURLTagNamesKey, null)) throw new Error("The file can't be tagged.");
    return { tags: all };
  },

  reveal({ path }) {
    app.reveal(Path(existing(path)));
    app.activate();
    return { revealed: path };
  },
};
