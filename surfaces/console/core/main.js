// Starts the console, and shows the page that the address names.

import { get, session } from "./api.js";
import { fill, h } from "./dom.js";
import { SECTIONS } from "./navigation.js";
import { keepScroll } from "./place.js";
import { address, choose, failure, render } from "./router.js";
import { applyTheme, shell } from "./shell.js";
import { signIn, signInPage, takeLinkedToken } from "./sign-in.js";
import { toast } from "./widgets.js";

const app = document.getElementById("app");
let signedIn = null;
let stay = new AbortController();
let visit = new AbortController();

function leavePage() {
  visit.abort();
  visit = new AbortController();
  for (const dialog of document.querySelectorAll("dialog")) dialog.close();
}

async function start(linked) {
  stay.abort();
  const { signal } = (stay = new AbortController());
  signedIn = null;
  leavePage();
  const problem = linked && (await signIn(linked).catch((error) => error.message));
  if (!session.token()) {
    document.title = "Sign in · populace";
    return fill(
      app,
      signInPage(problem, () => start()),
    )
      .querySelector("input")
      .focus();
  }
  if (problem) toast(problem, "bad");
  try {
    const me = await get("api/whoami");
    if (signal.aborted) return;
    session.begin(me.person);
    signedIn = { me, ...shell(me, signal) };
    keepScroll(signedIn.main, signal);
    fill(app, signedIn.node);
    await show();
  } catch (error) {
    if (!signal.aborted) fill(app, h("main.sign-in", failure(error)));
  }
}

async function show() {
  leavePage();
  const [{ me, main, mark }, { signal }] = [signedIn, visit];
  const {
    parts: [name, ...rest],
    query,
  } = address();
  const chosenIn = document.activeElement.matches("select[aria-label]") && document.activeElement.ariaLabel;
  main.ariaBusy = "true";
  for (const page of main.children) page.inert = true;
  let content;
  try {
    const entry = name === "entities" ? { page: "entity" } : choose(me, SECTIONS, name);
    mark(name === "entities" ? "fleet" : entry.page);
    content = await render(entry, { me, rest, query, signal });
  } catch (error) {
    content = failure(error);
  }
  if (signal.aborted) return;
  fill(main, h("div.page", content));
  main.ariaBusy = null;
  document.title = [main.querySelector("h1")?.textContent, "populace"].filter(Boolean).join(" · ");
  main.querySelector(".tabs [aria-current]")?.scrollIntoView({ block: "nearest", inline: "center" });
  main.scrollTop = history.state?.scroll ?? 0;
  const wanted =
    [...main.querySelectorAll("select")].find(({ ariaLabel }) => ariaLabel === chosenIn) ||
    (matchMedia("(pointer: fine)").matches && main.querySelector("[autofocus]"));
  (wanted || main).focus({ preventScroll: true });
}

addEventListener("hashchange", () => {
  const linked = takeLinkedToken();
  if (linked) start(linked);
  else if (signedIn) show();
});
addEventListener("sessionchange", () => start());
applyTheme();
start(takeLinkedToken());
