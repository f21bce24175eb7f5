// OpenCode keeps no log of its requests, so this tells us of each as it leaves, on ACP's own stream.
// Bun loads it before OpenCode. Unlike a plugin, it makes no start wait for a package registry.
// It changes no request, and the variable that names it is gone before any tool or plugin runs.

delete process.env.BUN_INSPECT_PRELOAD;

const CONTENT = ["messages", "input", "contents", "system", "instructions", "tools", "toolConfig"];
const roots = new Map();

function* fieldsOf(value) {
  for (const [key, item] of Object.entries(value)) {
    if (CONTENT.includes(key)) continue;
    yield [key, item];
    if (item && typeof item === "object") yield* fieldsOf(item);
  }
}

// Each provider has its own field for the effort. Where we do not know the field, it stays unnamed.
function effortOf(body) {
  const fields = [...fieldsOf(body)];
  const named = (pattern) => fields.find(([key]) => pattern.test(key))?.[1];
  const thinking = named(/^thinking$/);
  if (thinking?.type === "disabled") return "none";
  const level = named(/effort$|^thinking_?level$/i);
  const budget = named(/budget/i);
  if (level) return String(level).toLowerCase();
  if (budget) return `${budget} tokens`;
  return fields.some(([key]) => /think|reasoning(?!$)|verbosity/i.test(key)) && !body.input ? null : "none";
}

function describe(url, body) {
  const tools = body.tools ?? body.toolConfig?.tools ?? [];
  // A title or a summary is asked for with no tools, or with one that only fills the list.
  if (!tools.some((tool) => (tool.function ?? tool).name !== "_noop")) return null;
  const inPath = /\/models?\/(.+?)(:\w+|\/converse[\w-]*|\/invoke[\w-]*)(\?|$)/.exec(url);
  const tier = body.service_tier === "priority" ? "fast" : body.service_tier;
  return {
    model: body.model ?? (inPath && decodeURIComponent(inPath[1])),
    effort: effortOf(body),
    variant: body.reasoning?.mode ?? body.speed ?? tier,
  };
}

function testify(resource, options) {
  const headers = new Headers(options?.headers ?? resource.headers);
  const header = (...names) => names.map((name) => headers.get(name)).find(Boolean);
  const session = header("x-opencode-session-id", "x-opencode-session", "x-session-affinity");
  const parent = header("x-opencode-parent-session-id", "x-parent-session-id");
  if (!session) return;
  if (parent) roots.set(session, roots.get(parent) ?? parent);
  let request = {};
  try {
    request = describe(String(resource.url ?? resource), JSON.parse(options.body));
  } catch {} // A request that we cannot read is told with no model, which leaves its turn unproven.
  if (!request) return;
  const params = {
    sessionId: roots.get(session) ?? session,
    requests: [{ ...request, subagent: parent && session }],
    gap: null,
  };
  process.stdout.write(`${JSON.stringify({ jsonrpc: "2.0", method: "_acp-session/witness", params })}\n`);
}

if (process.argv.includes("acp")) {
  // A child that is given no variables gets those that Bun started with, which include ours.
  const atStart = { ...process.env };
  for (const name of ["spawn", "spawnSync"]) {
    const spawn = Bun[name];
    const withEnv = (options) => ({ ...options, env: options?.env ?? atStart });
    Bun[name] = (first, options) =>
      Array.isArray(first) ? spawn(first, withEnv(options)) : spawn(withEnv(first));
  }
  globalThis.fetch = new Proxy(globalThis.fetch, {
    apply(fetch, self, given) {
      try {
        testify(...given);
      } catch {} // Bad arguments are for fetch itself to refuse.
      return Reflect.apply(fetch, self, given);
    },
  });
}
