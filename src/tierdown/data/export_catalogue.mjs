// Prints an installed Pi's built-in chat models and key variables as one JSON object.
// Node reads this from standard input in Pi's package folder, so the imports find that Pi's own copy of pi-ai.
import { findEnvKeys } from "@earendil-works/pi-ai/compat";
import * as builtin from "@earendil-works/pi-ai/providers/all";

// Pi tells only which of a provider's variables are set, so it is shown an environment in which all are.
const everythingSet = new Proxy({}, { get: () => "set" });
const names = new Set([...builtin.getBuiltinProviders(), ...builtin.builtinProviders().map(({ id }) => id)]);
const providers = [...names].map((name) => [
  name,
  { keys: findEnvKeys(name, everythingSet) ?? [], models: builtin.getBuiltinModels(name) },
]);

process.stdout.write(
  JSON.stringify({ generatedAt: builtin.getBuiltinModelDataGeneratedAt(), providers: Object.fromEntries(providers) }),
);
