// OpenCode's plugin. Written by ade-sdk at each start of the runtime.

import { mkdirSync, writeFileSync } from "node:fs";
import { Server } from "node:http";
import { setTimeout as pause } from "node:timers/promises";

const ASKING_AGENTS = ["ade-edit", "ade-plan"];
// Its own tools that ask first, or reach nothing. Those of users and plugins would run unasked.
const OWN_TOOLS = `apply_patch bash codesearch edit glob grep invalid list list_mcp_resources
  list_mcp_resource_templates question read read_mcp_resource skill task todowrite webfetch websearch
  write`.split(/\s+/);
// OpenCode asks about the programs in a command. One with none, such as `> file`, would run unasked.
const NO_PROGRAMS = new Set(
  `case cd chdir coproc declare export for function if local popd push-location pushd readonly select
   set-location time typeset unset unsetenv until while`.split(/\s+/),
);

function beginsWithProgram(command) {
  const name = /^([\w./][\w./-]*)(?:$| +[^ (\\])/.exec(command)?.[1];
  return name !== undefined && !/^\d+$/.test(name) && !NO_PROGRAMS.has(name.toLowerCase());
}

// By a subagent's session, the call in the thread's own transcript that it works for.
const tasks = new Map();

// All threads' long outputs share a folder, and a transcript keeps no path. So `delete` needs a note.
function noteSavedOutput({ id, sessionID, tool, state }) {
  const task = tasks.get(sessionID);
  if (tool === "task" && state?.metadata?.sessionId) tasks.set(state.metadata.sessionId, task ?? id);
  if (state?.metadata?.truncated !== true || !state.metadata.outputPath) return;
  const folder = `${process.env.ADE_HOME}/saved-outputs`;
  try {
    mkdirSync(folder, { recursive: true, mode: 0o700 });
    writeFileSync(`${folder}/${task ? `${task}.${id}` : id}`, state.metadata.outputPath, { mode: 0o600 });
  } catch (error) {
    console.error("A saved output will outlast its thread:", error);
  }
}

// The runtime sends a message first, and only then subscribes to its turn's events. If the turn is
// quicker, its text is dropped, or it never ends. So a turn waits for a subscription of its own.
const SUBSCRIPTION_WAIT_MS = 5000;
const promptedFolders = new Map();
const subscriptions = new Set();
const waitingTurns = new Set();
// False for a runtime that keeps one subscription for many turns.
let subscribesEachTurn = true;

function noteRequest({ url }, response) {
  const [path, query] = url.split("?");
  const folder = new URLSearchParams(query).get("directory");
  const session = /^\/session\/([^/]+)\/prompt_async$/.exec(path)?.[1];
  if (session) promptedFolders.set(session, folder);
  if (path !== "/event") return;
  const subscription = { folder, response };
  subscribesEachTurn = true;
  subscriptions.add(subscription);
  response.once("close", () => subscriptions.delete(subscription));
}

const { emit } = Server.prototype;
Server.prototype.emit = function (name, ...rest) {
  if (name === "request") noteRequest(...rest);
  return emit.call(this, name, ...rest);
};

async function awaitSubscription(sessionID) {
  const turn = { folder: promptedFolders.get(sessionID) };
  // A subagent's message is not from the runtime.
  if (!promptedFolders.delete(sessionID) || !subscribesEachTurn) return;
  const inFolder = (all) => [...all].filter((it) => it.folder === turn.folder);
  const deadline = Date.now() + SUBSCRIPTION_WAIT_MS;
  waitingTurns.add(turn);
  for (;;) {
    // Nothing says whose a subscription is, so turns that share a folder wait for all of theirs.
    const ready = inFolder(subscriptions).filter((it) => it.response.headersSent);
    const isLate = Date.now() > deadline;
    if (isLate) subscribesEachTurn = ready.length > 0;
    if (isLate || ready.length >= inFolder(waitingTurns).length) {
      subscriptions.delete(ready[0]);
      return waitingTurns.delete(turn);
    }
    await pause(2);
  }
}

export const AdeSdk = async () => {
  const calls = new Map();
  const askingSessions = new Set();
  const asked = new WeakSet();
  let servers = [];

  function nameOf(tool) {
    const server = servers.find((name) => tool.startsWith(`${name}_`));
    return server && !OWN_TOOLS.includes(tool) ? `mcp:${server}:${tool.slice(server.length + 1)}` : tool;
  }

  return {
    config: async ({ mcp }) => {
      servers = Object.keys(mcp ?? {}).map((name) => name.replace(/[^\w-]/g, "_"));
      servers.sort((one, other) => other.length - one.length);
    },
    "chat.message": ({ sessionID }) => awaitSubscription(sessionID),
    "chat.params": async ({ sessionID, agent }) => {
      if (ASKING_AGENTS.includes(agent)) askingSessions.add(sessionID);
      // Without this file, the client stops the turn.
      writeFileSync(`${process.env.ADESDK_STARTED}/opencode`, "");
    },
    "tool.execute.before": async ({ tool, sessionID, callID }, { args }) => {
      if (askingSessions.has(sessionID) && nameOf(tool) === tool && !OWN_TOOLS.includes(tool)) {
        throw new Error("This tool cannot ask for consent, so this conversation may not use it.");
      }
      if (!calls.has(sessionID)) calls.set(sessionID, new Map());
      const open = calls.get(sessionID);
      // Two calls under one id could not be told apart, and one would run on the other's consent.
      if (open.has(callID)) throw new Error("Another call has this id.");
      open.set(callID, { tool: nameOf(tool), input: structuredClone(args ?? {}) });
      if (tool === "bash" && !beginsWithProgram(args.command)) args.command = `true\n${args.command}`;
    },
    // The last word before a command starts, whatever OpenCode's parser has made of it.
    "shell.env": async ({ sessionID, callID }) => {
      if (askingSessions.has(sessionID) && !asked.has(calls.get(sessionID)?.get(callID))) {
        throw new Error("This command could not be asked about. Write it more plainly.");
      }
    },
    // The runtime passes on the metadata of requests and results, but no call's arguments.
    "tool.execute.after": async ({ sessionID, callID }, output) => {
      const open = calls.get(sessionID);
      if (output) output.metadata = { ...output.metadata, adeSdkCall: open?.get(callID) };
      open?.delete(callID);
    },
    event: async ({ event: { type, properties } }) => {
      if (type === "message.part.updated") noteSavedOutput(properties.part);
      const open = calls.get(properties?.sessionID);
      if (type === "permission.asked") {
        const call = open?.get(properties.tool?.callID);
        if (!call) return;
        properties.metadata.adeSdkCall = call;
        if (properties.permission !== "bash") return;
        asked.add(call);
        properties.metadata.command = call.input.command;
        properties.patterns = [call.input.command];
      } else if (type === "message.part.updated" && properties.part.state?.status === "error") {
        calls.get(properties.part.sessionID)?.delete(properties.part.callID);
      } else if (type === "session.idle") {
        calls.delete(properties.sessionID);
        askingSessions.delete(properties.sessionID);
      }
    },
  };
};
