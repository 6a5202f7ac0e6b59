import { startStandIn } from "../../src/stand-in/index.js";
import { Endpoint, keyOf } from "./endpoint.js";
import { attemptsOnDisk, gather, keptTextOf, gitStateOf, type Arrival, type Evidence } from "./evidence.js";
import { Model } from "./model.js";
import type { Plan } from "./plan.js";
import { PROVIDERS } from "./providers.js";
import { secretsIn } from "./secrets.js";
import { User } from "./user.js";
import { World } from "./world.js";

/** Plays a plan in a new folder, which it leaves. */
export async function play(plan: Plan): Promise<Evidence> {
  const world = new World(plan);
  await world.create();
  const gitState = await gitStateOf(world);
  const endpoint = new Endpoint(plan);
  const model = new Model(plan, endpoint, world);
  const arrivals: Arrival[] = [];
  const api = await startStandIn({
    dialect: plan.dialect,
    script(request) {
      arrivals.push({
        billed: api.billed,
        cap: user.diary.mostBilled,
        journalled: attemptsOnDisk(world),
        key: keyOf(request),
        provider: PROVIDERS[request.protocol],
        keys: secretsIn(JSON.stringify(request.headers)),
      });
      return model.reply(request);
    },
  });
  const user: User = new User(plan, world, model, endpoint, api);
  await user.seeItThrough().finally(() => api.close());
  const evidence = await gather({ plan, world, model, endpoint, api, diary: user.diary, arrivals, gitState });
  // This may remove the stored session, so it comes after all else has been read.
  if (plan.errands.includes("sessions-prune") && (await user.pruneAtTheEnd()))
    evidence.afterPrune = await keptTextOf(world);
  return evidence;
}
