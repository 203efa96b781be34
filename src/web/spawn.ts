interface Policies {
  createPolicy(
    name: string,
    rules: { createScriptURL(name: string): string },
  ): { createScriptURL(name: string): string };
}

const rules = { createScriptURL: (name: string): string => new URL(name, import.meta.url).href };
// A browser with Trusted Types takes a worker's address only from the one policy that the page allows.
const policy = (globalThis as { trustedTypes?: Policies }).trustedTypes?.createPolicy("worker", rules) ?? rules;

export function startWorker(name: "worker.js" | "thread.js"): Worker {
  return new Worker(policy.createScriptURL(name), { type: "module" });
}
