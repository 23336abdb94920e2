// The bridge's calls and pushes, on a WebSocket that comes back by itself.

const MAX_CALL_BYTES = 4 << 20;
const waiting = new Map();
const listeners = new Map();
let socket;
let lastId = 0;

const failure = (code, message) => Object.assign(new Error(message), { code });
const offline = () => failure("offline", "The connection to ade-chat is down.");

/**
 * Calls `onOpen` for each new connection, and `onClose` while there is none.
 * @type {(handlers: {onOpen: () => void, onClose: (isRefused: boolean) => void}, pause?: number) => void}
 */
export function connect({ onOpen, onClose }, pause = 250) {
  socket = new WebSocket(`ws://${location.host}/ws${location.search}`);
  socket.onopen = () => {
    pause = 250;
    onOpen();
  };
  socket.onmessage = ({ data }) => {
    const message = JSON.parse(data);
    if (message.kind) return listeners.get(message.subscriptionId)?.(message);
    waiting.get(message.id)?.(message);
    waiting.delete(message.id);
  };
  socket.onclose = async () => {
    for (const settle of waiting.values()) settle({ error: offline() });
    waiting.clear();
    listeners.clear();
    onClose(false);
    // A WebSocket does not tell why it failed. A server that was started again has a new token.
    const answer = await fetch(location.href, { method: "HEAD" }).catch(() => null);
    if (answer?.status === 401) return onClose(true);
    setTimeout(() => connect({ onOpen, onClose }, Math.min(pause * 2, 4000)), pause);
  };
}

export const isConnected = () => socket.readyState === WebSocket.OPEN;

/** @type {(method: string, ...args: unknown[]) => Promise<any>} */
export function call(method, ...args) {
  return new Promise((resolve, reject) => {
    const text = JSON.stringify({ id: ++lastId, method, args });
    if (!isConnected()) throw offline();
    if (new Blob([text]).size > MAX_CALL_BYTES) throw failure("invalid_option", "That is too long.");
    waiting.set(lastId, ({ ok, value, error }) =>
      ok ? resolve(value) : reject(failure(error.code, error.message)),
    );
    socket.send(text);
  });
}

/**
 * The reply comes before the first push, so none is missed.
 * @type {(method: string, args: unknown[], listener: (push: any) => void) => Promise<{id: string, end: () => void}>}
 */
export async function subscribe(method, args, listener) {
  const { subscriptionId: id } = await call(method, ...args);
  listeners.set(id, listener);
  const end = () => {
    // After a reconnect the id may be another subscription's.
    if (listeners.get(id) !== listener) return;
    listeners.delete(id);
    call("thread.unsubscribe", id).catch(console.warn);
  };
  return { id, end };
}
