/** Black or white, whichever is easier to read on a `#rrggbb` background, by WCAG's formula. */
export function textColourOn(background: string): string {
  const luminance = [0.2126, 0.7152, 0.0722].reduce((sum, weight, index) => {
    const value = parseInt(background.slice(1 + 2 * index, 3 + 2 * index), 16) / 255;
    return sum + weight * (value <= 0.04045 ? value / 12.92 : ((value + 0.055) / 1.055) ** 2.4);
  }, 0);
  return luminance > 0.179 ? "#000" : "#fff";
}
