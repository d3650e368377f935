// Stands in for each of a Mac's programs, by the name it is called with, and records every call.
// As `osascript` it runs the script against a small model of the apps, in which an unknown term is an error.
const fs = require("fs");
const path = require("path");
const vm = require("vm");

const [program, argv, stdin] = [path.basename(process.argv[1]), process.argv.slice(2), fs.readFileSync(0, "utf8")];
const effects = [];
const HOME = process.env.HOME;
process.on("exit", () => fs.appendFileSync(`${HOME}/calls`, JSON.stringify({ program, argv, stdin, effects }) + "\n"));

function fail(message, code = 1) {
  console.error(message);
  process.exit(code);
}

const RAW = Symbol();
const raw = (value) => value?.[RAW] ?? value;
const isRecord = (value) => value?.constructor === Object;
const command = (name, result) => (...given) => (effects.push([name, ...given.map(raw)]), result);
const commands = (names) => Object.fromEntries(names.split(" ").map((name) => [name, command(name)]));
const made = (names, extra = () => ({})) =>
  Object.fromEntries(names.split(" ").map((name) => [name, (given) => specifier({ ...extra(), ...given })]));

const TESTS = {
  _lessThan: (a, b) => a < b,
  _greaterThan: (a, b) => a > b,
  _contains: (a, b) => (a ?? "").toLowerCase().includes(b.toLowerCase()),
};

function matches(record, filter) {
  return Object.entries(filter).every(([key, wanted]) => {
    if (key === "_and") return wanted.every((each) => matches(record, each));
    if (key === "_or") return wanted.some((each) => matches(record, each));
    if (typeof wanted !== "object") return term(record, key) === wanted;
    return Object.entries(wanted).every(([test, value]) => TESTS[test](term(record, key), value));
  });
}

function term(record, key) {
  if (!record || !(key in record)) throw new Error(`Can't get ${key}. (-1728)`);
  return record[key];
}

// A reference, which gives its value when it is called.
function specifier(value) {
  const element = (each) => (isRecord(each) ? specifier(each) : each);
  const elements = {
    whose: (filter) => specifier(value.filter((each) => matches(each, filter))),
    byName: (name) => specifier(value.find((each) => each.name === name)),
    byId: (id) => specifier(value.find((each) => each.id === id)),
    push: (each) => effects.push(["push", raw(each)]),
  };
  return new Proxy(() => {}, {
    apply: () => (Array.isArray(value) ? value.map(element) : element(value)),
    set: (_, key, to) => (term(value, key), (value[key] = to), effects.push(["set", key, to]), true),
    get(_, key) {
      if (key === RAW) return value;
      if (key === "toJSON") return () => value;
      if (!Array.isArray(value)) return typeof term(value, key) === "function" ? value[key] : specifier(value[key]);
      if (key === "length") return value.length;
      return elements[key] ?? specifier(/^\d+$/.test(key) ? value[key] : value.map((each) => term(each, key)));
    },
  });
}

const day = (number, hour = 0) => new Date(2027, 2, number, hour);
const event = (summary, at) => ({ summary, startDate: day(at, 9), endDate: day(at, 10), alldayEvent: false, location: null });
const reminders = ["Milk", "Done"].map((name) => ({ name, dueDate: null, completed: name === "Done", priority: 0, body: null }));
const note = (id, name, at, more) => ({
  id, name, modificationDate: day(at), passwordProtected: false, attachments: [],
  body: `<div><h1>${name}</h1></div><ul><li><b>eggs</b></li></ul>`, plaintext: `${name}\neggs`, ...more,
});
const notes = [
  note("n1", "Shopping", 5),
  note("n2", "../Twin", 4),
  note("n3", "../Twin", 3, { attachments: [{}], body: '<div><img src="data:image/png;base64,AAAA"></div>', plaintext: "" }),
  note("n4", "Diary", 9, { passwordProtected: true, body: "", plaintext: "" }),
];
const page = { name: "Example", url: "https://example.com/", text: "Hello" };

const APPS = {
  Calendar: {
    calendars: [
      { name: "Holidays", writable: false, events: [event("Later", 3), event("Too late", 20)] },
      { name: "Work", writable: true, events: [event("Sooner", 2)] },
    ],
    ...made("Event"),
  },
  Reminders: { reminders, lists: [{ name: "Home", reminders }], defaultList: { name: "Home", reminders }, ...made("Reminder") },
  Contacts: {
    people: [{ name: "Test Person", organization: null, emails: [{ value: "t@example.com" }], phones: [] }],
    ...made("Person", () => ({ emails: [], phones: [] })), ...made("Email Phone"), ...commands("save"),
  },
  Mail: {
    inbox: {
      unreadCount: 1,
      messages: [1, 2].map((at) => ({ dateReceived: day(at), sender: "t@example.com", subject: `No. ${at}`, readStatus: at < 2 })),
    },
    outgoingMessages: [],
    ...made("ToRecipient CcRecipient Attachment"),
    OutgoingMessage: ({ content, ...given }) =>
      specifier({ ...given, content: { text: content, attachments: [] }, toRecipients: [], ccRecipients: [], send: command("send", true) }),
  },
  Safari: { documents: [page], windows: [{ document: page, tabs: [page] }, { document: null }], ...made("Document") },
  Finder: { selection: [{ url: "file:///Users/a/My%20File" }], ...commands("reveal") },
  "System Events": {
    processes: [{ name: "Finder", frontmost: true, backgroundOnly: false }, { name: "Dock", frontmost: false, backgroundOnly: true }],
    appearancePreferences: { darkMode: false },
  },
  "Shortcuts Events": { shortcuts: [{ name: "Greet" }, { name: "Do Not Disturb On" }], run: command("run", "hello") },
  Messages: {
    accounts: [{ enabled: true, serviceType: "SMS" }, { enabled: true, serviceType: "iMessage", participants: [{ name: "+15550100" }] }],
    chats: [{ name: null, participants: [{ handle: "+15550100" }] }],
    ...commands("send"),
  },
  Music: {
    playerState: "playing",
    currentTrack: { name: "Air", artist: "Bach", album: "Suites" },
    ...commands("play pause stop nextTrack previousTrack"),
  },
  Notes: {
    notes, folders: [{ name: "Notes", notes }, { name: "Archive", notes: [] }], ...commands("delete move"),
    ...made("Note", () => ({ id: "n5", name: "New" })),
  },
};

function Application(name) {
  if (fs.existsSync(`${HOME}/denied`)) throw new Error(`Not authorized to send Apple events to ${name}. (-1743)`);
  if (!APPS[name]) throw new Error("Application can't be found. (-2700)");
  return specifier({ running: true, ...commands("activate quit"), ...APPS[name] });
}

Application.currentApplication = () => ({
  ...commands("displayNotification setTheClipboardTo setVolume beep"),
  theClipboard: () => "copied",
  getVolumeSettings: () => ({ outputVolume: 40, outputMuted: false }),
});

const $ = Object.assign((value) => value, {
  NSFileHandle: { fileHandleWithStandardInput: { readDataToEndOfFile: stdin } },
  NSString: { alloc: { initWithDataEncoding: (js) => ({ js }) } },
  NSFileManager: { defaultManager: { fileExistsAtPath: fs.existsSync } },
  NSURL: {
    fileURLWithPath: (file) => ({
      resourceValuesForKeysError: () => ({ NSURLTagNamesKey: ["Red"] }),
      setResourceValueForKeyError: (tags) => effects.push(["tag", file, tags]),
    }),
  },
  NSBundle: { bundleWithPath: () => ({ load: true }) },
  CGMainDisplayID: () => 1,
  DisplayServicesGetBrightness: (_, level) => ((level[0] = 0.5), 0),
  DisplayServicesSetBrightness: command("brightness", 0),
});

function osascript() {
  if (argv[2] === "-") return "ran";
  if (argv.slice(0, 3).join(" ") !== "-l JavaScript -e") fail("usage: osascript [-l language] [-e script]");
  const ObjC = { import() {}, bindFunction() {}, deepUnwrap: (value) => value };
  try {
    return vm.runInNewContext(`${argv[3]}; run()`, { Application, ObjC, $, Date, Path: String, Ref: () => [], delay() {} });
  } catch (error) {
    fail(`execution error: Error: ${error.message}`);
  }
}

function security() {
  const words = argv[0] === "-i" ? stdin.match(/"(\\.|[^"\\])*"|\S+/g).map((word) => word.replace(/^"|"$/g, "").replace(/\\(.)/g, "$1")) : argv;
  const option = (name) => words[words.indexOf(name) + 1];
  const item = `${HOME}/keychain-${Buffer.from(option("-s")).toString("hex")}`;
  if (words[0] === "add-generic-password") return fs.writeFileSync(item, Buffer.from(option("-X"), "hex"));
  if (!fs.existsSync(item)) fail("security: SecKeychainSearchCopyNext: The specified item could not be found in the keychain.", 44);
  if (words[0] === "delete-generic-password") return fs.unlinkSync(item);
  const value = fs.readFileSync(item);
  return value.toString(/^[ -~]*$/.test(value) ? "utf8" : "hex");
}

const wifi = { _name: "en0", spairport_current_network_information: { _name: "Attic" } };
const PROGRAMS = {
  osascript,
  security,
  say() {},
  sips() {},
  afplay() {},
  screencapture: () => fs.writeFileSync(argv.at(-1), "a picture"),
  pmset: () => "-InternalBattery-0 80%; charging",
  system_profiler: () => JSON.stringify({ SPAirPortDataType: [{ spairport_airport_interfaces: [wifi] }] }),
};

fs.writeSync(1, `${PROGRAMS[program]() ?? ""}\n`);
