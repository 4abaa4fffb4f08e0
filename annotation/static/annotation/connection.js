// A WebSocket that reconnects. A dead socket can still report OPEN, so a response timeout also triggers a reconnect.

const STOP_NOTICE_IDS = { 4403: "forbidden", 4409: "too-many-tabs" }; // by close code
const PING_INTERVAL_MS = 10_000;
const RESPONSE_TIMEOUT_MS = 5_000;

export class Connection {
  #socket;
  #failureCount = 0;
  #retryTimer;
  #responseTimer;
  #stopNoticeId = null; // of the notice that says why it does not reconnect

  constructor(getPath, { onOpen, onFrame }) {
    Object.assign(this, { getPath, onOpen, onFrame });
    this.#connect();
    setInterval(() => this.#checkConnection(), PING_INTERVAL_MS);
    addEventListener("online", () => this.#checkConnection());
    document.addEventListener("visibilitychange", () => this.#checkConnection());
  }

  send(frame, { expectsResponse = true } = {}) {
    if (this.#socket?.readyState !== WebSocket.OPEN) return false;
    this.#socket.send(JSON.stringify(frame));
    if (expectsResponse) this.#startResponseTimer();
    return true;
  }

  reconnect() {
    clearTimeout(this.#responseTimer);
    clearTimeout(this.#retryTimer);
    this.#responseTimer = null;
    if (this.#socket) {
      this.#socket.onopen = this.#socket.onmessage = this.#socket.onclose = null;
      this.#socket.close();
      this.#socket = null;
    }
    document.getElementById("offline").hidden = Boolean(this.#stopNoticeId) || !this.#failureCount;
    if (this.#stopNoticeId) document.getElementById(this.#stopNoticeId).hidden = false;
    const backoffMs = Math.min(4000, 200 * 2 ** this.#failureCount++) * (0.5 + Math.random() / 2);
    if (!this.#stopNoticeId) this.#retryTimer = setTimeout(() => this.#connect(), backoffMs);
  }

  #connect() {
    clearTimeout(this.#retryTimer);
    const socket = (this.#socket = new WebSocket(location.origin.replace(/^http/, "ws") + this.getPath()));
    this.#startResponseTimer();
    socket.onopen = () => this.onOpen();
    socket.onmessage = ({ data }) => {
      clearTimeout(this.#responseTimer);
      this.#responseTimer = null;
      this.#failureCount = 0;
      document.getElementById("offline").hidden = true;
      this.onFrame(JSON.parse(data));
    };
    socket.onclose = ({ code }) => {
      this.#stopNoticeId = STOP_NOTICE_IDS[code];
      this.reconnect();
    };
  }

  #startResponseTimer() {
    const timeoutMs = RESPONSE_TIMEOUT_MS * Math.min(1 + this.#failureCount, 4);
    this.#responseTimer ??= setTimeout(() => this.reconnect(), timeoutMs);
  }

  #checkConnection() {
    if (this.#socket) this.send({ type: "ping" });
    else if (!this.#stopNoticeId) this.#connect();
  }
}
