// Follows a conversation over a WebSocket, and takes it up after the last event seen whenever the line drops.

import { session, withQuery } from "../core/api.js";

const MAX_PAUSE_MS = 5000;

export function follow(path, place, after, signal, { onFrame, onConnect, onTrouble }) {
  let socket;
  let failures = 0;
  let refused = false;

  function connect() {
    if (signal.aborted) return;
    const url = new URL(withQuery(path, { ...place, after }), location.href);
    socket = new WebSocket(url.href.replace(/^http/, "ws"));
    socket.onopen = () => {
      socket.send(JSON.stringify({ token: session.token() }));
      onConnect();
    };
    socket.onmessage = ({ data }) => take(JSON.parse(data));
    socket.onclose = () => {
      if (signal.aborted || refused) return;
      onTrouble("The connection was lost. Reconnecting…");
      setTimeout(connect, Math.min(250 * 2 ** failures++, MAX_PAUSE_MS));
    };
  }

  function take(frame) {
    if (frame.type === "error") {
      refused = true;
      return frame.error.code === "UNAUTHORIZED" ? session.end() : onTrouble(frame.error.message);
    }
    failures = 0;
    after = frame.seq ?? after;
    onFrame(frame);
  }

  signal.addEventListener("abort", () => socket?.close());
  connect();
}
