// Drives the gateway with OpenClaw's own client, and prints what it saw as JSON.
import { createRequire } from "node:module";
import { pathToFileURL } from "node:url";

const [folder, url, token, deviceToken] = process.argv.slice(2);
const entry = createRequire(`${folder}/`).resolve("@openclaw/gateway-client");
const { GatewayClient } = await import(pathToFileURL(entry));

function connect(options) {
  return new Promise((resolve) => {
    const client = new GatewayClient({
      url,
      ...options,
      onHelloOk: (hello) => resolve({ client, hello }),
      onConnectError: (error) => {
        resolve({ error: fields(error) });
        client.stop();
      },
    });
    client.start();
  });
}

const fields = ({ message, details, retryable, retryAfterMs }) => ({ message, details, retryable, retryAfterMs });

const { client, hello } = await connect({ token });
const { hash } = await client.request("config.get", {});
const rateLimit = { maxAttempts: 3, lockoutMs: 120000, exemptLoopback: false };
const raw = JSON.stringify({ gateway: { auth: { rateLimit } } });
const patched = await client.request("config.patch", { raw, baseHash: hash });

let write;
for (let n = 0; n < 30; n++) write = await client.request("config.patch", { raw, baseHash: hash }).catch(fields);

const device = await connect({ deviceToken });
device.client.stop();

const guesses = [];
for (let n = 0; n < 3; n++) guesses.push((await connect({ token: "wrong" })).error.details.code);
const locked = (await connect({ token })).error;

client.stop();
console.log(JSON.stringify({ hello, patched, write, device: device.hello.auth, guesses, locked }));
