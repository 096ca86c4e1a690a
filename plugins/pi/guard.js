// A Pi extension that confines the file tools to one folder. It fails closed: Pi exits if an
// extension does not load, and refuses a tool call whose handler throws.
import { ChildProcess } from "node:child_process";
import { lstatSync, realpathSync, writeFileSync } from "node:fs";
import path from "node:path";

/**
 * The parts of Pi's extension API that are used here. Pi 0.73 and 1 agree on them.
 * @typedef {{toolName: string, input: {path?: unknown}}} ToolCall
 * @typedef {{provider: string, id: string, contextWindow: number, maxTokens: number, cost: object}} Model
 * @typedef {{model?: Model, modelRegistry: {find(provider: string, id: string): Model | undefined}}} Context
 * @typedef {{block: true, reason: string} | undefined} Veto
 * @typedef {object} Pi
 * @property {(name: string, handler: (event: ToolCall, context: Context) => Veto | void) => void} on
 * @property {() => string} getThinkingLevel
 */

const readers = ["read", "grep", "find", "ls"];
const writers = ["edit", "write"];
const outside = "That path is outside the repository. Give one relative to the repository's root.";

/** @param {Pi} pi */
export default function guard(pi) {
  const { EMPANEL_PI_ROOT: root, EMPANEL_PI_STATE: state } = process.env;
  if (!root || !state) throw new Error("EMPANEL_PI_ROOT and EMPANEL_PI_STATE must be set");
  searchEverything(root);

  pi.on("tool_call", ({ toolName, input }) => {
    try {
      input.path = confine(root, toolName, input.path ?? ".");
      return undefined;
    } catch (error) {
      return { block: true, reason: error instanceof Error ? error.message : outside };
    }
  });

  pi.on("agent_start", (_, { model, modelRegistry }) => {
    if (!model) return;
    // Not the whole model: it may hold headers with a key.
    const { provider, id, contextWindow, maxTokens, cost } = model;
    const unlisted = !modelRegistry.find(provider, id);
    const thinkingLevel = pi.getThinkingLevel();
    writeFileSync(state, JSON.stringify({ model: { provider, id, contextWindow, maxTokens, cost }, thinkingLevel, unlisted }));
  });
}

/**
 * Keeps a change's .ignore or .gitignore from hiding files from grep and find. Pi has no setting for
 * this, and fd reads none, so the flag is added as rg or fd starts. A search from the root leaves out
 * the old files, which are there for a search that names their folder.
 * @param {string} root
 */
function searchEverything(root) {
  const processes = /** @type {{spawn(options: {file: string, args: string[], cwd?: string}): unknown}} */ (/** @type {unknown} */ (ChildProcess.prototype));
  const { spawn } = processes;
  processes.spawn = function (options) {
    const { args } = options;
    const program = path.basename(options.file, ".exe");
    if (["rg", "fd", "fdfind"].includes(program)) {
      // Pi gives the folder last. The last glob wins, and rg starts it at the working directory, fd at that folder.
      const cwd = path.resolve(options.cwd ?? ".");
      const base = path.posix.join("/", path.relative(cwd, root), ".empanel-base");
      const skip = program === "rg" ? `--glob=!${base}` : "--exclude=/.empanel-base";
      if (path.resolve(cwd, args.at(-1) ?? "") === root) args.splice(Math.max(1, args.indexOf("--")), 0, skip);
      args.splice(1, 0, "--no-ignore");
    }
    return spawn.call(this, options);
  };
}

/**
 * Returns the path that Pi is to use, or throws the reason for a refusal. The result starts with
 * the root's name, which leaves Pi no "~", "@" or "file:" to expand.
 * @param {string} root
 * @param {string} tool
 * @param {unknown} given
 * @returns {string}
 */
function confine(root, tool, given) {
  if (![...readers, ...writers].includes(tool)) throw new Error(`The tool ${tool} is not available.`);
  if (typeof given !== "string") throw new Error("The path must be a string.");
  // Pi makes these spaces plain, and the path that is checked must be the one that is opened.
  const target = locate(root, given.replace(/[\u00A0\u2000-\u200A\u202F\u205F\u3000]/g, " "));
  if (!within(root, target)) throw new Error(outside);

  let nearest = target;
  while (!exists(nearest)) nearest = path.dirname(nearest);
  const realRoot = realpathSync.native(root);
  const real = path.join(realpathSync.native(nearest), path.relative(nearest, target));
  if (!within(realRoot, real)) throw new Error(outside);
  // For a missing file Pi would try other spellings, which were not checked.
  if (nearest !== target && tool !== "write") throw new Error(`There is no ${given} in the repository.`);
  if (writers.includes(tool) && path.relative(realRoot, real).toLowerCase().split(path.sep).includes(".git")) {
    throw new Error("Git's own files cannot be changed.");
  }
  return path.relative(path.dirname(root), target);
}

/**
 * Returns the absolute path that the model means. A file that has exactly the given name wins,
 * since a repository may well hold "@types" or "repo".
 * @param {string} root
 * @param {string} given
 * @returns {string}
 */
function locate(root, given) {
  const literal = path.resolve(root, given);
  if (!within(root, literal)) return literal;
  const first = given.split(/[\\/]/).find((part) => part !== ".") ?? "";
  if (exists(literal)) return literal;
  if (first === path.basename(root)) {
    const fromParent = path.resolve(path.dirname(root), given);
    if (!exists(path.join(root, first)) || (within(root, fromParent) && exists(fromParent))) return fromParent;
  }
  if (exists(path.join(root, first))) return literal;
  if (given.startsWith("@")) return locate(root, given.slice(1));
  if (first === "~" || first === "file:") throw new Error(outside);
  return literal;
}

/** @type {(folder: string, target: string) => boolean} */
const within = (folder, target) => target === folder || target.startsWith(folder + path.sep);

/** @type {(target: string) => boolean} */
const exists = (target) => lstatSync(target, { throwIfNoEntry: false }) !== undefined;
