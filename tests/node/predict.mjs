// Runs the ONNX graph in a file on the columns in standard input, and prints its predictions.
import { readFileSync } from "node:fs";
import { InferenceSession, Tensor, env } from "onnxruntime-web";

env.wasm.numThreads = 1;
const session = await InferenceSession.create(readFileSync(process.argv[2]));
const tensor = (cells) =>
  typeof cells[0] === "string"
    ? new Tensor("string", cells, [cells.length, 1])
    : new Tensor("float64", cells.map((cell) => cell ?? NaN), [cells.length, 1]);
const columns = Object.entries(JSON.parse(readFileSync(0, "utf8")));
const inputs = Object.fromEntries(columns.map(([name, cells]) => [name, tensor(cells)]));
const { prediction } = await session.run(inputs);
console.log(JSON.stringify([...prediction.data]));
