import { startStandIn } from "../../src/stand-in/index.js";
import { attemptsOnDisk, gather, gitStateOf, type Arrival, type Evidence } from "./evidence.js";
import { Model } from "./model.js";
import type { Plan } from "./plan.js";
import { User } from "./user.js";
import { World } from "./world.js";

/** Plays a plan in a new folder, which it leaves. */
export async function play(plan: Plan): Promise<Evidence> {
  const world = new World(plan);
  await world.furnish();
  const gitState = await gitStateOf(world);
  const model = new Model(plan, world.checkout);
  const arrivals: Arrival[] = [];
  const api = await startStandIn({
    script(request) {
      arrivals.push({ billed: api.billed, cap: user.diary.cap, journalled: attemptsOnDisk(world) });
      return model.reply(request);
    },
  });
  const user: User = new User(plan, world, model, api);
  await user.seeItThrough().finally(() => api.close());
  return gather({ plan, world, model, api, diary: user.diary, arrivals, gitState });
}
