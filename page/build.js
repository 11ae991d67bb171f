// The result is committed, so that installing opsql needs no Node.js.
import { copyFileSync, readdirSync, readFileSync, writeFileSync } from "node:fs";
import { build } from "esbuild";

const out = "../interfaces/page";
const { metafile } = await build({
  entryPoints: { page: "src/main.tsx" },
  outdir: out,
  bundle: true,
  minify: true,
  metafile: true,
  legalComments: "none",
  target: "es2022",
});
for (const name of ["index.html", "icon.svg"]) copyFileSync(`src/${name}`, `${out}/${name}`);

const bundled = Object.keys(metafile.inputs).flatMap(
  (path) => path.match(/(?<=^node_modules\/)(@[^/]+\/)?[^/]+/)?.[0] ?? [],
);
const notices = [...new Set(bundled)].sort().map((name) => {
  const file = readdirSync(`node_modules/${name}`).find((file) => /^licen[cs]e/i.test(file));
  return `${name}\n\n${readFileSync(`node_modules/${name}/${file}`, "utf8")}`;
});
writeFileSync(`${out}/licenses.txt`, notices.join("\n\n"));
