/** Formats numbers and times for the inspector and the console. An unknown value is a dash. */

export function seconds(value: number | null): string {
  return value === null ? "–" : `${value.toFixed(2)} s`;
}

/** In cents from ten cents up, and to two significant digits below that. */
export function dollars(value: number | null): string {
  if (value === null) return "–";
  const digits = value >= 0.1 ? { minimumFractionDigits: 2 } : { maximumSignificantDigits: 2 };
  return value.toLocaleString("en-US", { style: "currency", currency: "USD", ...digits });
}

export function percent(share: number | null): string {
  return share === null ? "–" : `${(100 * share).toFixed(1)}%`;
}

export function ago(seconds: number): string {
  const words = new Intl.RelativeTimeFormat(document.documentElement.lang, { style: "short" });
  if (seconds < 90) return words.format(-Math.round(seconds), "second");
  if (seconds < 5400) return words.format(-Math.round(seconds / 60), "minute");
  return words.format(-Math.round(seconds / 3600), "hour");
}

/** Such as 2:05. */
export function minutes(seconds: number): string {
  const whole = Math.round(seconds);
  return `${Math.floor(whole / 60)}:${String(whole % 60).padStart(2, "0")}`;
}

export function timeOfDay(unixTime: number): string {
  return new Date(1000 * unixTime).toLocaleTimeString(document.documentElement.lang);
}

export function dateTime(unixTime: number): string {
  const parts = { month: "short", day: "numeric", hour: "2-digit", minute: "2-digit" } as const;
  return new Date(1000 * unixTime).toLocaleString(document.documentElement.lang, parts);
}
