/** Formats numbers and times for the inspector and the console. An unknown value is a dash. */

export function seconds(value: number | null): string {
  return value === null ? "–" : `${value.toFixed(2)} s`;
}

export function dollars(value: number | null): string {
  return value === null
    ? "–"
    : `$${Number(value.toPrecision(2))
        .toFixed(8)
        .replace(/\.?0+$/, "")}`;
}

export function percent(share: number | null): string {
  return share === null ? "–" : `${(100 * share).toFixed(1)}%`;
}

export function dateTime(unixTime: number): string {
  const parts = { month: "short", day: "numeric", hour: "2-digit", minute: "2-digit" } as const;
  return new Date(1000 * unixTime).toLocaleString(document.documentElement.lang, parts);
}
