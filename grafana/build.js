// Builds dist/opsql-datasource.zip. PLATFORMS names others, as in "linux/arm64 darwin/arm64".
import { execFileSync } from "node:child_process";
import { copyFileSync, rmSync } from "node:fs";
import { build } from "esbuild";

const name = "opsql-datasource";
const folder = `dist/${name}`;
const given = ["react", "rxjs", "@grafana/data", "@grafana/runtime", "@grafana/ui"];
const run = (command, parts, options) =>
  execFileSync(command, parts, { stdio: "inherit", ...options });

rmSync("dist", { recursive: true, force: true });
// Grafana loads a plugin as an AMD module, and hands it these packages.
await build({
  entryPoints: ["src/module.ts"],
  outdir: folder,
  bundle: true,
  format: "cjs",
  external: given,
  banner: {
    js: `define(${JSON.stringify(given)}, (...packages) => {
const module = {}, require = (name) => packages[${JSON.stringify(given)}.indexOf(name)];`,
  },
  footer: { js: "return module.exports;\n});" },
});
for (const file of ["src/plugin.json", "../page/src/icon.svg", "../LICENSE"]) {
  copyFileSync(file, `${folder}/${file.split("/").at(-1)}`);
}
const here = execFileSync("go", ["env", "GOOS", "GOARCH"]).toString().trim().replace("\n", "/");
for (const platform of (process.env.PLATFORMS ?? here).split(" ")) {
  const [GOOS, GOARCH] = platform.split("/");
  const file = `${folder}/gpx_opsql_${GOOS}_${GOARCH}${GOOS === "windows" ? ".exe" : ""}`;
  const env = { ...process.env, GOOS, GOARCH, CGO_ENABLED: "0" };
  run("go", ["build", "-ldflags=-s -w", "-o", file, "./backend"], { env });
}
run("python3", ["-m", "zipfile", "--create", `${name}.zip`, name], { cwd: "dist" });
