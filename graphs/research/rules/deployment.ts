import type { Deployment } from "../state.js";
import { anyOf } from "./cues.js";
import { isOffered } from "./offers.js";
import { readStatements } from "./page.js";

const CLOUD = "(?:cloud|AWS|GCP|Azure|Google Cloud|Amazon Web Services)";
const OWN_CLOUD = anyOf(
  "BYOC, bring[ -]your[ -]own[ -]cloud",
  `(?:deploy|run|operat|manag|host|live)\\w* (?:[\\w()-]+ ){0,8}(?:in|into|inside|within) (?:your|the customer's) (?:own )?(?:VPC|${CLOUD})`,
);
const VENDOR_RUNS = anyOf(
  "BYOC, bring[ -]your[ -]own[ -]cloud, (?<!self[ -])managed, (?:we|\\w+ \\w+) (?:manages?|operates?) (?:it|them|for you), we (?:manage|operate|run|deploy), (?:runs|hosts|operates|manages) the control plane",
);
const SELF_HOSTED = anyOf(
  "self[ -]?host\\w*, self[ -]managed, on[ -]prem\\w*(?! (?:network|database|system)s?), air[ -]?gapped, (?:host|run|install|deploy) (?:\\w+ ){1,2}(?:yourself|on your own)",
  "(?:install|deploy) \\w+ (?:on|to|in) (?:an? |your )(?:\\w+ )?(?:servers?|virtual machines?|VMs?|Kubernetes(?: cluster)?), helm install",
  "(?:on|in) your own (?:servers?|hardware|infrastructure|machines?|data ?cent(?:er|re)s?|(?:Kubernetes )?clusters?), helm chart, docker[ -]compose",
);
const VENDOR_HOSTED = anyOf(
  "SaaS, software[ -]as[ -]a[ -]service, multi[ -]tenant, cloud[ -](?:hosted|only), cloud[ -]based (?:service|platform), we host, (?<!self[ -])hosted (?:and \\w+ )?by (?!you|the|an? |(?:our )?customers?|users?)\\w+",
  "(?:sign up for|get started with) \\w+ Cloud, Cloud is available in (?:\\w+ ){0,3}regions",
  "(?<!self[ -])(?:hosted|managed) (?:service|platform|cloud|offering|version|infrastructure), (?:in|on|within) our (?:own )?(?:cloud|infrastructure|servers|AWS|data ?cent\\w+)",
);
const FULLY_MANAGED = anyOf("fully[ -](?:managed|hosted), serverless");

export function findDeployment(page: string): Deployment {
  const statements = readStatements(page);
  const has = (thing: RegExp): boolean => isOffered(statements, thing);
  const [ownCloud, selfHosted] = [has(OWN_CLOUD), has(SELF_HOSTED)];
  const managed = ownCloud && has(VENDOR_RUNS);
  const models: Deployment["models"] = [];
  if (has(VENDOR_HOSTED) || (!ownCloud && has(FULLY_MANAGED))) models.push("vendor-hosted");
  if (managed) models.push("managed in your cloud");
  if (selfHosted) models.push("self-hosted");
  return { models, uncertain: ownCloud && !managed && !selfHosted ? ["runs in your cloud; operator not stated"] : [] };
}
