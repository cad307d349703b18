// A call to another workflow as a user writes it, and the types that check its two maps.

import type { Fields } from "../state/field.js";
import type { ReadValues } from "../steps/contract.js";

type Wiring = Record<string, string>;
type Bare<Spec> = Spec extends `${infer Name}?` ? Name : Spec;
type RequiredKeys<T> = { [K in keyof T]-?: Record<never, never> extends Pick<T, K> ? never : K }[keyof T];
type SchemaOf<F extends Fields, K> = K extends keyof F ? F[K]["schema"] : never;

/** A field that both states declare with one schema crosses as it is, whatever that schema transforms. */
type Fits<Value, Wanted, From, To> = [Value] extends [Wanted] ? true : [From, To] extends [To, From] ? true : false;

type InputFault<
  F extends Fields,
  Child extends Fields,
  Input,
  K extends string,
  From extends string,
> = K extends keyof Input
  ? Bare<From> extends infer Name extends keyof ReadValues<F, Bare<From>>
    ? Fits<ReadValues<F, Bare<From>>[Name], Input[K], SchemaOf<F, Name>, SchemaOf<Child, K>> extends true
      ? never
      : `"${Bare<From>}" does not fit the type of the workflow's input "${K}"`
    : `"${Bare<From>}" is not a field of the state`
  : `"${K}" is not an input of the workflow`;

type InputFaults<F extends Fields, Child extends Fields, Input, I extends Wiring> =
  | { [K in keyof I & string]: InputFault<F, Child, Input, K, I[K]> }[keyof I & string]
  | `the workflow needs the input "${Exclude<RequiredKeys<Input>, keyof I> & string}"`;

type ResultFault<
  F extends Fields,
  Child extends Fields,
  Result,
  K extends string,
  From extends string,
> = K extends keyof F
  ? From extends keyof Result
    ? Fits<Required<Result>[From], F[K]["schema"]["_zod"]["input"], SchemaOf<Child, From>, SchemaOf<F, K>> extends true
      ? never
      : `the workflow's result "${From}" does not fit the type of "${K}"`
    : `"${From}" is not a result of the workflow`
  : `"${K}" is not a field of the state`;

type ResultFaults<F extends Fields, Child extends Fields, Result, R extends Wiring> = {
  [K in keyof R & string]: ResultFault<F, Child, Result, K, Bare<R[K]>>;
}[keyof R & string];

/** No map is also a sentence, so the compiler's error quotes it. A map whose keys are unknown is left to `workflow()`. */
type Checked<Map, Faults> = Map & (string extends keyof Map ? unknown : [Faults] extends [never] ? unknown : Faults);

export interface CallMaps<F extends Fields, Child extends Fields, Input, Result, I extends Wiring, R extends Wiring> {
  /** `{ theirInput: "ourField" }`. `"ourField?"` gives nothing when the field has no value. */
  input: Checked<I, NoInfer<InputFaults<F, Child, Input, I>>>;
  /** `{ ourField: "theirResult" }`. */
  result: Checked<R, NoInfer<ResultFaults<F, Child, Result, R>>>;
}
