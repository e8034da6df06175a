// Runs each case of the program in a new instance: node run.mjs PROGRAM.wasm
//
// A case's name says what is expected of it. One in `time::` may read a clock, and no other. One with
// `panics_with_some_words` must panic with those words. One with `small_program` has a limit on its heap.

import { readFileSync } from "node:fs";
import { WASI } from "node:wasi";

const HEAP_LIMIT = 640 << 10;
const program = new WebAssembly.Module(readFileSync(process.argv[2]));

function run(number) {
  const outcome = { lines: [], readings: 0 };
  const wasi = new WASI({ version: "preview1" });
  const { exports } = new WebAssembly.Instance(program, {
    wasi_snapshot_preview1: {
      ...wasi.wasiImport,
      clock_time_get: (...args) => (outcome.readings++, wasi.wasiImport.clock_time_get(...args)),
    },
    host: {
      case: () => number,
      say: (text, len) => outcome.lines.push(Buffer.from(exports.memory.buffer, text, len).toString()),
    },
  });
  const before = exports.memory.buffer.byteLength;
  try {
    exports._start ? wasi.start({ exports }) : exports.main(0, 0);
  } catch (trap) {
    outcome.trap = trap;
  }
  outcome.heap = exports.memory.buffer.byteLength - before;
  return outcome;
}

function fault(name, { lines, trap, readings, heap }) {
  const words = name.split("panics_with_")[1]?.replaceAll("_", " ");
  if (words && !(trap && lines.some((line) => line.includes(words)))) return `no panic with "${words}": ${[...lines, trap]}`;
  if (!words && trap) return [...lines, trap].join("\n");
  if (readings > 0 && !name.startsWith("time::")) return `it read a clock ${readings} times`;
  if (heap > HEAP_LIMIT && name.includes("small_program")) return "its heap is too large";
}

let number = 0;
for (; ; number++) {
  const outcome = run(number);
  const name = outcome.lines.shift();
  if (!name) break;
  const why = fault(name, outcome);
  console.log(`${name} (${outcome.heap >> 10} KiB of heap): ${why ? `FAILED: ${why}` : "ok"}`);
  if (why) process.exitCode = 1;
}
if (number === 0) throw new Error("the program did not start");
