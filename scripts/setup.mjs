// Installs the dependencies when they are missing or out of date, so that `npm start` and `npm test` need no other command.
import { spawnSync } from "node:child_process";
import { existsSync, readFileSync } from "node:fs";

const node = process.versions.node;
const [major, minor] = node.split(".").map(Number);

/** @returns {Record<string, { version?: string, optional?: boolean }>} */
function readPackages(/** @type {string} */ file) {
  return existsSync(file) ? JSON.parse(readFileSync(file, "utf8")).packages : {};
}

/** @returns {string[]} What node-gyp needs to compile SQLite's driver, and this machine lacks. */
function findMissingTools() {
  const { CXX, MAKE, PYTHON, npm_config_python } = process.env;
  const tools = { "Python 3": [npm_config_python, PYTHON, "python3", "python", "py"] };
  // Visual Studio keeps its tools off the PATH.
  if (process.platform !== "win32")
    Object.assign(tools, { "a C++ compiler": [CXX, "g++", "c++", "clang++"], make: [MAKE, "make", "gmake"] });
  const works = (/** @type {string | undefined} */ command) =>
    command && spawnSync(command.split(" ")[0], ["--version"], { stdio: "ignore" }).status === 0;
  return Object.keys(tools).filter((name) => !tools[name].some(works));
}

function reportMissingTools() {
  const missing = findMissingTools();
  if (missing.length === 0) return;
  const install = {
    darwin: "run: xcode-select --install",
    win32: 'install Python, and Visual Studio with "Desktop development with C++"',
  };
  const fix = install[process.platform] ?? "install them. On Debian or Ubuntu: sudo apt-get install g++ make python3";
  console.error(`To compile SQLite's driver, this machine lacks ${new Intl.ListFormat("en").format(missing)}.`);
  console.error(
    major < 22 ? `Use Node 22 or later, which needs none of them, or ${fix}` : `If that is what failed, ${fix}`,
  );
}

if (major < 20 || (major === 20 && minor < 19)) {
  console.error(
    `Node ${node} is too old for Baton. Install Node 22.12 or later; 20.19 also works, with a C++ compiler.`,
  );
  process.exit(1);
}

const installed = readPackages("node_modules/.package-lock.json");
const stale = Object.entries(readPackages("package-lock.json")).some(
  ([path, wanted]) => path !== "" && !wanted.optional && installed[path]?.version !== wanted.version,
);

if (stale) {
  console.error("Installing dependencies.");
  if (major < 22) {
    console.error(`SQLite's driver has no prebuilt binary for Node ${major}. Compiling it takes about two minutes.`);
    reportMissingTools();
  }
  const { status } = spawnSync("npm ci --include=dev --loglevel=error", { shell: true, stdio: ["ignore", 2, 2] });
  if (status !== 0) {
    // Last, since npm's own output is long.
    console.error("\nThe dependencies were not installed.");
    reportMissingTools();
  }
  process.exit(status ?? 1);
}
