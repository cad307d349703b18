import { startOf } from "../../../core/values/tokens.js";

export const number = (value: number): string => value.toLocaleString("en-US");

export const percent = (share: number): string => `${Math.round(share * 1000) / 10}%`;

export const shortened = (text: string, length: number): string =>
  text.length > length ? `${startOf(text, length - 1)}…` : text;
