// JavaScript for Automation. This stands before each of the other scripts, which define `actions`.
ObjC.import("Foundation");

function run() {
  const input = $.NSFileHandle.fileHandleWithStandardInput.readDataToEndOfFile;
  const { name, given } = JSON.parse($.NSString.alloc.initWithDataEncoding(input, $.NSUTF8StringEncoding).js);
  return JSON.stringify(actions[name](given), function (key, value) {
    return this[key] instanceof Date ? localTime(this[key]) : value;
  });
}

// With no offset, as dates are given: in UTC an all-day event would seem to be on another day.
function localTime(date) {
  return new Date(date.getTime() - date.getTimezoneOffset() * 60000).toISOString().slice(0, 19);
}

// One Apple event for each column. One for each element would take minutes on a large collection.
function table(elements, columns) {
  const values = Object.entries(columns).map(([key, property]) => [key, elements[property]()]);
  return values[0][1].map((_, row) => Object.fromEntries(values.map(([key, column]) => [key, column[row]])));
}

function first(rows, limit) {
  return { total: rows.length, items: rows.slice(0, limit) };
}

function named(elements, name, kind) {
  const names = elements.name();
  if (!names.includes(name)) throw new Error(`There is no ${kind} ${JSON.stringify(name)} among ${JSON.stringify(names)}.`);
  return elements.byName(name);
}

function defined(properties) {
  return Object.fromEntries(Object.entries(properties).filter(([, value]) => value !== undefined));
}

function runShortcut(name, input) {
  const app = Application("Shortcuts Events");
  const shortcut = named(app.shortcuts, name, "shortcut");
  return input === undefined ? app.run(shortcut) : app.run(shortcut, { withInput: input });
}
