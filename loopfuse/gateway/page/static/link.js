// The socket to the gateway: signing in, calls and reconnecting.
//
// Wrong secrets lock a browser out, so one that was refused is forgotten and never sent again unasked.

const PROTOCOL = 4;
const STORED = "loopfuse.secret";
const ANSWER_MS = 15_000;
const RETRY_MS = [500, 1000, 2000, 4000, 8000];
// A secret whose answer was lost may have been counted as wrong. This is the window in which those add up.
const UNANSWERED_MS = 60_000;

export class Link {
  /** "signed-out", "connecting", "live", "offline", "locked" or "refused" */
  state = "signed-out";
  refusal = null;
  retryAt = 0;
  scopes = [];

  #onChange;
  #secret = null;
  #socket = null;
  #timer = 0;
  #calls = new Map();
  #ids = 0;
  #failures = 0;
  #unanswered = 0;
  #waitedOutLock = false;

  constructor(onChange) {
    this.#onChange = onChange;
    // A hidden tab waits to be looked at, or many old tabs would all try a changed secret at once.
    document.addEventListener("visibilitychange", () => {
      if (this.#secret && !this.#socket && Date.now() >= this.retryAt) this.retry();
    });
  }

  resume() {
    const secret = storage()?.getItem(STORED);
    if (secret) this.signIn(secret);
    else this.signOut();
  }

  signIn(secret) {
    this.#secret = secret;
    this.#failures = this.#unanswered = 0;
    this.#waitedOutLock = false;
    this.#hangUp();
    this.#become("connecting");
    this.#open();
  }

  signOut(refusal = null) {
    this.#secret = null;
    storage()?.removeItem(STORED);
    this.#hangUp();
    this.refusal = refusal;
    this.#become(refusal ? "refused" : "signed-out");
  }

  retry() {
    if (!document.hidden && !this.#socket) this.#open();
  }

  /** Resolves to the payload. Rejects with the gateway's error, which has a `code`, or with a plain Error. */
  call(method, params) {
    return new Promise((resolve, reject) => {
      if (this.#socket?.readyState !== WebSocket.OPEN)
        return reject(new Error("the gateway is not connected"));
      const id = String(++this.#ids);
      this.#calls.set(id, { resolve, reject, deadline: setTimeout(() => this.#lost(), ANSWER_MS) });
      this.#socket.send(JSON.stringify({ type: "req", id, method, params }));
    });
  }

  #open() {
    clearTimeout(this.#timer);
    const url = new URL(".", location.href);
    url.protocol = url.protocol.replace("http", "ws");
    this.#socket = new WebSocket(url);
    this.#socket.onmessage = ({ data }) => this.#receive(JSON.parse(data));
    this.#socket.onclose = () => this.#lost();
    this.#timer = setTimeout(() => this.#lost(), ANSWER_MS);
  }

  #receive(frame) {
    if (frame.event === "connect.challenge") return this.#greet();
    const call = frame.type === "res" && this.#calls.get(frame.id);
    if (!call) return;
    this.#calls.delete(frame.id);
    clearTimeout(call.deadline);
    if (frame.ok) call.resolve(frame.payload);
    else call.reject(frame.error);
  }

  async #greet() {
    clearTimeout(this.#timer);
    const auth = { token: this.#secret, deviceToken: this.#secret };
    // The page never needs operator.admin, so it does not ask for it.
    const params = { minProtocol: PROTOCOL, maxProtocol: PROTOCOL, scopes: ["operator.write"], auth };
    this.#unanswered += 1;
    let hello;
    try {
      hello = await this.call("connect", params);
    } catch (error) {
      if (error.code) this.#refused(error);
      return;
    }
    this.#failures = this.#unanswered = 0;
    this.#waitedOutLock = false;
    this.scopes = hello.auth.scopes;
    if (!this.scopes.includes("operator.read")) return this.signOut({ details: { code: "MISSING_SCOPE" } });
    storage()?.setItem(STORED, this.#secret);
    this.#become("live");
  }

  #refused(error) {
    if (error.details?.code !== "AUTH_RATE_LIMITED" || this.#waitedOutLock) return this.signOut(error);
    // The secret was not looked at, so it gets one try when the lock ends.
    this.#waitedOutLock = true;
    this.#unanswered = 0;
    this.#retryIn(error.retryAfterMs, "locked");
  }

  #lost() {
    const backoff = RETRY_MS[Math.min(this.#failures++, RETRY_MS.length - 1)];
    this.#retryIn(this.#unanswered > 1 ? UNANSWERED_MS : backoff, "offline");
  }

  #retryIn(ms, state) {
    this.#hangUp();
    this.retryAt = Date.now() + ms;
    // Browsers fire a timer at once if its delay does not fit in 31 bits.
    this.#timer = setTimeout(() => this.retry(), Math.min(ms, 2 ** 31 - 1));
    this.#become(state);
  }

  #hangUp() {
    clearTimeout(this.#timer);
    if (this.#socket) {
      this.#socket.onmessage = this.#socket.onclose = null;
      this.#socket.close();
      this.#socket = null;
    }
    for (const call of this.#calls.values()) {
      clearTimeout(call.deadline);
      call.reject(new Error("the connection was lost"));
    }
    this.#calls.clear();
  }

  #become(state) {
    this.state = state;
    this.#onChange();
  }
}

/** Lasts as long as the tab. A browser that blocks cookies has none, and then a reload asks again. */
function storage() {
  try {
    return sessionStorage;
  } catch {
    return null;
  }
}
