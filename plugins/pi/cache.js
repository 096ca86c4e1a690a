// A Pi extension that lets calls share a provider's prompt cache. It changes no word that the model reads.
// If a handler throws, Pi sends the request as it was.
import { createHash } from "node:crypto";
import { readFileSync } from "node:fs";

/**
 * The parts of Pi's extension API, and of the providers' requests, that are used here.
 * @typedef {{type?: string, text?: string, cache_control?: object, prompt_cache_breakpoint?: object}} Block
 * @typedef {Block & {role?: string, content?: string | Block[]}} Message
 * @typedef {object} Payload
 * @property {Block[]} [tools]
 * @property {string | Block[]} [system]
 * @property {Message[]} [messages]
 * @property {Message[]} [input]
 * @property {object} [cache_control]
 * @property {string} [prompt_cache_key]
 * @property {string} [session_id]
 * @typedef {{supportsExplicitPromptCacheMode?: boolean}} Compat
 * @typedef {{provider: string, id: string, api: string, baseUrl: string, compat?: Compat}} Model
 * @typedef {{model?: Model, modelRegistry: {isUsingOAuth(model: Model): boolean}}} Context
 * @typedef {{on(name: string, handler: (event: {payload: Payload}, context: Context) => Payload | void): void}} Pi
 */

const mostMarks = 4;
const responses = ["openai-responses", "azure-openai-responses"];

/** @param {Pi} pi */
export default function cache(pi) {
  const { EMPANEL_PI_SHARED: file, EMPANEL_PI_BREAKPOINTS: names } = process.env;
  if (!file || !names) throw new Error("EMPANEL_PI_SHARED and EMPANEL_PI_BREAKPOINTS must be set");

  pi.on("before_provider_request", ({ payload: original }, { model, modelRegistry }) => {
    // The file is written with the prompt, which comes after Pi has started.
    const shared = readFileSync(file, "utf8");
    if (!shared || !model) return undefined;
    const payload = structuredClone(original);
    const openRouter = model.provider === "openrouter" || /^https:\/\/(\w+\.)?openrouter\.ai\//.test(model.baseUrl);

    // Pi gives each process a key of its own, and different keys keep caches apart.
    const key = `empanel-${createHash("sha256").update(shared).digest("hex").slice(0, 40)}`;
    if (payload.prompt_cache_key) payload.prompt_cache_key = key;
    if (openRouter) payload.session_id = key;

    // Pi's own mark has the lifetime that the user chose, and is missing where a server takes none.
    const [own] = marked(payload);
    if (own) {
      if (split(payload, shared, { cache_control: own.cache_control })) dropSpareMarks(payload);
    } else if (responses.includes(model.api) || (openRouter && model.api === "openai-completions")) {
      const takes = model.compat?.supportsExplicitPromptCacheMode ?? new RegExp(names).test(model.id);
      // A ChatGPT or Copilot login reaches another service, which refuses fields that it does not know.
      if (takes && (openRouter || !modelRegistry.isUsingOAuth(model))) {
        split(payload, shared, { prompt_cache_breakpoint: { mode: "explicit" } });
      }
    }
    return payload;
  });
}

/**
 * Makes the shared text a block of its own, with the mark. It returns false if the first user message
 * does not start with that text, as after a compaction.
 * @param {Payload} payload
 * @param {string} shared
 * @param {Block} mark
 * @returns {boolean}
 */
function split(payload, shared, mark) {
  const message = (payload.messages ?? payload.input)?.find(({ role }) => role === "user");
  if (!message?.content) return false;
  const plain = payload.input ? "input_text" : "text";
  const { content } = message;
  const [first, ...others] = typeof content === "string" ? [{ type: plain, text: content }] : content;
  if (!first?.text?.startsWith(shared)) return false;
  const rest = first.text.slice(shared.length);
  // Anthropic refuses a block that is only white space.
  message.content = rest.trim()
    ? [{ type: first.type, text: shared, ...mark }, { ...first, text: rest }, ...others]
    : [{ ...first, ...mark }, ...others];
  return true;
}

/**
 * Returns the blocks that have Anthropic's mark, in the order of its cache.
 * @param {Payload} payload
 * @returns {Block[]}
 */
function marked({ tools = [], system, messages = [] }) {
  const lists = [tools, system, ...messages.map(({ content }) => content)];
  return lists.flatMap((list) => (Array.isArray(list) ? list : [])).filter((block) => block.cache_control);
}

/**
 * A Claude login leaves no slot free. The first marks hold the least, and the next one holds that too.
 * @param {Payload} payload
 */
function dropSpareMarks(payload) {
  const slots = payload.cache_control ? mostMarks - 1 : mostMarks;
  for (const block of marked(payload).slice(0, -slots)) delete block.cache_control;
}
