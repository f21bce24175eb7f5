// The official TypeScript SDK's client on the streaming rows. Prints the seconds for each update.
import { spawn } from "node:child_process";
import { createRequire } from "node:module";
import { Readable, Writable } from "node:stream";
import { setTimeout as sleep } from "node:timers/promises";

const [installed, [program, ...args], agents, kind, count, size] = JSON.parse(process.argv[2]);
const acp = await import(createRequire(`${installed}/`).resolve("@agentclientprotocol/sdk"));

async function open() {
  const child = spawn(program, args, { stdio: ["pipe", "pipe", "inherit"] });
  const stream = acp.ndJsonStream(Writable.toWeb(child.stdin), Readable.toWeb(child.stdout));
  let seen = 0;
  const { agent } = acp
    .client({ name: "benchmark" })
    .onNotification(acp.methods.client.session.update, ({ params }) => void (seen += !!params.update.content))
    .connect(stream);
  await agent.request(acp.methods.agent.initialize, { protocolVersion: 1, clientCapabilities: {} });
  const { sessionId } = await agent.request(acp.methods.agent.session.new, { cwd: "/", mcpServers: [] });
  async function prompt(updates) {
    seen = 0;
    const blocks = [{ type: "text", text: `${kind} ${updates} ${size}` }];
    await agent.request(acp.methods.agent.session.prompt, { sessionId, prompt: blocks });
    while (seen < updates) await sleep(1);
  }
  await prompt(1);
  return prompt;
}

const cpu = () => (process.cpuUsage().user + process.cpuUsage().system) / 1e6;
const clock = kind === "paced" ? cpu : () => performance.now() / 1e3;
const prompts = [];
while (prompts.length < agents) prompts.push(await open());
const start = clock();
await Promise.all(prompts.map((prompt) => prompt(count)));
console.log((clock() - start) / agents / count);
process.exit();
