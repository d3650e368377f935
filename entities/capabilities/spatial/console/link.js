// The socket to the bridge. It is open only while the page is in view, since a hidden tab draws nothing.

import { session } from "../core/api.js";

const MAX_PAUSE_MS = 5000;

export function link(path, signal, { isInView, onFrame, onOpen, onClose, onError }) {
  let socket, timer;
  let failures = 0;
  let refused = false;

  function connect() {
    if (socket || refused || signal.aborted || !isInView()) return;
    socket = new WebSocket(new URL(path, location.href).href.replace(/^http/, "ws"));
    socket.onopen = () => {
      send({ token: session.token() });
      onOpen();
    };
    socket.onmessage = ({ data }) => take(JSON.parse(data));
    socket.onclose = () => {
      drop();
      timer = setTimeout(connect, Math.min(250 * 2 ** failures++, MAX_PAUSE_MS));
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
    refused ||= frame.final;
    if (frame.error.code === "UNAUTHORIZED") session.end();
    else onError(frame.error.message, frame.final);
  }

  /** False if the line is down. */
  function send(frame) {
    if (socket?.readyState !== WebSocket.OPEN) return false;
    socket.send(JSON.stringify(frame, (_, value) => value?.toWellFormed?.() ?? value));
    return true;
  }

  document.addEventListener("visibilitychange", () => (isInView() ? connect() : drop()), { signal });
  signal.addEventListener("abort", drop);
  connect();
  return send;
}
