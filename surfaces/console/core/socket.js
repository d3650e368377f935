// A WebSocket to the bridge, which signs in and is opened again whenever the line drops.

import { get, session, withQuery } from "./api.js";

const MAX_PAUSE_MS = 5000;

/**
 * `address()` is asked for each time. It stays closed while `isWanted()` is false, which is asked when the tab is
 * hidden or shown. Returns a function that sends a frame, and says whether the line was up.
 */
export function connect(address, signal, { onFrame, onOpen, onClose, onError, isWanted = () => true }) {
  let socket, timer;
  let failures = 0;
  let refused = false;

  function open() {
    if (socket || refused || signal.aborted || !isWanted()) return;
    socket = new WebSocket(new URL(address(), location.href).href.replace(/^http/, "ws"));
    socket.onopen = () => {
      send({ token: session.token() });
      onOpen();
    };
    socket.onmessage = ({ data }) => take(JSON.parse(data));
    socket.onclose = () => {
      drop();
      timer = setTimeout(open, Math.min(250 * 2 ** failures++, MAX_PAUSE_MS));
    };
  }

  function drop() {
    clearTimeout(timer);
    if (!socket) return;
    onClose(refused);
    socket.onopen = socket.onmessage = socket.onclose = null;
    socket.close();
    socket = null;
  }

  function take(frame) {
    if (frame.type !== "error") {
      failures = 0;
      return onFrame(frame);
    }
    // A sign-in that came late is refused like a bad token. A request tells them apart, and signs out if it must.
    if (frame.error.code === "UNAUTHORIZED") return get("api/whoami").catch(() => {});
    refused ||= frame.final;
    onError(frame.error.message, frame.final);
  }

  function send(frame) {
    if (socket?.readyState !== WebSocket.OPEN) return false;
    socket.send(JSON.stringify(frame, (_, value) => value?.toWellFormed?.() ?? value));
    return true;
  }

  document.addEventListener("visibilitychange", () => (isWanted() ? open() : drop()), { signal });
  signal.addEventListener("abort", drop);
  open();
  return send;
}

/** Follows a conversation, and takes it up after the last event seen. */
export function follow(path, place, after, signal, { onFrame, onOpen = () => {}, onTrouble = (_) => {} }) {
  connect(() => withQuery(path, { ...place, after }), signal, {
    onOpen,
    onError: onTrouble,
    onClose: (isFinal) => isFinal || onTrouble("The connection was lost. Reconnecting…"),
    onFrame(frame) {
      after = frame.seq ?? after;
      onFrame(frame);
    },
  });
}
