export { parseJson } from "../serialization/parse-json.js";
