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

export function dateTime(unixTime: number): string {
  const parts = { month: "short", day: "numeric", hour: "2-digit", minute: "2-digit" } as const;
  return new Date(1000 * unixTime).toLocaleString(document.documentElement.lang, parts);
}
