// Fits a model, predicts with it, and follows the job of a longer fit. To generate the types:
//   npx openapi-typescript http://localhost:8000/openapi.json --output leastwise.d.ts
import createClient from "openapi-fetch";
import type { paths } from "./leastwise.js";

const api = createClient<paths>({ baseUrl: "http://localhost:8000" });
const data = {
  area: [50, 65, 80, 95, 120, 70, 105, 88],
  city: ["Oslo", "Bergen", "Oslo", "Bergen", "Oslo", "Oslo", "Bergen", "Bergen"],
  price: [172, 195, 262, 285, 381, 230, 316, 263],
};

const fit = await api.POST("/v1/models", { body: { data, target: "price" } });
if (!fit.data) throw new Error(fit.error?.detail);
console.log("R²", fit.data.metrics.r2);

const predicted = await api.POST("/v1/models/{id}/predict", {
  params: { path: { id: fit.data.id } },
  body: { data: [{ area: 100, city: "Oslo" }], interval: 0.8 },
});
if (!predicted.data) throw new Error(predicted.error?.detail);
console.log("Price", predicted.data.predictions?.[0]);

const started = await api.POST("/v1/models", {
  params: { header: { Prefer: "respond-async" } },
  body: { data, target: "price", method: "ridge" },
});
if (!started.data) throw new Error(started.error?.detail);
for (;;) {
  const job = await api.GET("/v1/jobs/{id}", { params: { path: { id: started.data.id } } });
  if (!job.data) throw new Error(job.error?.detail);
  const { status, progress, result, error } = job.data;
  if (result && "id" in result) {
    console.log("Model", result.id, result.method);
    break;
  }
  if (status === "failed" || status === "cancelled") throw new Error(error?.detail ?? status);
  console.log(status, progress);
  await new Promise((resolve) => setTimeout(resolve, 200));
}
