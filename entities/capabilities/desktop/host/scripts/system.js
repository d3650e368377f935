const here = Application.currentApplication();
here.includeStandardAdditions = true;

const events = () => Application("System Events");
const foreground = () => events().processes.whose({ backgroundOnly: false });

const actions = {
  "clipboard.get": () => ({ text: here.theClipboard({ as: "text" }) }),
  frontmost: () => ({ app: events().processes.whose({ frontmost: true }).name()[0] }),
  apps: ({ limit }) => first(foreground().name(), limit),

  "clipboard.set"({ text }) {
    here.setTheClipboardTo(text);
    return { copied: true };
  },

  notify({ text, title = "populace", subtitle, sound }) {
    here.displayNotification(text, defined({ withTitle: title, subtitle, soundName: sound }));
    return { shown: true };
  },

  beep() {
    here.beep();
    return {};
  },

  volume({ level }) {
    if (level !== undefined) here.setVolume(null, { outputVolume: Math.round(level) });
    const { outputVolume, outputMuted } = here.getVolumeSettings();
    return { level: outputVolume, muted: outputMuted };
  },

  dark_mode({ enable }) {
    const appearance = events().appearancePreferences;
    if (enable !== undefined) appearance.darkMode = enable;
    return { dark_mode: appearance.darkMode() };
  },

  launch({ app_name }) {
    Application(app_name).activate();
    return { launched: app_name };
  },

  quit({ app_name }) {
    const app = Application(app_name);
    const was_running = app.running();
    if (was_running) app.quit();
    return { was_running };
  },

  minimize_all() {
    for (const process of foreground()()) {
      for (const window of process.windows.whose({ subrole: "AXStandardWindow" })()) {
        window.attributes.byName("AXMinimized").value = true;
      }
    }
    return {};
  },

  // macOS has no public way to do this. DisplayServices is what the brightness keys use.
  brightness({ level }) {
    ObjC.import("CoreGraphics");
    $.NSBundle.bundleWithPath("/System/Library/PrivateFrameworks/DisplayServices.framework").load;
    ObjC.bindFunction("DisplayServicesGetBrightness", ["int", ["unsigned int", "float *"]]);
    ObjC.bindFunction("DisplayServicesSetBrightness", ["int", ["unsigned int", "float"]]);
    const [display, now] = [$.CGMainDisplayID(), Ref()];
    const failed = level === undefined ? $.DisplayServicesGetBrightness(display, now) : $.DisplayServicesSetBrightness(display, level);
    if (failed) throw new Error("The main display's brightness is not under this Mac's control.");
    return { level: level ?? now[0] };
  },

  // Only a shortcut may change the Focus.
  dnd({ enable }) {
    runShortcut(enable ? "Do Not Disturb On" : "Do Not Disturb Off");
    return { do_not_disturb: enable };
  },
};
