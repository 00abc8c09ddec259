/** Numbers as the inspector and the console write them. Unknown is a dash, never zero. */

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
