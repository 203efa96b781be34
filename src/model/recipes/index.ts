import { TallystickError } from "../../contract/errors.ts";
import type { MatrixKind } from "../blueprint.ts";
import { FOUR_BITS } from "./q4.ts";
import { EIGHT_BITS } from "./q8.ts";
import type { Coder } from "./rows.ts";

/** It only grows, since a receipt names the version to rebuild with. Later versions come first. */
export const RECIPES = new Map<string, Record<MatrixKind, Coder>>([
  ["q8/1", { embedding: EIGHT_BITS, head: EIGHT_BITS, matrix: EIGHT_BITS }],
  ["q4/1", { embedding: EIGHT_BITS, head: EIGHT_BITS, matrix: FOUR_BITS }],
]);

/** The latest version of the recipe that a user named. */
export function recipeNamed(name: string): string {
  const family = (recipe: string): string => recipe.split("/")[0];
  const recipes = [...RECIPES.keys()];
  const recipe = recipes.find((recipe) => family(recipe) === name);
  if (recipe) return recipe;
  const known = [...new Set(recipes.map(family))].join(", ");
  throw new TallystickError("bad-input", `there is no recipe "${name}"; this release has: ${known}`);
}
