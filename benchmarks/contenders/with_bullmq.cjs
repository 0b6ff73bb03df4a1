// BullMQ with undici: `node with_bullmq.cjs OPTIONS`. with_bullmq.py passes the options.
//
// With `slots` it is a worker. Without, it queues the events on its standard input, one a line.
const { createHmac, createSecretKey } = require("node:crypto");
const { readFileSync } = require("node:fs");
const { createInterface } = require("node:readline");
const { createSecureContext } = require("node:tls");
const { Queue, Worker } = require("bullmq");
const { Redis } = require("ioredis");
const { Pool } = require("undici");

const options = JSON.parse(process.argv[2]);
const { BENCH_REDIS, BENCH_ORIGINS, BENCH_CA } = process.env;

// Auto-pipelining sends the commands of one turn of the event loop in one write.
const connect = () =>
  new Redis(BENCH_REDIS, { maxRetriesPerRequest: null, enableAutoPipelining: true });

function work() {
  const key = createSecretKey(Buffer.from(options.key));
  // One context for all connections: by default each would parse the CA file again.
  const tls = BENCH_CA ? { secureContext: createSecureContext({ ca: readFileSync(BENCH_CA) }) } : {};
  const timeouts = { headersTimeout: options.timeout, bodyTimeout: options.timeout };
  const pools = BENCH_ORIGINS.split(" ").map(
    (origin) => new Pool(origin, { ...timeouts, connect: tls, keepAliveTimeout: 60_000 }),
  );

  // `dispatch` is undici's quickest interface: it builds no response object and no stream.
  const deliver = ({ name: destination, id, data }) =>
    new Promise((resolve, reject) => {
      const body = Buffer.from(data);
      const timestamp = String(Math.floor(Date.now() / 1000));
      const signer = createHmac("sha256", key).update(`${id}.${timestamp}.`).update(body);
      const headers = [
        "content-type", "application/json",
        "idempotency-key", id,
        "webhook-id", id,
        "webhook-timestamp", timestamp,
        "webhook-signature", `v1,${signer.digest("base64")}`,
      ];
      let status;
      pools[destination.slice(1) % pools.length].dispatch(
        { method: "POST", path: `/${destination}`, headers, body },
        {
          onConnect() {},
          onHeaders(code) { status = code; return true; },
          onData: () => true,
          onComplete: () => (status < 300 ? resolve() : reject(new Error(`HTTP ${status}`))),
          onError: reject,
        },
      );
    });

  const settings = { concurrency: options.slots, removeOnComplete: { count: 0 } };
  new Worker("webhooks", deliver, { connection: connect(), ...settings }).on("error", console.error);
}

async function enqueue() {
  const connection = connect();
  const queue = new Queue("webhooks", { connection, streams: { events: { maxLen: 0 } } });
  const retries = { attempts: options.attempts, backoff: options.wait, stackTraceLimit: 0 };
  const jobs = [];
  for await (const line of createInterface({ input: process.stdin })) {
    const [name, jobId, data] = line.split("\t");
    if (jobs.push({ name, data, opts: { jobId, ...retries } }) === 500) {
      await queue.addBulk(jobs.splice(0));
    }
  }
  await queue.addBulk(jobs);
  await queue.close();
  connection.disconnect();
}

options.slots ? work() : enqueue();
