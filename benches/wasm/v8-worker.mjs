// @ts-check
// V8 as an engine of the benchmark: worker/src/lib.rs, for Node. Node's flags choose the tier.
import { readFileSync, writeFileSync } from "node:fs";
import { parseArgs } from "node:util";

/**
 * @template T
 * @param {() => T} work
 * @returns {[T, number]} the result, and the seconds of processor time that it took
 */
function timed(work) {
  const start = process.cpuUsage();
  const result = work();
  const { user, system } = process.cpuUsage(start);
  return [result, (user + system) / 1e6];
}

/** @returns {number} the most memory that has been resident, in bytes */
function peakMemory() {
  const [, status] = readFileSync("/proc/self/status", "utf8").split("VmHWM:");
  return parseInt(status) * 1024;
}

/**
 * @param {BufferSource} bytes
 * @param {number} repeat
 */
function compile(bytes, repeat) {
  const time = () => timed(() => new WebAssembly.Module(bytes))[1];
  writeFileSync("/proc/self/clear_refs", "5");
  const baseline = peakMemory();
  const first = time();
  const peak_bytes = peakMemory() - baseline;
  const seconds = Math.min(first, ...Array.from({ length: repeat - 1 }, time));
  return { seconds, peak_bytes };
}

/**
 * @param {BufferSource} bytes
 * @param {number} argument
 */
function run(bytes, argument) {
  const module = new WebAssembly.Module(bytes);
  /** @type {WebAssembly.Imports} */
  const imports = Object.create(null);
  for (const { module: from, name } of WebAssembly.Module.imports(module)) {
    (imports[from] ??= Object.create(null))[name] = () => {
      throw new Error(`called the import ${from}.${name}`);
    };
  }
  const entry = new WebAssembly.Instance(module, imports).exports.run;
  if (typeof entry !== "function") throw new Error("no function `run` is exported");
  const [checksum, seconds] = timed(() => entry(argument));
  return { seconds, checksum };
}

const { values, positionals: [job, file] } = parseArgs({
  allowPositionals: true,
  options: { repeat: { type: "string", default: "1" }, argument: { type: "string" } },
});
const bytes = readFileSync(file);
const answer = job === "run" ? run(bytes, Number(values.argument)) : compile(bytes, Number(values.repeat));
console.log(JSON.stringify(answer));
